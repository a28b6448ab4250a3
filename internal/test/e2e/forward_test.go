package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func names(h http.Header) string { return strings.Join(slices.Sorted(maps.Keys(h)), " ") }

func TestTheUpstreamSeesOnlyTheGatewaysHeaders(t *testing.T) {
	g := start(t, standard)
	c := g.Bearer(t, g.Provider.Token(claims{
		"sub": "dev-1", "tenant": "acme", "roles": []string{"a", "b"}, "scope": "read write", "email": "dev-1@acme.example", "email_verified": true,
	}))
	for _, name := range []string{
		"X-Auth-Tenant", "X_Auth_Tenant", "x-auth-subject", "X-Auth-Admin", "X-Auth-Assertion", "X-Request-Id", "Cookie",
		"X-Forwarded-Host", "X-Forwarded-For", "Forwarded", "Proxy-Authorization", "Mcp_Session_Id", "Mcp-Other", "User-Agent", "Accept-Encoding",
	} {
		c = c.With(name, "forged")
	}
	answer := c.With("Connection", "X-Auth-Tenant").With("X-Tenant", "acme").With("Mcp-Param-Region", "eu").Post(echoCall).OK(t)
	h := g.Upstream.One(t).Header
	h.Del("Content-Length")
	want := map[string]string{
		"X-Auth-Subject": "dev-1", "X-Auth-Issuer": g.Provider.URL(), "X-Auth-Tenant": "acme", "X-Auth-Email": "dev-1@acme.example",
		"X-Auth-Roles": "a,b", "X-Auth-Scopes": "read,write", "X-Auth-Admin": "false", "X-Request-Id": answer.RequestID(),
		"Accept": "application/json, text/event-stream", "Content-Type": "application/json", "User-Agent": "mcp-gateway",
		"Mcp-Protocol-Version": gt.Legacy, "Mcp-Param-Region": "eu",
	}
	equal(t, "the headers", names(h), strings.Join(slices.Sorted(maps.Keys(want)), " "))
	for name, value := range want {
		equal(t, name, strings.Join(h[name], "\n"), value)
	}
	lacks(t, answer.RequestID(), "forged")
}

func TestClaimsStayTextInHeaders(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}", headers: {X-User: "{subject}"}`))
	g.Bearer(t, g.Provider.Token(claims{
		"sub": "dév 100%", "tenant": "acme", "roles": []string{"viewer,admin"}, "email": "dev-1@acme.example", "email_verified": false,
	})).Post(ping).OK(t)
	h := g.Upstream.One(t).Header
	equal(t, "X-Auth-Subject", h.Get("X-Auth-Subject"), "d%C3%A9v 100%25")
	equal(t, "X-User", h.Get("X-User"), "d%C3%A9v 100%25")
	equal(t, "X-Auth-Roles", h.Get("X-Auth-Roles"), "viewer%2Cadmin")
	equal(t, "X-Auth-Admin", h.Get("X-Auth-Admin"), "false")
	equal(t, "an unverified X-Auth-Email", h.Get("X-Auth-Email"), "")
}

func TestTheClientSeesOnlyTheProtocolsHeaders(t *testing.T) {
	g := start(t, standard)
	for _, status := range []int{200, 403} {
		g.Upstream.Handle(answering(status, `{"jsonrpc":"2.0","id":1,"result":{}}`, "Mcp-Protocol-Version", gt.Legacy,
			"Set-Cookie", "token=1", "Server", "inner", "Location", "http://inner", "Access-Control-Allow-Origin", "*",
			"WWW-Authenticate", "Bearer", "Cache-Control", "public", "X-Request-Id", "inner"))
		for _, method := range []string{"ping", "tools/list"} {
			answer := g.Caller(t, "dev-1", "acme").Call(method, `{}`).Want(t, status, 0)
			equal(t, "the headers", names(answer.Header), "Content-Length Content-Type Date Mcp-Protocol-Version X-Content-Type-Options X-Request-Id")
			lacks(t, answer.RequestID(), "inner")
		}
	}
}

