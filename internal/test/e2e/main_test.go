package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"mcp-gateway/internal/clock"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// No gateway of any test may leave a goroutine behind.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rules is the route that most tests use.
const rules = `
routes:
  - path: /mcp
    upstream: main
    allow:
      - tools: [echo, query, jobs]
        prompts: review
        resources: "docs://{tenant}/*"
      - {who: {roles: admin}, tools: hidden_tool}
    confine:
      - name: own-tenant
        tools: query
        prompts: review
        arguments: {tenant_id: {pin: "{tenant}"}}
      - {tools: jobs, redact: payload}
`

const standard = gt.Base + `
upstreams:
  main: {url: "${UPSTREAM}"}
` + rules

const (
	ping     = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	echoCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{}}}`
	toolList = `{"tools":[{"name":"hidden_tool","inputSchema":{}},{"name":"echo","inputSchema":{}}]}`
	// shownList is toolList for a caller who is no admin.
	shownList = `{"tools":[{"name":"echo","inputSchema":{}}]}`
)

var verbs = []string{http.MethodPost, http.MethodGet, http.MethodDelete}

func start(t *testing.T, file string) *gt.Gateway {
	t.Helper()
	t.Parallel()
	return gt.Start(t, file, gt.Options{})
}

func newClock() *clock.Fake { return clock.NewFake(time.Date(2026, 9, 1, 12, 0, 0, 0, time.UTC)) }

func startWithClock(t *testing.T, file string) (*gt.Gateway, *clock.Fake) {
	t.Helper()
	t.Parallel()
	now := newClock()
	return gt.Start(t, file, gt.Options{Clock: now}), now
}

// withUpstream is the standard file with other settings for its upstream.
func withUpstream(settings string) string {
	return gt.Base + "upstreams:\n  main: {" + settings + "}\n" + rules
}

func inBothEras(t *testing.T, test func(t *testing.T, version string)) {
	t.Helper()
	for _, version := range []string{gt.Legacy, gt.Modern} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func holds[S ~string](t testing.TB, text S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is missing from %.2000s", part, text)
		}
	}
}

func lacks[S ~string](t testing.TB, text S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(text), part) {
			t.Errorf("%q must not be in %.2000s", part, text)
		}
	}
}

// denied checks that a request went no further than the gateway, and why.
func denied(t *testing.T, g *gt.Gateway, answer gt.Answer, reason string) {
	t.Helper()
	g.Upstream.None(t)
	line := g.Audit(answer.RequestID())
	if line.Decision != "deny" || line.Reason != reason || line.Status != answer.Status || line.Upstream != "" {
		t.Errorf("the audit line is %+v, want a deny for %s with status %d", line, reason, answer.Status)
	}
}

// answering sends body with a status, and headers as pairs of name and value.
func answering(status int, body string, headers ...string) gt.Handler {
	return func(w http.ResponseWriter, _ gt.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		w.Write([]byte(body))
	}
}

// streaming answers with result as one SSE event.
func streaming(result string) gt.Handler {
	return func(w http.ResponseWriter, r gt.Request) { gt.Emit(w, gt.Event(r.Reply(result))) }
}

// A feed is an SSE answer that the test writes piece by piece.
type feed struct {
	text   chan string // closing it ends the answer
	hungUp chan struct{}
}

// feedOnce has the upstream answer its next request from a feed.
func feedOnce(u *gt.Upstream) feed {
	f := feed{make(chan string, 16), make(chan struct{})}
	u.Handle(func(w http.ResponseWriter, r gt.Request) {
		u.Handle(gt.Result(`{}`))
		for text, more := "", true; more; {
			gt.Emit(w, text)
			select {
			case text, more = <-f.text:
			case <-r.Context().Done():
				close(f.hungUp)
				return
			}
		}
	})
	return f
}

// inSession has the upstream start the session id, and returns a client that is in it.
func inSession(t *testing.T, g *gt.Gateway, c gt.Client, id string) gt.Client {
	t.Helper()
	return c.With("Mcp-Session-Id", newSession(t, g.Upstream, c, id))
}

func newSession(t *testing.T, u *gt.Upstream, c gt.Client, id string) string {
	t.Helper()
	u.Handle(answering(200, `{"jsonrpc":"2.0","id":1,"result":{}}`, "Mcp-Session-Id", id))
	sealed := c.Call("initialize", `{}`).OK(t).Session()
	u.One(t)
	u.Handle(gt.Result(`{}`))
	if sealed == "" || sealed == id {
		t.Fatalf("the session id %q came back as %q", id, sealed)
	}
	return sealed
}
