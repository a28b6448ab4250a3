package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
	"mcp-gateway/proxy"
)

const metadataPath = "/.well-known/oauth-protected-resource"

func TestTheGateStandsBeforeEveryHTTPMethod(t *testing.T) {
	g := start(t, guarded)
	c := g.Caller(t, "dev-1", "acme")
	others := []string{"PUT", "PATCH", "HEAD", "OPTIONS", "TRACE", "PROPFIND", "post"}
	for _, verb := range append(others, verbs...) {
		answer := g.Anonymous(t).Do(verb, "")
		equal(t, verb+" without a token", answer.Status, 401)
		holds(t, answer.Header.Get("WWW-Authenticate"), "resource_metadata=")
		equal(t, verb+" of another tenant", c.At("/ops").Do(verb, "").Status, 403)
		equal(t, verb+" without the scope", c.At("/scoped").Do(verb, "").Status, 403)
	}
	for _, verb := range others {
		equal(t, verb+" with a token", c.Do(verb, "").Status, 405)
	}
	g.Upstream.None(t)
}

func TestATokenCountsOnlyAsTheOneBearerInAuthorization(t *testing.T) {
	g := start(t, standard)
	token := g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": "acme"})
	c := g.Anonymous(t)
	for _, attempt := range []gt.Client{
		c.At("/mcp?access_token=" + token), c.With("Cookie", "access_token="+token), c.With("Authorization", token),
		c.With("Authorization", "Basic "+token), c.With("Authorization", "Bearer"),
		c.With("Authorization", "Bearer "+token, "Bearer "+token),
	} {
		attempt.Post(ping).Want(t, 401, -32001)
	}
	g.Upstream.None(t)
	c.With("Authorization", "bearer "+token).Post(ping).OK(t)
}

func TestMetadataAndChallengesComeFromThePublicURL(t *testing.T) {
	g := start(t, guarded+"public_url: https://mcp.corp.example\n")
	c := g.Anonymous(t).With("Host", "elsewhere.example").With("X-Forwarded-Host", "elsewhere.example")
	document := c.At(metadataPath+"/scoped").Do(http.MethodGet, "").Want(t, 200, 0)
	equal(t, "resource", document.Message.Text("resource"), "https://mcp.corp.example/scoped")
	equal(t, "authorization_servers", string(document.Message.At("authorization_servers")), `["`+g.Provider.URL()+`"]`)
	equal(t, "scopes_supported", document.Message.At("scopes_supported"), `["mcp:read","mcp:write"]`)
	equal(t, "who may read it", document.Header.Get("Access-Control-Allow-Origin"), "*")
	c.At(metadataPath+"/absent").Do(http.MethodGet, "").Want(t, 404, 0)
	c.At("/healthz").Do(http.MethodGet, "").Want(t, 200, 0)

	challenge := func(c gt.Client) string { return c.Post(ping).Header.Get("WWW-Authenticate") }
	scoped := func(scope string) gt.Client {
		return g.Bearer(t, g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": "acme", "scope": scope})).At("/scoped")
	}
	const stem = `Bearer resource_metadata="https://mcp.corp.example` + metadataPath
	equal(t, "without a token", challenge(c), stem+`/mcp"`)
	equal(t, "with a bad token", challenge(c.With("Authorization", "Bearer nonsense")), stem+`/mcp", error="invalid_token"`)
	equal(t, "with one scope of two", challenge(scoped("mcp:read")), stem+`/scoped", error="insufficient_scope", scope="mcp:read mcp:write"`)
	g.Upstream.None(t)
	scoped("mcp:write mcp:read").Post(ping).OK(t)
}

func TestOnlyAllowedOriginsMayCall(t *testing.T) {
	g := start(t, standard+"allowed_origins: https://app.example\n")
	c := g.Caller(t, "dev-1", "acme")
	preflight := g.Anonymous(t).With("Access-Control-Request-Method", "POST").With("Access-Control-Request-Headers", "authorization, mcp-param-region")
	for _, origin := range []string{"null", "", "http://app.example", "https://app.example:8443", "https://app.example.elsewhere.example"} {
		for _, verb := range verbs {
			c.With("Origin", origin).Do(verb, ping).Want(t, 403, -31403)
		}
		answer := preflight.With("Origin", origin).Do(http.MethodOptions, "").Want(t, 403, -31403)
		equal(t, "Access-Control-Allow-Origin", answer.Header.Get("Access-Control-Allow-Origin"), "")
	}
	c.With("Host", "elsewhere.example").With("Origin", "http://elsewhere.example").Post(ping).Want(t, 403, -31403)
	g.Upstream.None(t)

	for _, origin := range []string{"https://app.example", g.URL} {
		h := preflight.With("Origin", origin).Do(http.MethodOptions, "").Want(t, 204, 0).Header
		equal(t, "the preflight's origin", h.Get("Access-Control-Allow-Origin"), origin)
		holds(t, h.Get("Access-Control-Allow-Headers"), "authorization", "mcp-param-region")
		holds(t, h.Get("Access-Control-Allow-Methods"), verbs...)

		h = preflight.With("Origin", origin).Post(ping).Want(t, 401, -32001).Header
		holds(t, h.Get("Access-Control-Expose-Headers"), "WWW-Authenticate", "Mcp-Session-Id")
		g.Upstream.None(t)

		h = c.With("Origin", origin).Post(ping).OK(t).Header
		equal(t, "the call's origin", h.Get("Access-Control-Allow-Origin"), origin)
		equal(t, "Vary", h.Get("Vary"), "Origin")
		equal(t, "Origin upstream", g.Upstream.One(t).Header.Get("Origin"), "")
	}
}

func TestARouteIsOneExactPathWithOrWithoutASlash(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}/inner/mcp"`))
	c := g.Caller(t, "dev-1", "acme")
	for _, path := range []string{"/mcp", "/mcp/", "/mcp?token=other"} {
		c.At(path).Post(ping).OK(t)
		equal(t, "the URI upstream", g.Upstream.One(t).RequestURI, "/inner/mcp")
	}
	for _, path := range []string{"/", "/mcp/keys", "/mcp/../keys", "/mcp%2F", "/MCP", "/mcp//"} {
		c.At(path).Post(ping).Want(t, 404, 0)
	}
	g.Upstream.None(t)
}

func TestAFileThatWouldFailOpenStartsNothing(t *testing.T) {
	for mistake, file := range map[string]string{
		"a misspelt key":              strings.Replace(standard, "confine:", "confines:", 1),
		"an empty who":                strings.Replace(standard, "{roles: admin}", "{}", 1),
		"a rule that can never match": standard + "      - {tools: qeury, arguments: {a: {forbid: true}}}\n",
		"a shared dedicated upstream": standard + "    dedicated: {acme: main}\n",
	} {
		g, err := proxy.New(proxy.Options{
			File: filepath.Join(t.TempDir(), "gateway.yaml"), Content: []byte(file),
			LookupEnv: func(string) (string, bool) { return "http://127.0.0.1:1", true },
		})
		if err == nil {
			g.Close()
			t.Errorf("%s loads", mistake)
		} else {
			holds(t, err.Error(), "gateway.yaml:")
		}
	}
}
