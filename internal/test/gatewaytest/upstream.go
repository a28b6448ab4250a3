package gatewaytest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// JSON is a message, or a part of one, as it was sent.
type JSON string

// At returns the value at a path of keys, or "" if there is none.
func (j JSON) At(path ...string) JSON {
	if rawjson.Check([]byte(j)) != nil {
		return ""
	}
	return JSON(rawjson.At([]byte(j), path...))
}

// Text returns the string at a path of keys, or "" if there is none.
func (j JSON) Text(path ...string) string {
	text, _ := rawjson.Text([]byte(j.At(path...)))
	return text
}

// A Request is what reached an Upstream. Its Body can still be read.
type Request struct {
	*http.Request
	Message JSON
}

// Reply is the response to r that holds result.
func (r Request) Reply(result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, r.Message.At("id"), result)
}

// A Handler answers for an Upstream.
type Handler func(w http.ResponseWriter, r Request)

// Result answers each request with result, as JSON, and all else with 202.
func Result(result string) Handler {
	return func(w http.ResponseWriter, r Request) {
		if r.Message.At("id") == "" || r.Message.At("method") == "" {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", mcp.TypeJSON)
		fmt.Fprint(w, r.Reply(result))
	}
}

// Emit starts or continues an SSE answer, and sends text at once.
func Emit(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", mcp.TypeEvents)
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush() // the test sees what did not arrive
}

// Event is the SSE event that holds message.
func Event(message string) string { return "event: message\ndata: " + message + "\n\n" }

// An Upstream records each request before its Handler sees it.
type Upstream struct {
	URL string

	server   *httptest.Server
	mu       sync.Mutex
	handler  Handler
	requests []Request
}

// StartUpstream serves on loopback until the test ends. It answers with an
// empty tool result until Handle is called.
func StartUpstream(t testing.TB) *Upstream {
	u := &Upstream{handler: Result(`{"content":[]}`)}
	u.server = httptest.NewServer(http.HandlerFunc(u.serve))
	u.URL = u.server.URL
	t.Cleanup(u.Close)
	return u
}

func (u *Upstream) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // half a request is recorded too
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{r, JSON(body)}
	u.mu.Lock()
	u.requests = append(u.requests, request)
	handler := u.handler
	u.mu.Unlock()
	handler(w, request)
}

// Handle sets what answers from now on.
func (u *Upstream) Handle(handler Handler) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.handler = handler
}

// Take returns the requests that came since the last Take.
func (u *Upstream) Take() []Request {
	u.mu.Lock()
	defer u.mu.Unlock()
	requests := u.requests
	u.requests = nil
	return requests
}

// One is Take for a test that expects exactly one request.
func (u *Upstream) One(t testing.TB) Request {
	t.Helper()
	requests := u.Take()
	if len(requests) != 1 {
		t.Fatalf("the upstream got %d requests, want 1", len(requests))
	}
	return requests[0]
}

// None is Take for a test that expects the upstream not to have been called.
func (u *Upstream) None(t testing.TB) {
	t.Helper()
	for _, r := range u.Take() {
		t.Errorf("the upstream was called: %s %.300s", r.Method, r.Message)
	}
}

// Close takes the upstream down.
func (u *Upstream) Close() {
	u.server.CloseClientConnections()
	u.server.Close()
}
