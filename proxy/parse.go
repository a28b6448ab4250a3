package proxy

import (
	"errors"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/upstream"
)

const (
	// maxPeek is the largest body that is read only to find the id for a refusal.
	maxPeek         = 64 << 10
	maxParamHeaders = 64
)

// protocolHeaders is all of a client's headers that can reach an upstream.
type protocolHeaders struct {
	accept, version, session, lastEventID string
	method, name                          []string // present or not, which differs from empty
	params                                []upstream.Header
}

func (x *exchange) parse() *refusal {
	if x.verb != http.MethodPost && x.verb != http.MethodGet && x.verb != http.MethodDelete {
		x.w.Header().Set("Allow", "GET, POST, DELETE")
		return badRequest(http.StatusMethodNotAllowed, reasonVerb, "use POST, GET or DELETE")
	}
	if x.verb == http.MethodPost {
		if err := x.readMessage(); err != nil {
			return err
		}
	}
	if err := x.headers.read(x.r.Header); err != nil {
		return err
	}
	if x.verb != http.MethodPost {
		return nil
	}
	return x.checkMirrors()
}

// readMessage reads the body whole, so that the upstream gets what the policy saw.
func (x *exchange) readMessage() *refusal {
	for _, encoding := range x.r.Header["Content-Encoding"] {
		if !strings.EqualFold(encoding, "identity") {
			return badRequest(http.StatusUnsupportedMediaType, reasonMediaType, "a compressed body is not supported")
		}
	}
	if types := x.r.Header["Content-Type"]; len(types) != 1 || !isJSON(types[0]) {
		return badRequest(http.StatusUnsupportedMediaType, reasonMediaType, "Content-Type must be application/json, in UTF-8")
	}
	if length := x.r.ContentLength; length < 0 || length > maxPeek {
		if err := x.occupyCall(); err != nil {
			return err
		}
	}
	x.bodyRead = true
	body, err := jsonrpc.ReadAll(x.r.Body, x.r.ContentLength, x.snapshot.Limits.Body)
	switch {
	case errors.Is(err, jsonrpc.ErrTooLarge):
		return badRequest(http.StatusRequestEntityTooLarge, reasonTooLarge, "the body is larger than "+strconv.Itoa(x.snapshot.Limits.Body)+" bytes")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return badRequest(http.StatusRequestTimeout, reasonBodyUnread, "the body took too long to arrive")
	case err != nil:
		return badRequest(http.StatusBadRequest, reasonBodyUnread, "the body was cut short")
	}
	return x.parseMessage(body)
}

func (c *call) parseMessage(body []byte) *refusal {
	var problem *jsonrpc.Error
	if c.message, problem = jsonrpc.Parse(body); problem != nil {
		err := malformed(problem.Message)
		err.code = problem.Code
		return err
	}
	var err error
	if c.meta, err = rawjson.Get(c.message.Params, "_meta"); err != nil {
		return malformed(err.Error())
	}
	version, _ := rawjson.Text(rawjson.At(c.meta, mcp.MetaVersion))
	c.modern = c.modern || mcp.Modern(version)
	return nil
}

// peek reads a small body that nothing has read yet, so that a refusal can carry its id.
func (x *exchange) peek() {
	if x.bodyRead || x.verb != http.MethodPost {
		return
	}
	x.bodyRead = true
	if body, err := jsonrpc.ReadAll(x.r.Body, x.r.ContentLength, min(maxPeek, x.snapshot.Limits.Body)); err == nil {
		_ = x.parseMessage(body) // the request is refused already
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

func (p *protocolHeaders) read(h http.Header) *refusal {
	for name, values := range h {
		switch name {
		case "Accept":
			p.accept = strings.Join(values, ", ")
			continue
		case "Mcp-Protocol-Version":
			p.version = values[0]
		case "Mcp-Session-Id":
			p.session = values[0]
		case "Last-Event-Id":
			p.lastEventID = values[0]
		case "Mcp-Method":
			p.method = values
		case "Mcp-Name":
			p.name = values
		default:
			if !strings.HasPrefix(name, "Mcp-Param-") {
				continue
			}
			p.params = append(p.params, upstream.Header{Name: name, Value: values[0]})
		}
		if len(values) > 1 {
			return headerMismatch("the header " + name + " is repeated")
		}
	}
	if len(p.params) > maxParamHeaders {
		return headerMismatch("there are more than " + strconv.Itoa(maxParamHeaders) + " Mcp-Param headers")
	}
	return nil
}
