package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcp-gateway/internal/account/login/logintest"
	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// A quirk handles a request to the provider, whose form is parsed. It calls next for the usual answer.
type quirk func(w http.ResponseWriter, r *http.Request, next http.Handler)

// A quirkyCompany is a company whose provider a test can change at any endpoint.
type quirkyCompany struct {
	*company
	quirks map[string]*atomic.Pointer[quirk]
}

func startQuirkyCompany(t *testing.T, file string) *quirkyCompany {
	t.Helper()
	t.Parallel()
	c := &quirkyCompany{&company{t: t, now: newClock(), state: t.TempDir()}, map[string]*atomic.Pointer[quirk]{
		provider.DiscoveryPath: {}, provider.TokenPath: {}, provider.UserInfoPath: {}, "/elsewhere": {},
	}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q := c.quirks[r.URL.Path]; q != nil && q.Load() != nil && r.ParseForm() == nil {
			(*q.Load())(w, r, http.HandlerFunc(c.serveProvider))
		} else {
			c.serveProvider(w, r)
		}
	}))
	options := logintest.ProviderOptions()
	options.Now, options.Audience = c.now.Now, gt.Audience
	c.sso = provider.New("http://"+server.Listener.Addr().String(), options)
	server.Start()
	t.Cleanup(server.Close)
	c.Site = &logintest.Site{T: t, URL: logintest.PublicURL, Issuer: server.URL}
	c.restart(file)
	return c
}

func (c *quirkyCompany) at(path string, q quirk) { c.quirks[path].Store(&q) }

func (c *quirkyCompany) mend(path string) { c.quirks[path].Store(nil) }

// trySignIn returns the gateway's answer to the provider's redirect.
func (c *quirkyCompany) trySignIn(subject string) logintest.Page {
	b := c.Browser()
	return b.Get(b.AtProvider(b.Get("/auth/login"), subject))
}

func fixedAnswer(status int, mediaType, body string) quirk {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", mediaType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func oauthRefusal(code string) quirk {
	return fixedAnswer(400, "application/json", `{"error":"`+code+`"}`)
}

func TestABare400AtRefreshIsARefusal(t *testing.T) {
	c := startQuirkyCompany(t, signInFile)
	editor := c.Client("Editor")
	for _, row := range []struct {
		status          int
		mediaType, body string
		refused         bool
	}{
		{400, "", "", true},
		{400, "application/json", "{}", true},
		{400, "text/plain", "Bad Request", true},
		{400, "text/html", "\n<html>The plain HTTP request was sent to HTTPS port</html>", false},
		{401, "", "", false},
		{403, "", "", false},
	} {
		c.mend(provider.TokenPath)
		tokens, browser := editor.Tokens("dev-1"), c.byCookie(c.SignIn("dev-1"))
		c.at(provider.TokenPath, fixedAnswer(row.status, row.mediaType, row.body))
		c.now.Advance(5 * time.Minute)
		if row.refused {
			c.oauthError(editor.Refresh(tokens), "invalid_grant")
			c.unauthorized(c.byToken(tokens), "session_ended")
			c.unauthorized(browser, "session_ended")
		} else {
			editor.Refresh(tokens).Want(t, 503)
			c.works(c.byToken(tokens))
			c.works(browser)
		}
	}
}

