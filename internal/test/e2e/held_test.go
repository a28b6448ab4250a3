package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// sessionOf makes a call, and returns the session that it went to.
func sessionOf(t *testing.T, b bridge, c gt.Client) string {
	t.Helper()
	id := c.Tool("echo", `{}`).OK(t).RequestID()
	session := ""
	for _, r := range b.Upstream.Take() {
		if r.Header.Get("X-Request-Id") == id {
			session = r.Header.Get("Mcp-Session-Id")
		}
	}
	return session
}

func countCalls(u *gt.Upstream) int { return countMethod(u, "tools/call") }

func countMethod(u *gt.Upstream, method string) (calls int) {
	for _, r := range u.Take() {
		if r.Message.Text("method") == method {
			calls++
		}
	}
	return calls
}

// onCalls lets handler answer the tool calls, and the server all else.
func (b bridge) onCalls(handler gt.Handler) { b.on("tools/call", handler) }

// on lets handler answer one method of MCP or of HTTP, and the server all else.
func (b bridge) on(method string, handler gt.Handler) {
	b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		if r.Message.Text("method") == method || r.Method == method {
			handler(w, r)
		} else {
			b.server.serve(w, r)
		}
	})
}

const secondIssuer = `
  tokens: {subject: dev-1, tenant: acme, token: a-token-of-16-characters}
  issuers:`

func TestEachIdentityHasAHeldSessionOfItsOwn(t *testing.T) {
	for name, test := range map[string]struct{ settings, withRole string }{
		"the server is told the roles": {held, "s5"},
		"the server is told nothing":   {held + ", identity_headers: false", "s1"},
		"the roles are in a header":    {held + `, identity_headers: false, headers: {X-Groups: "{roles}"}`, "s5"},
		"the roles are asserted":       {held + ", identity_headers: false, assertion: {}", "s5"},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, strings.Replace(withUpstream(test.settings), "\n  issuers:", strings.Replace(secondIssuer, "acme,", "acme, roles: dev,", 1), 1))
			equal(t, "first", sessionOf(t, b, b.Caller(t, "dev-1", "acme", "dev")), "s1")
			equal(t, "another subject", sessionOf(t, b, b.Caller(t, "dev-2", "acme", "dev")), "s2")
			equal(t, "another tenant", sessionOf(t, b, b.Caller(t, "dev-1", "globex", "dev")), "s3")
			equal(t, "another issuer", sessionOf(t, b, b.Bearer(t, "a-token-of-16-characters")), "s4")
			equal(t, "other roles", sessionOf(t, b, b.Caller(t, "dev-1", "acme", "ops")), test.withRole)
			b.clock.Advance(4 * time.Minute)
			fresh := b.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": "acme", "roles": []string{"dev"}, "jti": "2"})
			equal(t, "a new token", sessionOf(t, b, b.Bearer(t, fresh).Speaking(gt.Modern)), "s1")
		})
	}
}

func TestAForgottenSessionIsRenewed(t *testing.T) {
	for name, lost := range map[string]gt.Handler{
		"404": answering(404, "session not found"),
		"410": answering(410, ""),
		"400": answering(400, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(held))
			c := b.Caller(t, "dev-1", "acme")
			equal(t, "before", sessionOf(t, b, c), "s1")
			b.server.restart(lost)
			var answers []func() gt.Answer
			for range 10 {
				answers = append(answers, inBackground(t, c, `{}`))
			}
			for _, answer := range answers {
				answer().OK(t)
			}
			equal(t, "calls that ran", strings.Count(seenBy(t, c), `"arguments":{}`), 10)
			equal(t, "after", sessionOf(t, b, c), "s2")
		})
	}
}

