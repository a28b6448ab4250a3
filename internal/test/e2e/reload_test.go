package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const reloadable = `
version: 1
auth:
  issuers: {url: "${ISSUER}", audience: mcp-gateway}
roles: {admin: {subjects: dev-1}}
tenants:
  acme: {vars: {db: one}}
  globex: {vars: {db: two}}
upstreams:
  main: {url: "${UPSTREAM}/mcp", headers: {X-Database: "{vars.db}"}}
` + rules

// reload serves reloadable with one piece replaced.
func reload(t *testing.T, g *gt.Gateway, piece, replacement string) {
	t.Helper()
	holds(t, reloadable, piece)
	if err := os.WriteFile(g.File, []byte(strings.Replace(reloadable, piece, replacement, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := g.Proxy.Reload(); err != nil {
		t.Fatal(err)
	}
}

// withdrawals each take access away from dev-1 of acme, and leave it to dev-2 of globex.
var withdrawals = map[string][2]string{
	"tenant removed":  {"  acme: {vars: {db: one}}\n", ""},
	"tenant disabled": {"acme: {", "acme: {disabled: true, "},
	"blocked":         {"roles:", "blocked: {subjects: dev-1}\nroles:"},
	"off the route":   {"upstream: main", "upstream: main\n    tenants: globex"},
	"not vouched for": {"audience: mcp-gateway", "audience: mcp-gateway, tenants: globex"},
}

func TestWithdrawnAccessEndsForCachedTokensAndSessions(t *testing.T) {
	g := start(t, reloadable)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "s-1")
	other := inSession(t, g, g.Caller(t, "dev-2", "globex"), "s-2")
	for name, edit := range withdrawals {
		t.Run(name, func(t *testing.T) {
			reload(t, g, "", "")
			c.Tool("echo", `{}`).OK(t)
			equal(t, "the session", g.Upstream.One(t).Header.Get("Mcp-Session-Id"), "s-1")
			reload(t, g, edit[0], edit[1])
			c.Tool("echo", `{}`).Want(t, 403, -31403)
			c.Do(http.MethodGet, "").Want(t, 403, -31403)
			g.Upstream.None(t)
			other.Tool("echo", `{}`).OK(t)
			g.Upstream.One(t)
		})
	}
	reload(t, g, "audience: mcp-gateway", "audience: another")
	other.Tool("echo", `{}`).Want(t, 401, -32001)
	g.Upstream.None(t)
}

func TestWithdrawnAccessEndsOpenStreamsAndNoOthers(t *testing.T) {
	g := start(t, reloadable)
	edits := map[string][2]string{"role lost": {"subjects: dev-1", "subjects: dev-9"}, "another database": {"db: one", "db: three"}}
	for name, edit := range withdrawals {
		edits[name] = edit
	}
	for name, edit := range edits {
		for kind, open := range streamKinds {
			t.Run(name+"/"+kind, func(t *testing.T) {
				reload(t, g, "", "")
				ending := feedOnce(g.Upstream)
				ended := open(g.Caller(t, "dev-1", "acme"))
				lasting := feedOnce(g.Upstream)
				lasts := open(g.Caller(t, "dev-2", "globex"))

				reload(t, g, edit[0], edit[1])
				gt.Await(t, "the upstream's stream to end", ending.hungUp)
				if rest := ended.Finish(); kind != "GET" && kind != "listen" {
					equal(t, "the last message's code", rest.Code(), -31403)
				}
				lasting.text <- gt.Event(done)
				close(lasting.text)
				lasts.Finish().OK(t)
			})
		}
	}
}

func TestACallFinishesOnAServerThatMovedButAnEndlessStreamLeavesIt(t *testing.T) {
	g := start(t, reloadable)
	c := g.Caller(t, "dev-1", "acme")
	news := feedOnce(g.Upstream)
	streamKinds["GET"](c)
	work := feedOnce(g.Upstream)
	call := streamKinds["pinned"](c)
	reload(t, g, "${UPSTREAM}/mcp", "${UPSTREAM}/moved")
	gt.Await(t, "the endless stream to end", news.hungUp)
	work.text <- gt.Event(done)
	close(work.text)
	call.Finish().OK(t)
}

func TestAnOpenStreamTakesUpANewRedaction(t *testing.T) {
	g := start(t, reloadable)
	f := feedOnce(g.Upstream)
	s := streamKinds["redacted"](g.Caller(t, "dev-1", "acme"))
	reload(t, g, "redact: payload", "redact: [payload, owner]")
	f.text <- gt.Event(`{"jsonrpc":"2.0","id":1,"result":{"structuredContent":{"owner":"private"}}}`)
	close(f.text)
	equal(t, "owner", s.Finish().Message.Text("result", "structuredContent", "owner"), "[redacted]")
}

func TestAnAnswerThatComesAfterAccessEndedIsWithheld(t *testing.T) {
	g := start(t, reloadable)
	for name, edit := range withdrawals {
		t.Run(name, func(t *testing.T) {
			reload(t, g, "", "")
			reloaded := make(chan struct{})
			g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
				defer close(reloaded)
				reload(t, g, edit[0], edit[1])
				gt.Result(`{"content":[],"owner":"private"}`)(w, r)
			})
			answer := g.Caller(t, "dev-1", "acme").Tool("query", `{}`)
			gt.Await(t, "the reload", reloaded)
			lacks(t, answer.Want(t, 403, -31403).Body, "private")
			equal(t, "reason", g.Audit(answer.RequestID()).Reason, "access_ended")
		})
	}
}

