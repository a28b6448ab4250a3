package gatewaytest

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/sse"
	"mcp-gateway/internal/rawjson"
)

// The protocol version of each era.
const (
	Legacy = "2025-11-25"
	Modern = mcp.ModernVersion
)

// A Client sends raw requests to one path, at first /mcp. Its methods that
// return a Client leave the original as it was.
type Client struct {
	t       testing.TB
	gateway *Gateway
	path    string
	header  http.Header
}

// Anonymous returns a client of the legacy era, without credentials.
func (g *Gateway) Anonymous(t testing.TB) Client {
	header := http.Header{"Content-Type": {mcp.TypeJSON}, "Accept": {mcp.AcceptBoth}}
	return Client{t, g, "/mcp", header}.Speaking(Legacy)
}

// Bearer returns a client that sends token.
func (g *Gateway) Bearer(t testing.TB, token string) Client {
	return g.Anonymous(t).With("Authorization", "Bearer "+token)
}

// Caller returns a client with a new token from the provider.
func (g *Gateway) Caller(t testing.TB, subject, tenant string, roles ...string) Client {
	claims := provider.Claims{"sub": subject, "tenant": tenant}
	if roles != nil {
		claims["roles"] = roles
	}
	return g.Bearer(t, g.Provider.Token(claims))
}

// With sets a header, spelt as given. With no values, it removes it.
func (c Client) With(name string, values ...string) Client {
	c.header = c.header.Clone()
	if c.header.Del(name); values != nil {
		c.header[name] = values
	}
	return c
}

// At sets the path, which may have a query.
func (c Client) At(path string) Client {
	c.path = path
	return c
}

// Speaking sets the protocol version.
func (c Client) Speaking(version string) Client { return c.With("Mcp-Protocol-Version", version) }

// Tool calls a tool and reads the answer.
func (c Client) Tool(name, arguments string) Answer {
	c.t.Helper()
	return c.Call("tools/call", `{"name":`+string(rawjson.Quote(name))+`,"arguments":`+arguments+`}`)
}

// Call sends a request with the id 1 and reads the answer.
func (c Client) Call(method, params string) Answer {
	c.t.Helper()
	return c.OpenCall(method, params).Finish()
}

// OpenCall is Call, but returns once the answer begins. In the modern era it
// adds the _meta and the Mcp-Method and Mcp-Name that the test has not set.
func (c Client) OpenCall(method, params string) *Stream {
	c.t.Helper()
	raw := []byte(params)
	if version := c.header.Get("Mcp-Protocol-Version"); mcp.Modern(version) {
		raw = rawjson.SetAt(raw, rawjson.Quote(version), "_meta", mcp.MetaVersion)
		if rawjson.At(raw, "_meta", mcp.MetaCapabilities) == nil {
			raw = rawjson.SetAt(raw, []byte("{}"), "_meta", mcp.MetaCapabilities)
		}
		c = c.withDefault("Mcp-Method", method)
		for _, key := range []string{"name", "uri", "taskId"} {
			c = c.withDefault("Mcp-Name", JSON(params).Text(key))
		}
	}
	return c.Open(http.MethodPost, string(jsonrpc.Request([]byte("1"), method, raw).Raw))
}

func (c Client) withDefault(name, value string) Client {
	if value == "" || c.header[name] != nil {
		return c
	}
	return c.With(name, mcp.EncodeHeader(value))
}

// Post sends body as it is and reads the answer.
func (c Client) Post(body string) Answer {
	c.t.Helper()
	return c.Do(http.MethodPost, body)
}

// Do sends any request and reads the answer.
func (c Client) Do(verb, body string) Answer {
	c.t.Helper()
	return c.Open(verb, body).Finish()
}

// Open sends any request and returns once the answer begins.
func (c Client) Open(verb, body string) *Stream {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	c.t.Cleanup(cancel)
	response, err := c.Send(ctx, verb, body) //nolint:bodyclose // Finish or cancel does
	check(c.t, err)
	return &Stream{Response: response, Close: cancel, t: c.t}
}

// Send never fails the test, so it can be used from any goroutine. It follows no redirect.
func (c Client) Send(ctx context.Context, verb, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, verb, c.gateway.URL+c.path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	if host := c.header.Get("Host"); host != "" {
		request.Host = host
	}
	return c.gateway.transport.RoundTrip(request)
}

// A Stream is an answer that has begun.
type Stream struct {
	*http.Response
	// Close hangs up.
	Close func()

	t testing.TB
}

// Until reads up to and including the next occurrence of text.
func (s *Stream) Until(text string) string {
	s.t.Helper()
	var read strings.Builder
	for !strings.HasSuffix(read.String(), text) {
		if _, err := io.CopyN(&read, s.Body, 1); err != nil {
			s.t.Fatalf("waiting for %q: %v, after %q", text, err, read.String())
		}
	}
	return read.String()
}

// Finish reads the rest, and fails the test if it is cut short.
func (s *Stream) Finish() Answer {
	s.t.Helper()
	defer s.Close()
	body, err := io.ReadAll(s.Body)
	check(s.t, err)
	a := Answer{Status: s.StatusCode, Header: s.Header, Body: string(body), Message: JSON(body)}
	if mcp.IsType(s.Header.Get("Content-Type"), mcp.TypeEvents) {
		a.Message = ""
		events := sse.NewReader(strings.NewReader(a.Body), len(body)+1)
		for event, err := events.Next(); err == nil; event, err = events.Next() {
			if len(event.Data) > 0 {
				a.Message = JSON(event.Data)
			}
		}
	}
	return a
}

// An Answer is a whole HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	// Message is the body, or the last message of a stream.
	Message JSON
}

// Code returns the JSON-RPC error code, or 0.
func (a Answer) Code() int {
	code, _ := strconv.Atoi(string(a.Message.At("error", "code")))
	return code
}

// RequestID is the key to the answer's audit line.
func (a Answer) RequestID() string { return a.Header.Get("X-Request-Id") }

// Session returns the Mcp-Session-Id header.
func (a Answer) Session() string { return a.Header.Get("Mcp-Session-Id") }

// Want stops the test unless the answer has this status and error code, which is 0 for none.
func (a Answer) Want(t testing.TB, status, code int) Answer {
	t.Helper()
	if a.Status != status || a.Code() != code {
		t.Fatalf("got %d %.500s, want status %d and error code %d", a.Status, a.Body, status, code)
	}
	return a
}

// OK stops the test unless the answer is a result that is no tool error.
func (a Answer) OK(t testing.TB) Answer {
	t.Helper()
	if a.Status != http.StatusOK || a.Message.At("result") == "" || a.Message.At("result", "isError") == "true" {
		t.Fatalf("got %d %.500s, want a result", a.Status, a.Body)
	}
	return a
}
