package bridge

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/stateless"
	"mcp-gateway/internal/rawjson"
)

// This file turns a client's request into the session's, and the session's response into the client's.

const (
	codeCancelled = -32800
	// codeNoResource is the legacy code for a resource that does not exist.
	codeNoResource = "-32002"
	// codeNoCapability says that a call needs a capability that the client lacks.
	codeNoCapability = "-32021"
)

// request returns the client's request as the session gets it. id is one that
// no other call has, and also serves as the progress token.
func (f *flight) request(id []byte, s *session) jsonrpc.Message {
	meta := rawjson.MapMembers(f.Meta, func(key, value []byte) []byte {
		if mcp.IsOwnMeta(key) || bytes.HasPrefix(key, []byte(mcp.MetaPrefix)) || rawjson.SameKey(key, "progressToken") {
			return nil
		}
		return value
	})
	if f.token != nil {
		meta = rawjson.Set(meta, "progressToken", id)
	}
	if f.bridge.isProcess() {
		if identity := f.bridge.Command.Identity(f.Caller, f.RequestID); identity != nil {
			meta = rawjson.Set(meta, mcp.OwnMetaPrefix+"identity", identity)
		}
	}
	params := rawjson.MapMembers(f.Message.Params, func(key, value []byte) []byte {
		if rawjson.SameKey(key, "task") || rawjson.SameKey(key, "_meta") {
			return nil
		}
		return value
	})
	if rawjson.KindOf(meta) == rawjson.Object && !rawjson.Empty(meta) {
		params = rawjson.Set(params, "_meta", meta)
	}
	if rawjson.Unset(params) {
		params = nil
	}
	if mcp.Modern(s.profile.Version) {
		params = mcp.WithModernMeta(params, s.profile.Version, capabilities)
	}
	return jsonrpc.Request(id, f.Message.Method, params)
}

// progressToken returns the client's token, or nil if the client wants no
// progress or cannot take a stream. Each notification repeats the token, so it
// is bounded like an id.
func (c *call) progressToken() []byte {
	token := rawjson.At(c.Meta, "progressToken")
	accept, _ := c.HeaderValue(mcp.HeaderAccept)
	if rawjson.Unset(token) || len(token) > jsonrpc.MaxIDLength || !strings.Contains(strings.ToLower(accept), mcp.TypeEvents) {
		return nil
	}
	return token
}

// answer returns the response of the session s in the client's era, and under the client's id.
func (c *call) answer(m jsonrpc.Message, s *session) (*mcp.Answer, error) {
	if rawjson.KindOf(m.Result) != rawjson.Object && rawjson.KindOf(m.Error) != rawjson.Object {
		return nil, backend.Invalid(errors.New("the response's result or error is not an object"))
	}
	if m.Error == nil && mcp.Modern(s.profile.Version) {
		// The gateway claims nothing that a server could ask a client for, and no tasks.
		if resultType, named := rawjson.Text(rawjson.At(m.Result, "resultType")); named && resultType != "complete" {
			return nil, backend.Invalid(fmt.Errorf("a result of the type %.40q cannot cross a held session", resultType))
		}
	}
	if tools := rawjson.At(m.Result, "tools"); c.Message.Method == mcp.ListTools {
		if callable := stateless.CallableTools(tools); !rawjson.Same(callable, tools) {
			m = m.WithResult(rawjson.Set(m.Result, "tools", callable))
		}
	}
	status := mcp.StatusOK
	switch code := string(rawjson.At(m.Error, "code")); {
	case !c.Modern:
	case m.Error == nil:
		m = m.WithResult(c.ModernResult(m.Result, s.profile.Info))
	case code == codeNoResource:
		m = m.WithError(rawjson.Set(m.Error, "code", rawjson.Integer(jsonrpc.CodeInvalidParams)))
	case code == codeNoCapability:
		status = mcp.StatusBadRequest
	case code == string(rawjson.Integer(jsonrpc.CodeMethodNotFound)) && !c.Method.NamesTarget():
		// A tool may pass on the refusal of a request that it made itself. That
		// does not mean that tools/call is unknown, so only other methods get a 404.
		status = mcp.StatusNotFound
	}
	return &mcp.Answer{Status: status, Message: m.WithID(c.Message.ID)}, nil
}