func TestRulesOnTrialChangeNothing(t *testing.T) {
	g := start(t, standard+"      - {tools: echo, enforce: false, rate_limit: 1/h, redact: owner, arguments: {org: {pin: mine}}}\n")
	const schema = `{"tools":[{"name":"echo","inputSchema":{"properties":{"org":{}}}}]}`
	c := g.Caller(t, "dev-1", "acme")
	g.Upstream.Handle(gt.Result(`{"structuredContent":{"owner":"shown"}}`))
	for _, arguments := range []string{`{}`, `{"org":"theirs"}`} {
		answer := c.Tool("echo", arguments).OK(t)
		holds(t, answer.Body, "shown")
		equal(t, "the arguments", string(g.Upstream.One(t).Message.At("params", "arguments")), arguments)
		equal(t, "would deny "+arguments, g.Audit(answer.RequestID()).WouldDeny != "", arguments != `{}`)
	}
	g.Upstream.Handle(gt.Result(schema))
	equal(t, "the list", c.Call("tools/list", `{}`).Message.At("result"), schema)
}

func TestTwoHundredReloadsUnderLoadLoseNoCall(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, reloadable, gt.Options{DiscardAudit: true})
	const result = `{"content":[],"tenant":%q}`
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		answer := fmt.Sprintf(result, r.Message.Text("params", "arguments", "tenant_id"))
		if r.Message.At("id") == "1" {
			streaming(answer)(w, r)
		} else {
			gt.Result(answer)(w, r)
		}
	})
	answered, stop := make(chan struct{}), make(chan struct{})
	var callers sync.WaitGroup
	defer callers.Wait()
	defer close(stop)
	for i := range 8 {
		c := g.Caller(t, fmt.Sprint("dev-", i), "globex")
		callers.Go(func() {
			for {
				var body []byte
				response, err := c.Send(t.Context(), http.MethodPost, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"query"}}`, i%2))
				if err == nil {
					body, err = io.ReadAll(response.Body)
					response.Body.Close()
				}
				if err != nil || !strings.Contains(string(body), fmt.Sprintf(result, "globex")) {
					t.Errorf("a call was lost: %v %s", err, body)
				}
				select {
				case answered <- struct{}{}:
				case <-stop:
					return
				}
			}
		})
	}
	acme, removal := g.Caller(t, "dev-9", "acme"), withdrawals["tenant removed"]
	for i := range 200 {
		for range 8 {
			gt.Await(t, "a call", answered)
		}
		if i%2 == 0 {
			reload(t, g, removal[0], removal[1])
			acme.Tool("query", `{}`).Want(t, 403, -31403)
		} else {
			reload(t, g, "", "")
			acme.Tool("query", `{}`).OK(t)
		}
	}
	reached := 0
	for _, r := range g.Upstream.Take() {
		if r.Header.Get("X-Auth-Tenant") == "acme" {
			reached++
		}
	}
	equal(t, "acme's calls at the upstream", reached, 100)
}

// lateBody sends a call's headers, and its body only after meanwhile has run. It returns the status.
func lateBody(t *testing.T, g *gt.Gateway, token string, meanwhile func()) int {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	reader := bufio.NewReader(conn)
	status := func() int {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	_, _ = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", token, len(echoCall))
	equal(t, "the sign that the headers were admitted", status(), http.StatusContinue)
	meanwhile()
	_, _ = io.WriteString(conn, echoCall)
	return status()
}

func TestABodyThatComesAfterAccessEndedIsNotForwarded(t *testing.T) {
	now := newClock()
	g := gt.Start(t, reloadable, gt.Options{Clock: now})
	token := g.Provider.Token(claims{"sub": "dev-1", "tenant": "acme"})
	for name, edit := range withdrawals {
		reload(t, g, "", "")
		equal(t, name, lateBody(t, g, token, func() { reload(t, g, edit[0], edit[1]) }), http.StatusForbidden)
		g.Upstream.None(t)
	}
	reload(t, g, "", "")
	equal(t, "with a harmless reload", lateBody(t, g, token, func() { reload(t, g, "db: one", "db: three") }), http.StatusOK)
	equal(t, "the database", g.Upstream.One(t).Header.Get("X-Database"), "three")
	equal(t, "after the token ran out", lateBody(t, g, token, func() { now.Advance(2 * time.Hour) }), http.StatusUnauthorized)
	g.Upstream.None(t)
}

func TestAWaitingCallEndsWithItsTokenOrItsAssertedClaims(t *testing.T) {
	const token = "a-token-of-16-characters"
	file := strings.NewReplacer(
		"auth:\n", "auth:\n  tokens: {subject: dev-1, tenant: acme, token: "+token+"}\n",
		"headers:", "assertion: {extra: {who: {tenants: acme}, claims: {scope: all}}}, headers:",
	).Replace(reloadable)
	for piece, replacement := range map[string]string{
		"tenant: acme,":        "tenant: acme, expires: 2020-01-01T00:00:00Z,",
		"who: {tenants: acme}": "who: {tenants: globex}",
	} {
		g := gt.Start(t, file, gt.Options{})
		g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
			if err := errors.Join(os.WriteFile(g.File, []byte(strings.Replace(file, piece, replacement, 1)), 0o600), g.Proxy.Reload()); err != nil {
				t.Error(err)
			}
			gt.Result(`{"content":[]}`)(w, r)
		})
		g.Bearer(t, token).Tool("echo", `{}`).Want(t, 403, -31403)
	}
}