func TestRenewalIsTriedOnce(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.onCalls(func(w http.ResponseWriter, r gt.Request) {
		b.server.restart(answering(404, ""))
		b.server.serve(w, r)
	})
	b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, 502, -31502)
	equal(t, "calls", countCalls(b.Upstream), 2)
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	for name, test := range map[string]struct {
		handler      gt.Handler
		status, code int
	}{
		"a cut connection":       {func(http.ResponseWriter, gt.Request) { panic(http.ErrAbortHandler) }, 502, -31502},
		"a stream that ends":     {func(w http.ResponseWriter, _ gt.Request) { gt.Emit(w, ": working\n\n") }, 502, -31502},
		"a 500":                  {answering(500, "session store failed"), 502, -31502},
		"a 401":                  {answering(401, `{"jsonrpc":"2.0","error":{"code":-32001,"message":"no"}}`), 502, -31502},
		"junk":                   {answering(200, "<html>"), 502, -31502},
		"another's response":     {answering(200, `{"jsonrpc":"2.0","id":77,"result":{}}`), 502, -31502},
		"a tool's own 404":       {answering(404, "no such file"), 502, -31502},
		"a 400 about a session":  {answering(400, `{"jsonrpc":"2.0","id":2,"error":{"code":-32000,"message":"wrote half of session.txt"}}`), 200, -32000},
		"a 404 for this request": {answering(404, `{"jsonrpc":"2.0","id":2,"error":{"code":-32602,"message":"no such tool"}}`), 200, -32602},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(held))
			b.onCalls(test.handler)
			b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, test.status, test.code)
			equal(t, "calls", countCalls(b.Upstream), 1)
		})
	}
}

func TestASilentHeldCallTimesOutAndIsCancelled(t *testing.T) {
	b := startBridge(t, withUpstream(held+", timeout: 2s"))
	c := b.Caller(t, "dev-1", "acme")
	c.Tool("echo", `{"until":"never"}`).Want(t, 504, -31502)
	report(t, c, `{"await":"notifications/cancelled"}`)
	equal(t, "calls", strings.Count(seenBy(t, c), "never"), 1)
}

func TestAHeldSessionIsClosedWhenIdleAndAtShutdown(t *testing.T) {
	b := startBridge(t, withUpstream(held+", idle: 1m"))
	c := b.Caller(t, "dev-1", "acme")
	for range 3 {
		equal(t, "session", sessionOf(t, b, c), "s1")
		b.clock.Advance(59 * time.Second)
	}
	b.clock.Advance(time.Second)
	equal(t, "closed when idle", gt.Await(t, "a DELETE", b.server.deleted), "s1")
	equal(t, "session", sessionOf(t, b, c), "s2")
	b.Stop()
	equal(t, "closed at shutdown", len(b.server.deleted), 1)
}

func TestHeldSessionsAreCapped(t *testing.T) {
	b := startBridge(t, withUpstream(held)+"limits: {tenant_held_sessions: 1}\n")
	first, second, other := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-2", "acme"), b.Caller(t, "dev-1", "globex")
	equal(t, "session", sessionOf(t, b, other), "s1")
	stream := begin(first, "job")
	second.Tool("echo", `{}`).Want(t, 503, -31503)
	finish(t, first, "job")
	stream.Finish().OK(t)
	equal(t, "session", sessionOf(t, b, second), "s3")
	equal(t, "evicted", gt.Await(t, "a DELETE", b.server.deleted), "s2")
	equal(t, "the other tenant's session", sessionOf(t, b, other), "s1")
}

func TestAHeldUpstreamRefusesAParamHeaderThatDiffersFromTheBody(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		if r.Message.Text("method") == "tools/list" {
			gt.Result(`{"tools":[{"name":"echo","inputSchema":{"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`)(w, r)
		} else {
			b.server.serve(w, r)
		}
	})
	c := b.Caller(t, "dev-1", "acme").Speaking(gt.Modern)
	c.With("Mcp-Param-Region", "us").Tool("echo", `{"region":"eu"}`).Want(t, 400, -32020)
	equal(t, "calls", countCalls(b.Upstream), 0)
	c.With("Mcp-Param-Region", "eu").Tool("echo", `{"region":"eu"}`).OK(t)
}
