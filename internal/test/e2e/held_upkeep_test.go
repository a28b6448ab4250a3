package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// This file has what the gateway does, as a server's client, to keep a held session working.

func failingWith(status int, message string) gt.Handler {
	return func(w http.ResponseWriter, r gt.Request) {
		if r.Message.Text("method") == "ping" {
			gt.Result(`{}`)(w, r)
		} else {
			answering(status, `{"jsonrpc":"2.0","id":`+string(r.Message.At("id"))+`,"error":{"code":-32602,"message":"`+message+`"}}`)(w, r)
		}
	}
}

func TestASessionThatIsLostInOtherWordsRecoversByTheNextCall(t *testing.T) {
	for name, test := range map[string]struct {
		lost         gt.Handler
		status, code int
	}{
		"a 200 with an error":  {failingWith(200, "Session not found"), 200, -32602},
		"a 200, uninitialized": {failingWith(200, "Server not initialized"), 200, -32602},
		"a 400 for this call":  {failingWith(400, "Invalid or expired session"), 200, -32602},
		"a 401":                {answering(401, "Unauthorized: Session not found"), 502, -31502},
		"a 500":                {failingWith(500, "no such session"), 502, -31502},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(held))
			c := b.Caller(t, "dev-1", "acme")
			equal(t, "before", sessionOf(t, b, c), "s1")
			b.server.restart(test.lost)
			c.Tool("echo", `{}`).Want(t, test.status, test.code)
			equal(t, "calls", countCalls(b.Upstream), 1)
			equal(t, "after", sessionOf(t, b, c), "s2")
		})
	}
}

func TestAToolsOwnErrorAboutASessionKeepsTheHeldSession(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	c := b.Caller(t, "dev-1", "acme")
	c.Tool("echo", printing(`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32602,"message":"debug session not found"}}`, `,"mute":true`)).Want(t, 200, -32602)
	equal(t, "session", sessionOf(t, b, c), "s1")
}

func TestAStickyCookieStaysWithinItsHeldSession(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		switch {
		case r.Message.Text("method") == "initialize":
			equal(t, "a new session's cookie", r.Header.Get("Cookie"), "")
			w.Header()["Set-Cookie"] = []string{"node=" + r.Header.Get("X-Auth-Tenant") + "; Path=/; HttpOnly", "short=lived"}
		case r.Message.Text("params", "arguments", "do") == "move":
			w.Header()["Set-Cookie"] = []string{"node=moved", "short=; Max-Age=0", "huge=" + strings.Repeat("x", 5000)}
		}
		b.server.serve(w, r)
	})
	acme, globex := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-1", "globex")
	equal(t, "acme", lastPost(t, b, acme).Header.Get("Cookie"), "node=acme; short=lived")
	equal(t, "what the client is sent", acme.Tool("echo", `{"do":"move"}`).OK(t).Header.Get("Set-Cookie"), "")
	equal(t, "globex", lastPost(t, b, globex).Header.Get("Cookie"), "node=globex; short=lived")
	equal(t, "acme, later", lastPost(t, b, acme).Header.Get("Cookie"), "node=moved")
}

func TestAPingOnTheGETStreamIsAnswered(t *testing.T) {
	b := startBridge(t, withUpstream(held+", idle: 1m"))
	hungUp := make(chan string, 1)
	b.on(http.MethodGet, func(w http.ResponseWriter, r gt.Request) {
		gt.Emit(w, gt.Event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"private"}}`)+gt.Event(`{"jsonrpc":"2.0","id":"alive?","method":"ping"}`))
		<-r.Context().Done()
		hungUp <- r.Header.Get("Mcp-Session-Id")
	})
	lacks(t, report(t, b.Caller(t, "dev-1", "acme"), `{"await":"\"alive?\",\"result\":{}"}`), "private")
	b.clock.Advance(time.Minute)
	equal(t, "the stream's session", gt.Await(t, "the end of the stream", hungUp), "s1")
}

func TestAnAnswerThatTheServerClosesIsResumed(t *testing.T) {
	for name, end := range map[string]func(){"closed": func() {}, "cut": func() { panic(http.ErrAbortHandler) }} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(held))
			calls := make(chan gt.Request, 1)
			b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
				switch {
				case r.Message.Text("method") == "tools/call":
					calls <- r
					gt.Emit(w, "id: e1\nretry: 0\ndata:\n\n")
					end()
				case r.Header.Get("Last-Event-Id") == "e1" && r.Header.Get("Mcp-Session-Id") == "s1":
					gt.Emit(w, gt.Event(`{"jsonrpc":"2.0","id":99,"result":{"text":"another call's"}}`)+gt.Event((<-calls).Reply(`{"text":"resumed"}`)))
				default:
					b.server.serve(w, r)
				}
			})
			equal(t, "the result", b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).OK(t).Message.Text("result", "text"), "resumed")
			equal(t, "calls", countCalls(b.Upstream), 1)
		})
	}
}

// Without a session, a server could replay any caller's events after an id.
func TestAnAnswerIsNotResumedWithoutASession(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		equal(t, "the method", r.Method, http.MethodPost)
		if r.Message.Text("method") == "tools/call" {
			gt.Emit(w, "id: e1\ndata:\n\n")
		} else {
			gt.Result(greeting)(w, r)
		}
	})
	b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, 502, -31502)
}

func TestASessionsCookiesJoinThoseOfTheFile(t *testing.T) {
	b := startBridge(t, withUpstream(held+", headers: {Cookie: key=ours}"))
	b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		w.Header().Set("Set-Cookie", "node=a")
		b.server.serve(w, r)
	})
	equal(t, "cookies", strings.Join(lastPost(t, b, b.Caller(t, "dev-1", "acme")).Header.Values("Cookie"), "|"), "key=ours; node=a")
}