func TestOrganisationsAreTenants(t *testing.T) {
	c := startCompany(t, strings.Replace(signInFile, "audience: mcp-gateway", "audience: mcp-gateway, claims: {tenant: organization}", 1))
	bearer := func(organisations any) gt.Client {
		return c.g.Bearer(t, c.sso.Token(claims{"sub": "dev-1", "organization": organisations}))
	}
	acme := claims{"acme": claims{"id": "42"}}
	c.setClaims("dev-1", claims{"organization": acme})
	for _, caller := range []gt.Client{c.byCookie(c.SignIn("dev-1")), bearer(acme), bearer([]any{acme}), bearer([]any{"acme", acme})} {
		equal(t, "the tenant", c.works(caller).Get("X-Auth-Tenant"), "acme")
		for _, other := range []string{"id", "42", "globex"} {
			denied(t, c.g, caller.With("X-Tenant", other).Post(ping).Want(t, 403, -31403), "no_tenant")
		}
	}
	both := bearer(claims{"acme": claims{}, "globex": claims{"groups": []string{"/staff"}}})
	equal(t, "the chosen tenant", c.works(both.With("X-Tenant", "globex")).Get("X-Auth-Tenant"), "globex")
	denied(t, c.g, bearer(claims{}).Post(ping).Want(t, 403, -31403), "no_tenant")
	for _, malformed := range []any{claims{"id": "42", "name": "acme"}, claims{"acme": false}, claims{"acme": nil}, []any{acme, nil}, []any{[]any{acme}}} {
		c.unauthorized(bearer(malformed), "token_bad_claims")
	}
}

// likeEntra has a route that needs the scope notes, which the provider wants to be asked for with a prefix.
func likeEntra(loginSettings string) string {
	return strings.NewReplacer(
		"audience: mcp-gateway", `audience: mcp-gateway, scope_prefix: "api://app/"`, "broker: true", loginSettings,
	).Replace(signInFile) + "  - {path: /notes, upstream: main, scopes: notes, allow: [{tools: echo}]}\n"
}

const entraScopes = `scopes: [profile, offline_access, "api://app/notes", "api://app/admin"]`

