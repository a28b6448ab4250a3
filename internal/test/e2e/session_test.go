package e2e

import (
	"net/http"
	"testing"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestASessionOpensOnlyForItsOwner(t *testing.T) {
	t.Parallel()
	partner := gt.StartProvider(t, nil)
	g := gt.Start(t, `
version: 1
auth:
  issuers:
    - {url: "${ISSUER}", audience: mcp-gateway, tenants: "*"}
    - {url: "${PARTNER}", audience: mcp-gateway, tenants: "*"}
tenants: {"*": {}}
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - {path: /mcp, upstream: main, allow: [{tools: echo}]}
  - {path: /other, upstream: main, allow: [{tools: echo}]}
`, gt.Options{Env: map[string]string{"PARTNER": partner.URL()}})
	owner := g.Caller(t, "dev-1", "acme")
	sealed := newSession(t, g.Upstream, owner, "session-1")

	for name, c := range map[string]gt.Client{
		"another subject":   g.Caller(t, "dev-2", "acme").With("Mcp-Session-Id", sealed),
		"another tenant":    g.Caller(t, "dev-1", "globex").With("Mcp-Session-Id", sealed),
		"another issuer":    g.Bearer(t, partner.Token(provider.Claims{"sub": "dev-1", "tenant": "acme"})).With("Mcp-Session-Id", sealed),
		"another route":     owner.At("/other").With("Mcp-Session-Id", sealed),
		"the upstream's id": owner.With("Mcp-Session-Id", "session-1"),
		"a shortened id":    owner.With("Mcp-Session-Id", sealed[:len(sealed)-4]),
		"the modern era":    g.Caller(t, "dev-2", "acme").Speaking(gt.Modern).With("Mcp-Session-Id", sealed),
	} {
		for _, verb := range verbs {
			t.Run(name+"/"+verb, func(t *testing.T) {
				answer := c.Do(verb, echoCall).Want(t, 404, 0)
				holds(t, answer.Header.Get("Content-Type"), "text/plain")
				equal(t, "the challenge", answer.Header.Get("WWW-Authenticate"), "")
				denied(t, g, answer, "unknown_session")
			})
		}
	}

	g.Anonymous(t).With("Mcp-Session-Id", sealed).Post(ping).Want(t, 401, -32001)
	g.Upstream.None(t)

	withFreshToken := g.Caller(t, "dev-1", "acme").With("Mcp-Session-Id", sealed)
	for _, verb := range verbs {
		withFreshToken.Do(verb, ping)
		r := g.Upstream.One(t)
		equal(t, "the verb", r.Method, verb)
		equal(t, "the upstream's session", r.Header.Get("Mcp-Session-Id"), "session-1")
	}
}

func TestASessionThatTheUpstreamForgotIsNotFound(t *testing.T) {
	g := start(t, standard)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1")
	g.Upstream.Handle(answering(404, "no such session", "Content-Type", "text/plain"))
	c.Post(ping).Want(t, 404, 0)
}

func TestAnEventIdCrossesOnlyWithinASession(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme").With("Last-Event-Id", "7")
	c.Do(http.MethodGet, "")
	equal(t, "without a session", g.Upstream.One(t).Header.Get("Last-Event-Id"), "")
	inSession(t, g, c, "session-1").Do(http.MethodGet, "")
	equal(t, "with a session", g.Upstream.One(t).Header.Get("Last-Event-Id"), "7")
}

func startReplicas(t *testing.T) (g *gt.Gateway, replicas [2]*gt.Upstream) {
	t.Helper()
	t.Parallel()
	replicas = [2]*gt.Upstream{gt.StartUpstream(t), gt.StartUpstream(t)}
	g = gt.Start(t, withUpstream(`url: ["${A}", "${B}"]`), gt.Options{Env: map[string]string{"A": replicas[0].URL, "B": replicas[1].URL}})
	return g, replicas
}

func TestASessionStaysWithItsReplicaAndEndsWithIt(t *testing.T) {
	g, replicas := startReplicas(t)
	for _, replica := range replicas {
		replica.Handle(answering(200, `{"jsonrpc":"2.0","id":1,"result":{}}`, "Mcp-Session-Id", "1"))
	}
	c := g.Caller(t, "dev-1", "acme")
	c = c.With("Mcp-Session-Id", c.Call("initialize", `{}`).OK(t).Session())
	home, other := replicas[0], replicas[1]
	if other.Take() != nil {
		home, other = other, home
	}
	home.Take()
	for range 4 {
		c.Post(ping).OK(t)
		home.One(t)
	}
	home.Close()
	c.Post(ping) // may still meet the pooled connection as it dies
	c.Post(ping).Want(t, 404, 0)
	other.None(t)
}

// Servers route a response by its id, so a second request with the id of a
// list could be handed that list, with no filter in its way.
func TestAFilteredRequestTravelsUnderAnIdThatNoClientCanSend(t *testing.T) {
	g := start(t, standard)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1")
	for _, id := range []string{`0`, `9007199254740993`, `"1"`, `"a/b\"\u00e9"`} {
		for _, handler := range []gt.Handler{gt.Result(toolList), streaming(toolList)} {
			g.Upstream.Handle(handler)
			answer := c.Post(`{"jsonrpc":"2.0","id":` + id + `,"method":"tools/list"}`)
			equal(t, "the answer", string(answer.Message), `{"jsonrpc":"2.0","id":`+id+`,"result":`+shownList+`}`)
			alias := string(g.Upstream.One(t).Message.At("id"))
			if alias == id {
				t.Fatalf("the list went under the client's id %s", id)
			}
			for _, spelling := range []string{alias, `"\u006d` + alias[2:]} {
				reuse := c.Post(`{"jsonrpc":"2.0","id":` + spelling + `,"method":"ping"}`)
				denied(t, g, reuse.Want(t, 400, -32600), "malformed")
			}
		}
	}
}

func TestAnAliasIsUndoneInErrorsAndOnReplay(t *testing.T) {
	g := start(t, standard)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1")
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		answering(400, `{"jsonrpc":"2.0","id":`+string(r.Message.At("id"))+`,"error":{"code":-32602,"message":"no"}}`)(w, r)
	})
	equal(t, "the id of an error", c.Call("tools/list", `{}`).Want(t, 400, -32602).Message.At("id"), "1")

	list := g.Upstream.One(t)
	g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) { gt.Emit(w, gt.Event(list.Reply(toolList))) })
	replayed := c.With("Last-Event-Id", "1").Do(http.MethodGet, "")
	equal(t, "the replay", string(replayed.Message), `{"jsonrpc":"2.0","id":1,"result":`+shownList+`}`)
}

