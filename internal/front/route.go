package front

import (
	"context"
	"net/http"

	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/panics"
)

// These are the reason codes of the requests that never get as far as the policy.
const (
	reasonPreflight = "preflight"
	reasonOrigin    = "origin_not_allowed"
	reasonCrossSite = "cross_site"
	reasonVerb      = "http_method_not_allowed"
	reasonMediaType = "unsupported_media_type"
	reasonHeaders   = "too_many_headers"
)

// A routeRequest is an HTTP request to an MCP route, and its call in the engine.
type routeRequest struct {
	handler *Handler
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context // the request's, with its trace
	call    *engine.Exchange
	peer    *peer

	bodyBegun, bodyEnded bool
	// closing says that the answer ends the connection, and may be flushed before the handler returns.
	closing bool
	// status is zero until the headers have been sent.
	status int
	// endedCleanly says that an answer which failed after it began needs no
	// broken connection to show it: the stream had an error event, or stood between events.
	endedCleanly bool
}

func (h *Handler) serveRoute(w http.ResponseWriter, r *http.Request, s *live.Snapshot, route *live.Route, requestID string, from arrival) {
	x := &routeRequest{handler: h, w: w, r: r, peer: from.peer, ctx: h.Recorder.Traces.Start(r)}
	x.call = h.Engine.Begin(engine.Call{
		ID: requestID, ClientIP: clientIP(r, s), Snapshot: s, Route: route, Tenant: chosenTenant(r), Source: x, HeaderSize: from.headerSize,
		Request: mcp.Request{Verb: mcp.Verb(r.Method), Modern: mcp.Modern(first(r.Header[mcp.HeaderVersion]))},
	})
	var refusal *engine.Refusal
	if err := panics.Catch(h.Logger, func() {
		if refusal = x.serve(from.headerLines); refusal != nil && refusal.Kind != engine.TooManyHeaders {
			x.peek()
		}
	}); err != nil {
		refusal = x.call.Fail(x.ctx, err)
	}
	begun := x.status != 0
	if refusal != nil && !begun {
		x.refuse(refusal)
	}
	x.call.End(x.ctx, x.status, refusal)
	if x.closing && refusal.Kind != engine.TooManyHeaders {
		x.discardBody()
	}
	if refusal != nil && begun && !x.endedCleanly {
		panic(http.ErrAbortHandler) // otherwise the client would take half an answer for a whole one
	}
}

// serve returns nil once it has written the whole answer.
func (x *routeRequest) serve(headerLines int) (refusal *engine.Refusal) {
	if headerLines > maxHeaderLines {
		return badRequest(engine.TooManyHeaders, reasonHeaders, tooManyHeaders)
	}
	if refusal := x.checkOrigin(); refusal != nil {
		return refusal
	}
	if isPreflight(x.r) && x.r.Header["Origin"] != nil {
		answerPreflight(x.w, x.r, "GET, POST, DELETE")
		x.status = http.StatusNoContent
		x.call.SetReason(reasonPreflight)
		return nil
	}
	if x.call.Credential, refusal = credentialOf(x.r, x.call.Snapshot); refusal != nil {
		return refusal
	}
	answer, refusal := x.call.Run(x.ctx)
	if refusal != nil {
		return refusal
	}
	return x.writeAnswer(answer)
}