func TestARefreshNamesTheScopesThatWereGranted(t *testing.T) {
	c := startQuirkyCompany(t, likeEntra("broker: true, "+entraScopes))
	var sent atomic.Value
	c.at(provider.TokenPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if sent.Store(r.PostForm.Get("scope")); r.PostForm.Has("refresh_token") && !r.PostForm.Has("scope") {
			oauthRefusal("invalid_request")(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
	editor := c.Client("Editor")
	for granted, want := range map[string]string{
		"api://app/notes":        "api://app/notes openid profile offline_access",
		"notes":                  "api://app/notes openid profile offline_access",
		"openid api://app/notes": "openid api://app/notes offline_access",
	} {
		c.alterAnswers(func(answer claims) int { answer["scope"] = granted; return 200 })
		tokens := editor.Tokens("dev-1", "resource", c.URL+"/notes", "scope", "notes")
		for range 2 {
			tokens = editor.Refresh(tokens).Want(t, 200)
			equal(t, "the scopes sent after "+granted, sent.Load().(string), want)
			equal(t, "the client's scopes", tokens.Field("scope"), "notes")
			equal(t, "the caller's scopes", c.works(c.byToken(tokens).At("/notes")).Get("X-Auth-Scopes"), "notes")
		}
		c.works(c.byCookie(c.SignIn("dev-1")).At("/notes"))
	}
	c.alterAnswers(func(answer claims) int { answer["scope"] = "api://other/notes"; return 200 })
	c.byCookie(c.SignIn("dev-1")).At("/notes").Post(echoCall).Want(t, 403, -31403)
	c.g.Upstream.None(t)
	c.Do("GET", "/.well-known/oauth-authorization-server", "").Want(t, 200, `"scopes_supported":["admin","notes"]`)
	c.Do("GET", "/.well-known/oauth-protected-resource/notes", "").Want(t, 200, `"scopes_supported":["notes"]`)
}

func TestAProviderThatRefusesScopesAtRefreshIsAskedWithoutThem(t *testing.T) {
	c := startQuirkyCompany(t, signInFile)
	c.at(provider.TokenPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.PostForm.Has("scope") {
			oauthRefusal("invalid_scope")(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
	editor := c.Client("Editor")
	c.works(c.byToken(editor.Refresh(editor.Tokens("dev-1")).Want(t, 200)))
}

func TestClientsAreToldOfScopesWithTheIssuersPrefix(t *testing.T) {
	c := startCompany(t, likeEntra(entraScopes))
	c.Do("GET", "/.well-known/oauth-protected-resource/notes", "").Want(t, 200, `"scopes_supported":["api://app/notes"]`)
	holding := func(scope string) gt.Client {
		return c.g.Bearer(t, c.sso.Token(claims{"sub": "dev-1", "tenant": "acme", "scp": scope})).At("/notes")
	}
	for _, refused := range []gt.Client{c.g.Anonymous(t).At("/notes"), holding("other")} {
		holds(t, refused.Post(echoCall).Header.Get("WWW-Authenticate"), `scope="api://app/notes"`)
		c.g.Upstream.None(t)
	}
	c.works(holding("notes"))
}

// Dex keeps one refresh token for each user and client. Its recipe therefore leaves out offline_access.
func TestSignInsWithoutOfflineAccessDoNotEndEachOther(t *testing.T) {
	c := startCompany(t, signInFile)
	var latest atomic.Value
	c.alterAnswers(func(answer claims) int {
		if scope, ok := answer["scope"].(string); !ok {
			return 400
		} else if !strings.Contains(scope, "offline_access") {
			delete(answer, "refresh_token")
		} else if replaced, ok := latest.Swap(answer["refresh_token"]).(string); ok {
			c.sso.Revoke(replaced)
		}
		return 200
	})
	first, second := c.byCookie(c.SignIn("dev-1")), c.byCookie(c.SignIn("dev-1"))
	c.now.Advance(5 * time.Minute)
	c.unauthorized(first, "session_ended")
	c.works(second)

	c.restart(withLogin("scopes: [email, profile, groups], token_life: 24h"))
	first, second = c.byCookie(c.SignIn("dev-1")), c.byToken(c.Client("Editor").Tokens("dev-1"))
	c.now.Advance(59 * time.Minute)
	c.works(first)
	c.works(second)
}

func TestGoogleAloneMayLeaveTheSchemeOutOfIss(t *testing.T) {
	t.Parallel()
	p := gt.StartProvider(t, nil)
	const issuers = `
  issuers:
    - {url: "https://accounts.google.com", jwks_file: keys.json, audience: mcp-gateway, tenants: "*"}
    - {url: "https://sso.corp.example", jwks_file: keys.json, audience: mcp-gateway, tenants: "*"}
`
	file := "version: 1\ntenants: {\"*\": {}}\nupstreams: {main: {url: \"${UPSTREAM}\"}}\nroutes: [{path: /mcp, upstream: main, allow: {tools: echo}}]\nauth:" + issuers
	g := gt.Start(t, file, gt.Options{Provider: p, Files: map[string]string{"keys.json": string(p.JWKS())}})
	from := func(iss string) gt.Client {
		return g.Bearer(t, p.Token(claims{"iss": iss, "sub": "dev-1", "tenant": "acme"}))
	}
	for _, iss := range []string{"accounts.google.com", "https://accounts.google.com"} {
		from(iss).Tool("echo", `{}`).OK(t)
		equal(t, "the issuer", g.Upstream.One(t).Header.Get("X-Auth-Issuer"), "https://accounts.google.com")
	}
	for _, iss := range []string{"sso.corp.example", "http://accounts.google.com", "accounts.google.com/"} {
		denied(t, g, from(iss).Tool("echo", `{}`).Want(t, 401, -32001), "token_unknown_issuer")
	}
}

func TestDiscoveryMayBeElsewhereButMustNameTheIssuer(t *testing.T) {
	file := strings.Replace(signInFile, "audience: mcp-gateway",
		`audience: mcp-gateway, discovery_url: "${SSO}/elsewhere?p=staff", introspection: {client_id: gateway-login, client_secret: "${CLIENT_SECRET}"}`, 1)
	c := startQuirkyCompany(t, file)
	c.at(provider.DiscoveryPath, fixedAnswer(404, "", ""))
	c.at("/elsewhere", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		equal(t, "the query", r.URL.RawQuery, "p=staff")
		r.URL.Path = provider.DiscoveryPath
		next.ServeHTTP(w, r)
	})
	user := claims{"sub": "dev-1", "tenant": "acme"}
	c.works(c.g.Bearer(t, c.sso.Token(user)))
	c.works(c.g.Bearer(t, c.sso.Opaque(user)))
	c.works(c.byCookie(c.SignIn("dev-1")))

	c.at("/elsewhere", fixedAnswer(200, "application/json", `{"issuer":"https://other.example","jwks_uri":"`+c.Issuer+provider.KeysPath+`"}`))
	c.restart(file)
	c.unavailable(c.g.Bearer(t, c.sso.Token(user)))
	holds(t, c.g.Log(), "the provider calls itself")
}

func TestClientAuthSaysWhereTheSecretGoes(t *testing.T) {
	c := startQuirkyCompany(t, signInFile)
	// This provider does not decode a Basic secret, and the gateway's has characters that are encoded.
	c.at(provider.TokenPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if user, password, ok := r.BasicAuth(); ok {
			r.SetBasicAuth(user, url.QueryEscape(password))
		}
		next.ServeHTTP(w, r)
	})
	c.problem(c.trySignIn("dev-1"), 502, "login_failed")
	c.restart(withLogin("client_auth: post"))
	editor := c.Client("Editor")
	editor.Refresh(editor.Tokens("dev-1")).Want(t, 200)

	// This one takes only Basic, and says otherwise.
	c.at(provider.DiscoveryPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		usual := httptest.NewRecorder()
		next.ServeHTTP(usual, r)
		fmt.Fprint(w, strings.Replace(usual.Body.String(), `"client_secret_basic",`, "", 1))
	})
	c.at(provider.TokenPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.PostForm.Del("client_secret")
		next.ServeHTTP(w, r)
	})
	c.restart(signInFile)
	c.problem(c.trySignIn("dev-1"), 502, "login_failed")
	c.restart(withLogin("client_auth: basic"))
	editor.Refresh(editor.Tokens("dev-1")).Want(t, 200)
}

func TestResourceMayBeRepeatedOrSpelledOtherwise(t *testing.T) {
	c := startCompany(t, signInFile)
	editor, route := c.Client("Editor"), c.URL+"/other"
	naming := func(resources []string) string { return "&" + url.Values{"resource": resources}.Encode() }
	for _, resources := range [][]string{{route, route}, {"HTTPS://MCP.Corp.Example/other"}, {"https://mcp.corp.example:443/other/", route}, {"", route}} {
		code := c.Browser().Authorize(editor.Request("resource", "")+naming(resources), "dev-1").Want(t, 303).Param("code")
		redeem := form("client_id", editor.ID, "grant_type", "authorization_code", "code", code, "code_verifier", logintest.Verifier)
		caller := c.byToken(c.Do("POST", "/auth/token", redeem+naming(resources)).Want(t, 200))
		c.unauthorized(caller, "token_wrong_audience")
		c.works(caller.At("/other"))
	}
	for _, resources := range [][]string{
		{route, c.URL + "/mcp"}, {route, "https://elsewhere.example/other"}, {"", "https://elsewhere.example/other"}, {c.URL + "/OTHER"},
		{"http://mcp.corp.example/other"}, {"https://mcp.corp.example:8443/other"}, {"https://user@mcp.corp.example/other"}, {route + "#x"}, {"/other"},
	} {
		equal(t, fmt.Sprint(resources), c.Browser().Get(editor.Request("resource", "")+naming(resources)).Param("error"), "invalid_target")
	}
}

// Google and Cognito send no new refresh token, and the old one stays valid.
func TestARefreshTokenThatIsNotReplacedIsKept(t *testing.T) {
	c := startQuirkyCompany(t, signInFile)
	editor := c.Client("Editor")
	tokens := editor.Tokens("dev-1")
	sent := make(chan string, 2)
	c.at(provider.TokenPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		sent <- r.PostForm.Get("refresh_token")
		fixedAnswer(200, "application/json", `{"access_token":"opaque","token_type":"Bearer"}`)(w, r, next)
	})
	for range 2 {
		tokens = editor.Refresh(tokens).Want(t, 200)
		c.works(c.byToken(tokens))
	}
	if first, second := gt.Await(t, "a refresh", sent), gt.Await(t, "another refresh", sent); first == "" || first != second {
		t.Errorf("the provider was sent %q, and then %q", first, second)
	}
}
