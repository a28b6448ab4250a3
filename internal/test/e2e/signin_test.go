package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/account/login/logintest"
	"mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/clock"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const (
	firstSecret  = "the-first-secret-of-at-least-32-bytes"
	secondSecret = "the-second-secret-of-at-least-32-bytes"
)

const signInFile = `
version: 1
public_url: https://mcp.corp.example
state_dir: ${STATE}
secret: [` + firstSecret + `]
auth:
  issuers:
    - {url: "${SSO}", audience: mcp-gateway}
  login: {issuer: "${SSO}", client_id: gateway-login, client_secret: "${CLIENT_SECRET}", broker: true}
blocked: {groups: suspended}
tenants:
  "*": {}
upstreams:
  main: {url: "${UPSTREAM}"}
` + rules + `
  - {path: /other, upstream: main, allow: [{tools: echo}]}
  - {path: /operators, upstream: main, tenants: ops, allow: [{tools: restart_all}]}
`

// withLogin is signInFile with more settings under auth.login.
func withLogin(settings string) string {
	return strings.Replace(signInFile, "broker: true", "broker: true, "+settings, 1)
}

// A company is a gateway with auth.login, and a provider whose answers a test can alter.
type company struct {
	*logintest.Site
	t     *testing.T
	g     *gt.Gateway
	sso   *provider.Provider
	now   *clock.Fake
	state string

	tokenRequests atomic.Int64
	alter         atomic.Pointer[func(answer claims) (status int)]
}

func startCompany(t *testing.T, file string) *company {
	t.Helper()
	t.Parallel()
	c := &company{t: t, now: newClock(), state: t.TempDir()}
	server := httptest.NewUnstartedServer(http.HandlerFunc(c.serveProvider))
	options := logintest.ProviderOptions()
	options.Now, options.Audience = c.now.Now, gt.Audience
	c.sso = provider.New("http://"+server.Listener.Addr().String(), options)
	server.Start()
	t.Cleanup(server.Close)
	c.Site = &logintest.Site{T: t, URL: logintest.PublicURL, Issuer: server.URL}
	c.restart(file)
	return c
}

func (c *company) restart(file string) {
	c.t.Helper()
	if c.g != nil {
		c.g.Stop()
	}
	env := map[string]string{"SSO": c.Issuer, "STATE": c.state, "CLIENT_SECRET": logintest.ClientSecret}
	c.g = gt.Start(c.t, file, gt.Options{Clock: c.now, Env: env})
	c.Address = c.g.URL
}

// editPolicy replaces a piece of the policy file, and reloads it.
func (c *company) editPolicy(piece, replacement string) {
	c.t.Helper()
	file := readText(c.t, filepath.Dir(c.g.File), filepath.Base(c.g.File))
	holds(c.t, file, piece)
	rewrite(c.t, c.g.File, strings.Replace(file, piece, replacement, 1))
	if err := c.g.Proxy.Reload(); err != nil {
		c.t.Fatal(err)
	}
}

func (c *company) serveProvider(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == provider.TokenPath {
		c.tokenRequests.Add(1)
	}
	alter := c.alter.Load()
	if alter == nil || r.Method != http.MethodPost {
		c.sso.ServeHTTP(w, r)
		return
	}
	recorded, answer := httptest.NewRecorder(), claims{}
	c.sso.ServeHTTP(recorded, r)
	_ = json.Unmarshal(recorded.Body.Bytes(), &answer)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader((*alter)(answer))
	_ = json.NewEncoder(w).Encode(answer)
}

// alterAnswers applies to the token and introspection endpoints.
func (c *company) alterAnswers(alter func(answer claims) (status int)) { c.alter.Store(&alter) }

func (c *company) setClaims(subject string, all claims) {
	c.sso.SetUser(provider.User{Subject: subject, Claims: all})
}

func (c *company) byCookie(b *logintest.Browser) gt.Client {
	return c.g.Anonymous(c.t).With("Cookie", b.Cookie())
}

func (c *company) byToken(tokens logintest.Page) gt.Client {
	return c.g.Bearer(c.t, tokens.Field("access_token"))
}

// works checks that a call reaches the upstream, and returns its headers there.
func (c *company) works(caller gt.Client) http.Header {
	c.t.Helper()
	caller.Tool("echo", `{}`).OK(c.t)
	return c.g.Upstream.One(c.t).Header
}

func (c *company) unauthorized(caller gt.Client, reason string) {
	c.t.Helper()
	denied(c.t, c.g, caller.Tool("echo", `{}`).Want(c.t, 401, -32001), reason)
}

func (c *company) unavailable(caller gt.Client) {
	c.t.Helper()
	answer := caller.Tool("echo", `{}`).Want(c.t, 503, -31503)
	if c.g.Upstream.None(c.t); answer.Header.Get("Retry-After") == "" || answer.Header.Get("WWW-Authenticate") != "" {
		c.t.Errorf("the headers are %v", answer.Header)
	}
}

// problem checks for a page that explains a failure, leads nowhere by itself, and has its audit line.
func (c *company) problem(p logintest.Page, status int, reason string) {
	c.t.Helper()
	id := p.Header.Get("X-Request-Id")
	p.Want(c.t, status, "<h1>", id)
	equal(c.t, "Location", p.Location(), "")
	lacks(c.t, strings.Join(p.Header["Set-Cookie"], "\n"), "mcp-gateway-session")
	line := c.g.Audit(id)
	equal(c.t, "the audit line", line.Decision+" "+line.Reason, "deny "+reason)
}

func (c *company) oauthError(p logintest.Page, code string) {
	c.t.Helper()
	p.Want(c.t, 400, `"error":"`+code+`"`, "error_description")
}
