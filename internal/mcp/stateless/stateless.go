// Package stateless is the server that clients see where the gateway answers in
// place of an upstream: before a held session, from a lock, and on a combined route.
//
// That server keeps no sessions, and speaks both eras. [Accept] answers what
// needs no knowledge of any upstream. For the rest it returns a [Call], whose
// methods make answers that fit the client's era.
package stateless

import (
	"bytes"
	"slices"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// A Call is a client's request that has passed the checks of its era.
type Call struct {
	Method *mcp.Method
	// Meta is the request's params._meta.
	Meta   []byte
	Modern bool

	id, params []byte
}

// Accept reads a message and its headers. If the answer is not nil, the message needs nothing more.
func Accept(m jsonrpc.Message, headers []mcp.Header) (Call, *mcp.Answer) {
	c := Call{Method: mcp.Lookup(m.Method), Meta: rawjson.At(m.Params, "_meta"), id: m.ID, params: m.Params}
	if !m.IsRequest() {
		if m.Method != "" && !c.Method.Notification {
			return c, c.Fail(mcp.StatusBadRequest, jsonrpc.CodeInvalidRequest, "a request needs an id", nil)
		}
		return c, &mcp.Answer{Status: mcp.StatusAccepted}
	}
	if refusal := c.checkVersion(headers); refusal != nil {
		return c, refusal
	}
	switch handling := c.Method.Bridge; {
	case handling == mcp.NotFound || !c.Method.Era.Includes(c.Modern):
		return c, c.NotFound()
	case handling == mcp.EmptyResult:
		return c, &mcp.Answer{Status: mcp.StatusOK, Message: jsonrpc.Result(c.id, []byte("{}"))}
	}
	return c, nil
}

// OnlyPost is the answer to a request that needs a session, or to a GET that cannot have a stream.
func OnlyPost() *mcp.Answer {
	return &mcp.Answer{Status: mcp.StatusNotAllowed, Allow: string(mcp.Post)}
}

func supportedVersions() []byte {
	return rawjson.QuoteAll(append([]string{mcp.ModernVersion}, mcp.LegacyVersions...))
}

// checkVersion sets the call's era, and makes the checks that a server of that
// era must make. It returns the refusal, or nil.
func (c *Call) checkVersion(headers []mcp.Header) *mcp.Answer {
	inHeader, _ := mcp.HeaderValue(headers, mcp.HeaderVersion)
	inBody, _ := rawjson.Text(rawjson.At(c.Meta, mcp.MetaVersion))
	for _, version := range []string{inHeader, inBody} {
		if version != "" && version != mcp.ModernVersion && !slices.Contains(mcp.LegacyVersions, version) {
			data := rawjson.Set(rawjson.Set(nil, "supported", supportedVersions()), "requested", rawjson.Quote(version))
			return c.Fail(mcp.StatusBadRequest, jsonrpc.CodeUnsupportedVersion, "Unsupported protocol version", data)
		}
	}
	c.Modern = mcp.Modern(inHeader) || mcp.Modern(inBody)
	if !c.Modern {
		return nil
	}
	_, hasMethod := mcp.HeaderValue(headers, mcp.HeaderMethod)
	_, hasName := mcp.HeaderValue(headers, mcp.HeaderName)
	switch {
	case inHeader == "" || !hasMethod || (c.Method.NamesTarget() && !hasName):
		return c.Fail(mcp.StatusBadRequest, jsonrpc.CodeHeaderMismatch, "this version needs the headers MCP-Protocol-Version, Mcp-Method and, for a named target, Mcp-Name", nil)
	case inBody == "" || rawjson.KindOf(rawjson.At(c.Meta, mcp.MetaCapabilities)) != rawjson.Object:
		return c.Fail(mcp.StatusBadRequest, jsonrpc.CodeInvalidParams, "this version needs "+mcp.MetaVersion+" and "+mcp.MetaCapabilities+" in _meta", nil)
	}
	return nil
}

// Fail returns an error response. data may be nil.
func (c *Call) Fail(status mcp.Status, code int, message string, data []byte) *mcp.Answer {
	return &mcp.Answer{Status: status, Message: jsonrpc.Failure(c.id, code, message, data)}
}

// NotFound says that the method is unknown.
func (c *Call) NotFound() *mcp.Answer {
	status := mcp.StatusOK
	if c.Modern {
		status = mcp.StatusNotFound
	}
	return c.Fail(status, jsonrpc.CodeMethodNotFound, "Method not found", nil)
}

// Succeed returns the response that holds result, from the server that info describes.
func (c *Call) Succeed(result, info []byte) *mcp.Answer {
	if c.Modern {
		result = c.ModernResult(result, info)
	}
	return &mcp.Answer{Status: mcp.StatusOK, Message: jsonrpc.Result(c.id, result)}
}

// ModernResult adds what the modern era asks of a result.
func (c *Call) ModernResult(result, info []byte) []byte {
	result = rawjson.Set(result, "resultType", []byte(`"complete"`))
	if c.Method.Cacheable {
		result = rawjson.Set(rawjson.Set(result, "ttlMs", []byte("0")), "cacheScope", []byte(`"private"`))
	}
	return rawjson.SetAt(result, info, "_meta", mcp.MetaServerInfo)
}

// Info returns the serverInfo of p. If the server gave none, it makes one from name.
func Info(p mcp.Profile, name string) []byte {
	if p.Info != nil {
		return p.Info
	}
	return rawjson.Set([]byte(`{"version":"unknown"}`), "name", rawjson.Quote(name))
}

// Handshake answers initialize or server/discover for the server that p describes, whose Info must
// be set. It claims only the capabilities that work without a session. listChanged
// says that a client can open a stream, on which it will hear of changed lists.
func (c *Call) Handshake(p mcp.Profile, listChanged bool) *mcp.Answer {
	offered := []byte("{}")
	for _, list := range mcp.ChangingLists {
		if p.Offers(list.Capability) && listChanged {
			offered = rawjson.Set(offered, list.Capability, []byte(`{"listChanged":true}`))
		} else if p.Offers(list.Capability) {
			offered = rawjson.Set(offered, list.Capability, []byte("{}"))
		}
	}
	if p.Offers("completions") {
		offered = rawjson.Set(offered, "completions", []byte("{}"))
	}
	if apps := []string{"extensions", mcp.AppsExtension}; p.Offers(apps...) {
		offered = rawjson.SetAt(offered, rawjson.At(p.Capabilities, apps...), apps...)
	}
	result := rawjson.Set(nil, "capabilities", offered)
	if p.Instructions != "" {
		result = rawjson.Set(result, "instructions", rawjson.Quote(p.Instructions))
	}
	if c.Modern {
		return c.Succeed(rawjson.Set(result, "supportedVersions", supportedVersions()), p.Info)
	}
	newest := mcp.LegacyVersions[0]
	if p.Version != "" {
		newest = min(newest, p.Version)
	}
	version, _ := rawjson.Text(rawjson.At(c.params, "protocolVersion"))
	if !slices.Contains(mcp.LegacyVersions, version) || version > newest {
		version = newest
	}
	return c.Succeed(rawjson.Set(rawjson.Set(result, "protocolVersion", rawjson.Quote(version)), "serverInfo", p.Info), p.Info)
}

// CallableTools returns a list of tools without those that run only as a task, since this server has no tasks.
func CallableTools(tools []byte) []byte {
	if !bytes.Contains(tools, []byte("taskSupport")) {
		return tools
	}
	return rawjson.MapElements(tools, func(tool []byte) []byte {
		if support, _ := rawjson.Text(rawjson.At(tool, "execution", "taskSupport")); support == "required" {
			return nil
		}
		return tool
	})
}