func TestACancellationFollowsTheAliasOfItsOwnSession(t *testing.T) {
	g := start(t, standard)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1")
	other := inSession(t, g, g.Caller(t, "dev-2", "globex"), "session-2")
	cancelled := func(c gt.Client) gt.JSON {
		c.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`).Want(t, 202, 0)
		return g.Upstream.One(t).Message.At("params", "requestId")
	}

	feedOnce(g.Upstream)
	running := c.OpenCall("tools/call", `{"name":"jobs"}`)
	alias := g.Upstream.One(t).Message.At("id")
	equal(t, "another session's cancellation", cancelled(other), "1")
	equal(t, "the owner's cancellation", cancelled(c), alias)
	running.Close()

	c.Tool("echo", `{}`).OK(t)
	equal(t, "the id of an unfiltered call", g.Upstream.One(t).Message.At("id"), "1")
	equal(t, "its cancellation", cancelled(c), "1")
}

func TestACallerOfTwoTenantsCarriesNothingOver(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}", assertion: {}`)+"roles:\n  admin: {tenants: acme, subjects: dev-1}\n")
	both := g.Bearer(t, g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": []string{"acme", "globex"}}))
	acme, globex := both.With("X-Tenant", "acme"), both.At("/mcp?tenant=globex")

	undecided := both.Tool("echo", `{}`).Want(t, 403, -31403)
	holds(t, undecided.Body, "acme", "globex")
	denied(t, g, undecided, "tenant_required")
	both.With("X-Tenant", "initech").Post(ping).Want(t, 403, -31403)
	both.With("X-Tenant", "acme", "globex").Post(ping).Want(t, 403, -31403)
	acme.At("/mcp?tenant=globex").Post(ping).Want(t, 403, -31403)
	g.Upstream.None(t)

	for range 2 {
		for _, turn := range []struct {
			client                gt.Client
			tenant, admin, claims string
		}{{acme, "acme", "true", `["admin"]`}, {globex, "globex", "false", `[]`}} {
			turn.client.Tool("query", `{}`).OK(t)
			r := g.Upstream.One(t)
			equal(t, "the pin", r.Message.Text("params", "arguments", "tenant_id"), turn.tenant)
			equal(t, "X-Auth-Tenant", r.Header.Get("X-Auth-Tenant"), turn.tenant)
			equal(t, "X-Auth-Admin", r.Header.Get("X-Auth-Admin"), turn.admin)
			claims := verified(t, g, r.Header.Get("X-Auth-Assertion"))
			equal(t, "the asserted tenant", claims.Text("tenant"), turn.tenant)
			equal(t, "the asserted roles", string(claims.At("roles")), turn.claims)
		}
	}

	acme.Tool("hidden_tool", `{}`).OK(t)
	g.Upstream.One(t)
	denied(t, g, globex.Tool("hidden_tool", `{}`).Want(t, 200, -32602), "not_allowed")
	session := newSession(t, g.Upstream, acme, "session-1")
	denied(t, g, globex.With("Mcp-Session-Id", session).Post(ping).Want(t, 404, 0), "unknown_session")
	task := newTask(t, g.Upstream, acme, gt.Legacy, "task-1")
	denied(t, g, globex.Call("tasks/get", taskParams(task)).Want(t, 200, -32602), "unknown_task")
}
