package front

import (
	"errors"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"

	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
)

const (
	// smallBody is the largest body that is read without a slot of the tenant's,
	// and the largest that is read only to find the id for a refusal.
	smallBody       = 64 << 10
	maxParamHeaders = 64
)

func badRequest(kind engine.Kind, reason, message string) *engine.Refusal {
	return &engine.Refusal{Kind: kind, Reason: reason, Message: message, Cause: message}
}

// Large implements engine.Source.
func (x *routeRequest) Large() bool {
	return x.r.Method == http.MethodPost && (x.r.ContentLength < 0 || x.r.ContentLength > smallBody)
}

// ReadInto implements engine.Source.
func (x *routeRequest) ReadInto(r *mcp.Request, limit int) *engine.Refusal {
	switch r.Verb {
	case mcp.Post:
		if refusal := x.readMessage(r, limit); refusal != nil {
			return refusal
		}
	case mcp.OpenStream, mcp.EndSession:
	default:
		x.w.Header().Set("Allow", "GET, POST, DELETE")
		return badRequest(engine.WrongVerb, reasonVerb, "use POST, GET or DELETE")
	}
	return engine.Invalid(readHeaders(&r.Headers, x.r.Header))
}

// readMessage reads the body whole, so that the server gets exactly what the policy saw.
func (x *routeRequest) readMessage(r *mcp.Request, limit int) *engine.Refusal {
	for _, encoding := range x.r.Header["Content-Encoding"] {
		if !strings.EqualFold(encoding, "identity") {
			return badRequest(engine.WrongMediaType, reasonMediaType, "a compressed body is not supported")
		}
	}
	if types := x.r.Header["Content-Type"]; len(types) != 1 || !isJSON(types[0]) {
		return badRequest(engine.WrongMediaType, reasonMediaType, "Content-Type must be application/json, in UTF-8")
	}
	x.bodyRead = true
	body, err := jsonrpc.ReadAll(x.r.Body, x.r.ContentLength, limit)
	switch {
	case errors.Is(err, jsonrpc.ErrTooLarge):
		return badRequest(engine.TooLarge, reasonTooLarge, "the body is larger than "+strconv.Itoa(limit)+" bytes")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return badRequest(engine.TooSlow, reasonBodyUnread, "the body took too long to arrive")
	case err != nil:
		return badRequest(engine.Malformed, reasonBodyUnread, "the body was cut short")
	}
	return engine.Invalid(r.Parse(body))
}

// peek reads a small body that nothing has read yet, so that a refusal can carry its id.
func (x *routeRequest) peek() {
	if x.bodyRead || x.r.Method != http.MethodPost {
		return
	}
	x.bodyRead = true
	if body, err := jsonrpc.ReadAll(x.r.Body, x.r.ContentLength, min(smallBody, x.call.Snapshot.Limits.Body)); err == nil {
		_ = x.call.Request.Parse(body) // the request is refused already
	}
}

func isJSON(contentType string) bool {
	if contentType == mcp.TypeJSON {
		return true
	}
	mediaType, params, err := mime.ParseMediaType(contentType)
	charset := strings.ToLower(params["charset"])
	return err == nil && mediaType == mcp.TypeJSON && (charset == "" || charset == "utf-8" || charset == "utf8")
}

// readHeaders is the allow-list of the client's headers.
func readHeaders(into *mcp.Headers, from http.Header) *jsonrpc.Error {
	for name, values := range from {
		switch name {
		case mcp.HeaderAccept:
			into.Accept = strings.Join(values, ", ")
			continue
		case mcp.HeaderVersion:
			into.Version = values[0]
		case mcp.HeaderSession:
			into.Session = values[0]
		case mcp.HeaderLastEventID:
			into.LastEventID = values[0]
		case mcp.HeaderMethod:
			into.Method = &values[0]
		case mcp.HeaderName:
			into.Name = &values[0]
		default:
			if !strings.HasPrefix(name, mcp.HeaderParamPrefix) {
				continue
			}
			into.Params = append(into.Params, mcp.Header{Name: name, Value: values[0]})
		}
		if len(values) > 1 {
			return &jsonrpc.Error{Code: jsonrpc.CodeHeaderMismatch, Message: "the header " + name + " is repeated"}
		}
	}
	if len(into.Params) > maxParamHeaders {
		return &jsonrpc.Error{Code: jsonrpc.CodeHeaderMismatch, Message: "there are more than " + strconv.Itoa(maxParamHeaders) + " Mcp-Param headers"}
	}
	return nil
}
