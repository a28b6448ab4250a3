package mcp

import (
	"bytes"

	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// A Verb is what a client does with a route. Its value is the HTTP method that stands for it.
type Verb string

// The verbs. Only Post comes with a message.
const (
	Post       Verb = "POST"
	OpenStream Verb = "GET"
	EndSession Verb = "DELETE"
)

// A Request is what a client asks of a route.
type Request struct {
	Verb    Verb
	Headers Headers
	// Modern says that the headers or the message name a version of the modern era.
	Modern bool

	// Message is as the client sent it, and Meta is its params._meta. Parse sets both.
	Message jsonrpc.Message
	Meta    []byte

	method *Method
}

// Headers is all of a client's headers that can reach a server.
type Headers struct {
	Accept, Version, Session, LastEventID string
	// Method and Name are nil if the header is absent, which differs from an empty one.
	Method, Name *string
	// Params is the Mcp-Param headers.
	Params []Header
}

// Parse reads body as the request's message. After an error, r still holds
// what could be read, so that a refusal can carry the id.
func (r *Request) Parse(body []byte) *jsonrpc.Error {
	var problem *jsonrpc.Error
	r.Message, problem = jsonrpc.Parse(body)
	r.method = Lookup(r.Message.Method)
	if problem != nil {
		return problem
	}
	var err error
	if r.Meta, err = rawjson.Get(r.Message.Params, "_meta"); err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: err.Error()}
	}
	version, _ := rawjson.Text(rawjson.At(r.Meta, MetaVersion))
	r.Modern = r.Modern || Modern(version)
	return nil
}

// Method returns the table's row for the request's message. A request without
// a message has the row of the empty method.
func (r *Request) Method() *Method {
	if r.method == nil {
		return Lookup(r.Message.Method)
	}
	return r.method
}

// Endless reports whether the answer is a stream that has no last message.
func (r *Request) Endless() bool { return r.Verb == OpenStream || r.Method().Endless }

// Trim replaces the message of an endless request by the little that the policy
// needs to judge it again, so that a stream does not keep a large body for hours.
func (r *Request) Trim() {
	var params []byte
	if uris := rawjson.At(r.Message.Params, "notifications", "resourceSubscriptions"); uris != nil {
		params = rawjson.SetAt(nil, uris, "notifications", "resourceSubscriptions")
	}
	r.Message, r.Meta = jsonrpc.Request(bytes.Clone(r.Message.ID), r.Message.Method, params), nil
}

// CheckMirrors fails if a header that mirrors the message says something else.
// The gateway decides from the message alone, but a server or a load balancer
// may act on the header. Mcp-Param headers need the tool's schema, and are not checked here.
func (r *Request) CheckMirrors() *jsonrpc.Error {
	h := &r.Headers
	if h.Method != nil && *h.Method != r.Message.Method {
		return HeaderDiffers(HeaderMethod)
	}
	if key := r.Method().NameKey; key != "" && h.Name != nil && !Mirrors(*h.Name, rawjson.At(r.Message.Params, key)) {
		return HeaderDiffers(HeaderName)
	}
	version, err := rawjson.Get(r.Meta, MetaVersion)
	if err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: err.Error()}
	}
	if text, ok := rawjson.Text(version); ok && h.Version != "" && text != h.Version {
		return HeaderDiffers("MCP-Protocol-Version")
	}
	return nil
}

// HeaderDiffers returns the error for a mirror header that contradicts the message.
func HeaderDiffers(name string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeHeaderMismatch, Message: "the " + name + " header differs from the body"}
}
