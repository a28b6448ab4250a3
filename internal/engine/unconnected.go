package engine

import (
	"context"
	"errors"
	"net/url"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/credential"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/stateless"
	"mcp-gateway/internal/rawjson"
)

// This file stands in for a server that the caller has not connected, so that
// their client can still connect, list, and be given the link to the portal.

// elicitationKey names the gateway's own request among a call's inputRequests and inputResponses.
const elicitationKey = "mcp-gateway/connect"

// connectLink carries no authority: its page acts for whoever signs in there.
func (a *access) connectLink() string {
	return a.snapshot.URL + config.ConnectPath + a.admission.Upstream + "?tenant=" + url.QueryEscape(a.caller.Tenant)
}

// connectTool returns the definition of the tool that gives the link.
func (a *access) connectTool() []byte {
	description := "The server " + a.admission.Upstream + " is not connected yet, so its tools are not listed. This returns a link at which the user can connect it."
	tool := rawjson.Set(rawjson.Set(nil, "name", rawjson.Quote(config.ConnectTool)), "description", rawjson.Quote(description))
	return rawjson.Set(rawjson.Set(tool, "inputSchema", []byte(`{"type":"object","properties":{}}`)), "annotations", []byte(`{"readOnlyHint":true}`))
}

// asksToConnect reports whether the call is one of the gateway's connect tool.
func (x *Exchange) asksToConnect() bool {
	return x.Request.Method().Access == mcp.ByTool && x.decision.Name == config.ConnectTool && x.access.snapshot.ListsConnectTool(x.access.admission.Upstream)
}

// notConnected returns the answer that gives the link, in the best form that the client takes.
func (x *Exchange) notConnected(cause string) *Refusal {
	a := &x.access
	who := "the user to open this link and connect it"
	if !a.credential().Personal() {
		who = "the user to open this link, where those who manage it for the tenant can connect it"
	}
	refusal := x.tellModel(&Refusal{
		Reason: reasonNotConnected, Cause: cause,
		Message: "The server " + a.admission.Upstream + " needs to be connected. Ask " + who + ", and then try again: " + a.connectLink(),
	})
	params := x.Request.Message.Params
	switch {
	case x.asksToConnect():
		text := rawjson.Quote("Ask the user to open this link, where " + a.admission.Upstream + " is connected and disconnected. Its tools are listed once it is connected: " + a.connectLink())
		refusal.result = rawjson.Set(nil, "content", rawjson.List([][]byte{rawjson.Set([]byte(`{"type":"text"}`), "text", text)}))
	// A client that has been asked once gets the text. Its "accept" means only that the user has opened the link.
	case x.Request.Modern && x.Request.Method().NamesTarget() && x.Request.Method().Tasks == mcp.NoTasks &&
		rawjson.KindOf(rawjson.At(params, "_meta", mcp.MetaCapabilities, "elicitation", "url")) == rawjson.Object &&
		rawjson.At(params, "inputResponses", elicitationKey) == nil:
		ask := rawjson.Set([]byte(`{"mode":"url"}`), "url", rawjson.Quote(a.connectLink()))
		ask = rawjson.Set(ask, "message", rawjson.Quote("Connect "+a.admission.Upstream+" to go on."))
		refusal.result = rawjson.SetAt([]byte(`{"resultType":"input_required"}`), rawjson.Set([]byte(`{"method":"elicitation/create"}`), "params", ask), "inputRequests", elicitationKey)
	}
	return refusal
}

// withoutOwnResponse removes from a request the client's response to the gateway's elicitation.
func withoutOwnResponse(m jsonrpc.Message) jsonrpc.Message {
	responses := rawjson.At(m.Params, "inputResponses")
	if rawjson.At(responses, elicitationKey) == nil {
		return m
	}
	responses = rawjson.Delete(responses, elicitationKey)
	for range rawjson.Members(responses) {
		return m.WithParams(rawjson.Set(m.Params, "inputResponses", responses))
	}
	return m.WithParams(rawjson.Delete(m.Params, "inputResponses"))
}

// sendUpstream sends a request to the caller's upstream, or answers in its place if that has no credential for them.
func (x *Exchange) sendUpstream(ctx context.Context, r *backend.Request) (*mcp.Answer, error) {
	answer, err := x.backendFor(&x.access).Send(ctx, r)
	if !lacksCredential(err) {
		return answer, err
	} else if r.Verb != mcp.Post {
		return stateless.OnlyPost(), nil
	}
	a, method := &x.access, x.Request.Method()
	call, answer := stateless.Accept(r.Message, r.Header)
	profile := mcp.Profile{Capabilities: []byte(`{"tools":{},"prompts":{},"resources":{}}`)}
	if locked := a.lock(); locked != nil {
		profile = locked.Profile
	}
	profile.Info = stateless.Info(profile, a.admission.Upstream)
	switch {
	case answer != nil:
	case method.Bridge == mcp.Handshake:
		answer = call.Handshake(profile, a.gatewayServes())
	case r.Message.Method == mcp.ListTools && errors.Is(err, credential.ErrNotConnected):
		answer = call.Succeed(rawjson.Set(nil, "tools", rawjson.List([][]byte{a.connectTool()})), profile.Info)
		x.unfiltered = true // the tool needs no allow
	case method.ListKey != "":
		answer = call.Succeed(rawjson.Set(nil, method.ListKey, []byte("[]")), profile.Info)
	default:
		return nil, err
	}
	x.record.Cause = err.Error()
	return answer, nil
}

// lacksCredential reports whether err says that the caller has no credential, and not that there is an outage.
func lacksCredential(err error) bool {
	return errors.Is(err, credential.ErrNotConnected) || errors.Is(err, credential.ErrNotEligible)
}