func TestTheFileSetsHeadersAndHost(t *testing.T) {
	g := start(t, gt.Base+`
upstreams:
  main: {url: "${UPSTREAM}"}
  third-party:
    url: ${UPSTREAM}
    host: 127.0.0.1:3000
    identity_headers: false
    headers: {Authorization: Bearer shared, X-Org: "{tenant}", X-Team: "{claims.team}"}
`+rules+"  - {path: /third, upstream: third-party, allow: [{tools: echo}]}\n")
	c := g.Bearer(t, g.Provider.Token(claims{"sub": "dev-1", "tenant": "acme", "team": "a\r\nX-Org: globex"})).With("Host", "mcp.corp.example")
	c.Post(ping).OK(t)
	equal(t, "the default Host", "http://"+g.Upstream.One(t).Host, g.Upstream.URL)

	c.At("/third").With("X-Org", "globex").Post(ping).OK(t)
	r := g.Upstream.One(t)
	equal(t, "Host", r.Host, "127.0.0.1:3000")
	equal(t, "Authorization", r.Header.Get("Authorization"), "Bearer shared")
	equal(t, "X-Org", strings.Join(r.Header["X-Org"], ","), "acme")
	equal(t, "X-Team", r.Header.Get("X-Team"), "a%0D%0AX-Org: globex")
	lacks(t, names(r.Header), "X-Auth")

	denied(t, g, g.Caller(t, "dev-1", "acme").At("/third").Post(ping).Want(t, 403, -31403), "value_missing")
}

func TestAURLTemplateGivesEachTenantItsOwnAddress(t *testing.T) {
	g := start(t, gt.Base+`
  acme: {vars: {shard: "a&b=c"}}
  globex: {vars: {shard: two}}
  initech: {vars: {shard: ../globex}}
upstreams:
  main: {url: "${UPSTREAM}/{vars.shard}/mcp?org={tenant}"}
`+rules)
	for tenant, uri := range map[string]string{"acme": "/a%26b%3Dc/mcp?org=acme", "globex": "/two/mcp?org=globex"} {
		g.Caller(t, "dev-1", tenant).Post(ping).OK(t)
		equal(t, "the URI", g.Upstream.One(t).RequestURI, uri)
	}
	for _, tenant := range []string{"initech", "has-no-shard"} {
		denied(t, g, g.Caller(t, "dev-1", tenant).Post(ping).Want(t, 403, -31403), "value_missing")
	}
}

func TestADedicatedUpstreamIsNeverTradedForTheSharedOne(t *testing.T) {
	t.Parallel()
	own := gt.StartUpstream(t)
	g := gt.Start(t, gt.Base+`
upstreams:
  main: {url: "${UPSTREAM}"}
  own: {url: "${OWN}"}
`+rules+"    dedicated: {globex: own}\n", gt.Options{Env: map[string]string{"OWN": own.URL}})
	globex, acme := g.Caller(t, "dev-1", "globex"), g.Caller(t, "dev-1", "acme")
	for _, verb := range verbs {
		equal(t, "the audited upstream", g.Audit(globex.Do(verb, echoCall).RequestID()).Upstream, "own")
		own.One(t)
		g.Upstream.None(t)
		acme.Do(verb, echoCall)
		g.Upstream.One(t)
		own.None(t)
	}
	own.Close()
	for _, verb := range verbs {
		globex.Do(verb, echoCall).Want(t, 502, -31502)
	}
	globex.Speaking(gt.Modern).Tool("query", `{}`).Want(t, 502, -31502) // which first asks for the schemas
	g.Upstream.None(t)
	acme.Post(echoCall).OK(t)
}

func TestAMessageArrivesAsItWasSentButForThePin(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme")
	for _, id := range []string{`9007199254740993`, `0`, `"1"`} {
		for tool, pin := range map[string]string{"echo": "", "query": `,"tenant_id":"acme"`} {
			head := `{ "id": ` + id + `, "x": 1.50, "jsonrpc":"2.0","method":"tools/call","params":{"name":"` + tool + `","arguments":{"n":1e400,"s":"\u00e9<"`
			const result = `{"content": [], "big": 18446744073709551617, "s": "\u00e9<"}`
			g.Upstream.Handle(gt.Result(result))
			answer := c.Post(head + `}}}`)
			equal(t, "the request", string(g.Upstream.One(t).Message), head+pin+`}}}`)
			equal(t, "the answer", answer.Body, `{"jsonrpc":"2.0","id":`+id+`,"result":`+result+`}`)
		}
	}
}

func TestCallsShareConnectionsToTheUpstream(t *testing.T) {
	g := start(t, standard)
	callers := []gt.Client{g.Caller(t, "dev-1", "acme"), g.Caller(t, "dev-2", "globex")}
	const calls = 40
	for name, handler := range map[string]gt.Handler{
		"JSON": gt.Result(toolList), "SSE": streaming(toolList), "gzip": gzipped(gt.Result(toolList)), "202": answering(202, ""),
	} {
		g.Upstream.Handle(handler)
		for i := range calls {
			callers[i%2].Call([]string{"ping", "tools/list"}[i/2%2], `{}`)
		}
		connections := map[string]bool{}
		for _, r := range g.Upstream.Take() {
			connections[r.RemoteAddr] = true
		}
		// A call may begin just before the one before it has given its connection back.
		if len(connections) == 0 || len(connections) > calls/8 {
			t.Errorf("%d calls answered by %s took %d connections", calls, name, len(connections))
		}
	}
}
