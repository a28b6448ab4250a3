package front

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
)

const maxParamHeaders = 64

func badRequest(kind engine.Kind, reason, message string) *engine.Refusal {
	return &engine.Refusal{Kind: kind, Reason: reason, Message: message, Cause: message}
}

// Open implements engine.Source.
func (x *routeRequest) Open(r *mcp.Request, tenant string) (message io.Reader, length int64, refusal *engine.Refusal) {
	x.peer.admitted(tenant)
	switch r.Verb {
	case mcp.Post:
		refusal = checkMediaType(x.r.Header)
	case mcp.OpenStream, mcp.EndSession:
	default:
		x.w.Header().Set("Allow", "GET, POST, DELETE")
		refusal = badRequest(engine.WrongVerb, reasonVerb, "use POST, GET or DELETE")
	}
	if refusal == nil {
		refusal = engine.Invalid(readHeaders(&r.Headers, x.r.Header))
	}
	return x, x.r.ContentLength, refusal
}

// Sending implements engine.Source.
func (x *routeRequest) Sending() { x.peer.setBusy(true) }

// Read reads the request's body, and notes how far that has got.
func (x *routeRequest) Read(p []byte) (int, error) {
	n, err := x.r.Body.Read(p)
	x.bodyBegun, x.bodyEnded = true, x.bodyEnded || errors.Is(err, io.EOF)
	return n, err
}

func checkMediaType(h http.Header) *engine.Refusal {
	for _, encoding := range h["Content-Encoding"] {
		if !strings.EqualFold(encoding, "identity") {
			return badRequest(engine.WrongMediaType, reasonMediaType, "a compressed body is not supported")
		}
	}
	if types := h["Content-Type"]; len(types) != 1 || !isJSON(types[0]) {
		return badRequest(engine.WrongMediaType, reasonMediaType, "Content-Type must be application/json, in UTF-8")
	}
	return nil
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
