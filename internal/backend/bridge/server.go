package bridge

import (
	"context"
	"slices"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// This file is the server that clients see: what the bridge answers by itself.

// A call is one client message at the bridge.
type call struct {
	*backend.Request
	bridge *Bridge
	method *mcp.Method
	meta   []byte // the message's params._meta
	modern bool
}

// Send implements backend.Backend.
func (b *Bridge) Send(ctx context.Context, r *backend.Request) (*mcp.Answer, error) {
	if r.Verb != mcp.Post {
		return &mcp.Answer{Status: mcp.StatusNotAllowed, Allow: string(mcp.Post)}, nil
	}
	c := &call{Request: r, bridge: b, method: mcp.Lookup(r.Message.Method), meta: rawjson.At(r.Message.Params, "_meta")}
	if !r.Message.IsRequest() {
		return c.notify(), nil
	}
	if refusal := c.checkVersion(); refusal != nil {
		return refusal, nil
	}
	switch handling := c.method.Bridge; {
	case handling == mcp.NotFound || !c.method.Era.Includes(c.modern):
		return c.notFound(), nil
	case handling == mcp.EmptyResult:
		return c.succeed([]byte("{}")), nil
	case handling == mcp.Handshake:
		return c.handshake(ctx)
	}
	return c.forward(ctx)
}

func (c *call) succeed(result []byte) *mcp.Answer {
	return &mcp.Answer{Status: mcp.StatusOK, Message: jsonrpc.Result(c.Message.ID, result)}
}

func (c *call) fail(status mcp.Status, code int, message string, data []byte) *mcp.Answer {
	return &mcp.Answer{Status: status, Message: jsonrpc.Failure(c.Message.ID, code, message, data)}
}

func (c *call) notFound() *mcp.Answer {
	status := mcp.StatusOK
	if c.modern {
		status = mcp.StatusNotFound
	}
	return c.fail(status, jsonrpc.CodeMethodNotFound, "Method not found", nil)
}

// notify takes a message that expects no response. Only a cancellation has any effect.
func (c *call) notify() *mcp.Answer {
	switch {
	case c.Message.Method == mcp.Cancelled:
		c.bridge.pool.flights.cancel(c.flightKey(rawjson.At(c.Message.Params, "requestId")))
	case c.Message.Method != "" && !c.method.Notification:
		return c.fail(mcp.StatusBadRequest, jsonrpc.CodeInvalidRequest, "a request needs an id", nil)
	}
	return &mcp.Answer{Status: mcp.StatusAccepted}
}

func supportedVersions() []byte {
	return rawjson.QuoteAll(append([]string{mcp.ModernVersion}, mcp.LegacyVersions...))
}

// checkVersion sets the call's era, and makes the checks that a server of that
// era must make. It returns the refusal, or nil.
func (c *call) checkVersion() *mcp.Answer {
	inHeader, _ := c.HeaderValue(mcp.HeaderVersion)
	inBody, _ := rawjson.Text(rawjson.At(c.meta, mcp.MetaVersion))
	for _, version := range []string{inHeader, inBody} {
		if version != "" && version != mcp.ModernVersion && !slices.Contains(mcp.LegacyVersions, version) {
			data := rawjson.Set(rawjson.Set(nil, "supported", supportedVersions()), "requested", rawjson.Quote(version))
			return c.fail(mcp.StatusBadRequest, jsonrpc.CodeUnsupportedVersion, "Unsupported protocol version", data)
		}
	}
	c.modern = mcp.Modern(inHeader) || mcp.Modern(inBody)
	if !c.modern {
		return nil
	}
	_, hasMethod := c.HeaderValue(mcp.HeaderMethod)
	_, hasName := c.HeaderValue(mcp.HeaderName)
	switch {
	case inHeader == "" || !hasMethod || (c.method.NamesTarget() && !hasName):
		return c.fail(mcp.StatusBadRequest, jsonrpc.CodeHeaderMismatch, "this version needs the headers MCP-Protocol-Version, Mcp-Method and, for a named target, Mcp-Name", nil)
	case inBody == "" || rawjson.KindOf(rawjson.At(c.meta, mcp.MetaCapabilities)) != rawjson.Object:
		return c.fail(mcp.StatusBadRequest, jsonrpc.CodeInvalidParams, "this version needs "+mcp.MetaVersion+" and "+mcp.MetaCapabilities+" in _meta", nil)
	}
	return nil
}

// handshake answers initialize or server/discover from what the server told
// the gateway. It claims only the capabilities that work through the bridge.
func (c *call) handshake(ctx context.Context) (*mcp.Answer, error) {
	s, err := c.bridge.pool.acquire(ctx, c.sender())
	if err != nil {
		return nil, err
	}
	defer c.bridge.pool.release(s)
	offered := []byte("{}")
	for _, name := range []string{"tools", "prompts", "resources", "completions"} {
		if rawjson.KindOf(rawjson.At(s.initResult, "capabilities", name)) == rawjson.Object {
			offered = rawjson.Set(offered, name, []byte("{}"))
		}
	}
	if apps := rawjson.At(s.initResult, "capabilities", "extensions", mcp.AppsExtension); rawjson.KindOf(apps) == rawjson.Object {
		offered = rawjson.SetAt(offered, apps, "extensions", mcp.AppsExtension)
	}
	result := rawjson.Set(nil, "capabilities", offered)
	if instructions := rawjson.At(s.initResult, "instructions"); instructions != nil {
		result = rawjson.Set(result, "instructions", instructions)
	}
	if c.modern {
		return c.succeed(c.modernResult(rawjson.Set(result, "supportedVersions", supportedVersions()), s)), nil
	}
	version, _ := rawjson.Text(rawjson.At(c.Message.Params, "protocolVersion"))
	if !slices.Contains(mcp.LegacyVersions, version) || version > s.version {
		version = min(s.version, mcp.LegacyVersions[0])
	}
	return c.succeed(rawjson.Set(rawjson.Set(result, "protocolVersion", rawjson.Quote(version)), "serverInfo", s.serverInfo())), nil
}
