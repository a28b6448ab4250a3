//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/cli/demo/sample"
)

// A guardedSite is the shipped diagnostics policy with another auth section, on the origin of an application or an ingress.
type guardedSite struct {
	shippedGateway
	route string
	// sibling is a page on another port of the same host. It gets the site's cookies, and is in allowed_origins.
	sibling string
	// calls counts the requests that have reached the diagnostics server.
	calls atomic.Int64
}

// onLocalhost gives a loopback server a name under which it is another site to a browser than 127.0.0.1.
func onLocalhost(address string) string { return strings.Replace(address, "127.0.0.1", "localhost", 1) }

func blankPage(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><p>a page") }

func servePage(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(blankPage))
	t.Cleanup(server.Close)
	return server.URL
}

func startGuardedSite(t *testing.T, publicURL, auth string) *guardedSite {
	t.Helper()
	s := &guardedSite{route: publicURL + "/diagnostics/mcp", sibling: onLocalhost(servePage(t))}
	diagnostics := sample.NewDiagnostics(sample.DiagnosticsOptions{Token: "pgbus-token"})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		if r.Header["Cookie"] != nil || r.Header["X-Forwarded-Access-Token"] != nil {
			t.Error("the caller's credential has reached the server")
		}
		diagnostics.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	policy := editedPolicy(t, "diagnostics.yaml", `(?s)\nauth:\n.*?\n\n`, fmt.Sprintf("\nallowed_origins: %q\nauth:\n%s\n\n", s.sibling, auth))
	s.shippedGateway = serveShipped(t, policy, map[string]string{
		"PUBLIC_URL": publicURL, "PGBUS_MCP_TOKEN": "pgbus-token", "DIAGNOSTICS_URL": upstream.URL + sample.Path,
	})
	return s
}

// callFrom opens a page and calls a tool from it, with the browser's cookies. It returns the status and the body.
func (s *guardedSite) callFrom(b browser, page string) string {
	b.t.Helper()
	b.open(page)
	return evaluate[string](b, fmt.Sprintf(`fetch(%q, {
		method: "POST", credentials: "include", body: %q,
		headers: {"Content-Type": "application/json", Accept: "application/json, text/event-stream"},
	}).then(async (answer) => answer.status + " " + await answer.text(), () => "blocked by the browser")`, s.route, toolCall("pgbus_queues")))
}

func (s *guardedSite) admits(t *testing.T, b browser, page, issuer string) {
	t.Helper()
	if got := s.callFrom(b, page); !strings.HasPrefix(got, "200 ") || !strings.Contains(got, "billing") {
		t.Fatalf("the site's own page got %s", got)
	}
	s.awaitOutput(t, `"issuer":"`+issuer+`","subject":"oncall-1".*"decision":"allow"`)
}

// refusesEmbedding checks the requests that the sibling can cause with no preflight: a plain POST, and an image.
func (s *guardedSite) refusesEmbedding(t *testing.T, b browser) {
	t.Helper()
	before := s.calls.Load()
	b.open(s.sibling)
	evaluate[bool](b, fmt.Sprintf(`(async () => {
		await fetch(%[1]q, {method: "POST", mode: "no-cors", credentials: "include", body: %[2]q}).catch(() => {});
		await new Promise((done) => Object.assign(new Image(), {onerror: done, src: %[1]q}));
		return true;
	})()`, s.route, toolCall("pgbus_queues")))
	s.awaitOutput(t, `(?s)"cross_site".*"cross_site"`)
	if s.calls.Load() != before {
		t.Error("another origin's request has reached the server")
	}
}

func TestAnApplicationsCookieAdmitsItsUserButNotFromAnotherSite(t *testing.T) {
	const session = "the-session-of-oncall-1"
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	app := onLocalhost(server.URL)
	mux.HandleFunc("/", blankPage)
	mux.HandleFunc("/login", func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "_app_session", Value: session, HttpOnly: true, SameSite: http.SameSiteLaxMode})
		blankPage(w, r)
	})
	mux.HandleFunc("/whoami", func(w http.ResponseWriter, r *http.Request) {
		if cookie, err := r.Cookie("_app_session"); err != nil || cookie.Value != session {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"sub": "oncall-1", "tenant": "ops", "roles": []}`)
	})
	s := startGuardedSite(t, app+"/gateway", fmt.Sprintf(`  delegate: {name: app, url: "%s/whoami", headers: Cookie}`, server.URL))
	target, err := url.Parse(s.url)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	// The application lets every origin through CORS, so the browser stops nothing and only the gateway can refuse.
	proxy.ModifyResponse = func(r *http.Response) error { r.Header.Del("Access-Control-Allow-Origin"); return nil }
	mux.HandleFunc("/gateway/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		w.Header().Set("Access-Control-Allow-Headers", "Content-Type")
		if r.Method != http.MethodOptions {
			proxy.ServeHTTP(w, r)
		}
	})

	b := startBrowser(t)
	if got := s.callFrom(b, app); !strings.HasPrefix(got, "401 ") || s.calls.Load() != 0 {
		t.Fatalf("before signing in, the page got %s", got)
	}
	s.admits(t, b, app+"/login", "delegate:app")
	s.refusesEmbedding(t, b)
	before := s.calls.Load()
	for page, want := range map[string]string{s.sibling: "gateway's own origin", servePage(t): "this origin may not call"} {
		if got := s.callFrom(b, page); !strings.HasPrefix(got, "403 ") || !strings.Contains(got, want) || s.calls.Load() != before {
			t.Errorf("the same request from %s got %s, want a 403 with %q and no call", page, got, want)
		}
	}
}

func TestOAuth2ProxyStandsAsTheIngressOrTheDelegate(t *testing.T) {
	for _, role := range []string{"ingress", "delegate"} {
		t.Run(role, func(t *testing.T) {
			address := freeAddress(t)
			origin := onLocalhost("http://" + address)
			sso, err := demoprovider.Start(demoprovider.Options{
				Audience: "mcp-gateway",
				Client:   demoprovider.Client{ID: "proxy", Secret: "proxy-secret", RedirectURIs: []string{origin + "/oauth2/callback"}},
				Users:    []demoprovider.User{{Subject: "oncall-1", Claims: demoprovider.Claims{"email": "oncall@corp.example", "email_verified": true}}},
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(sso.Close)
			issuer, auth := sso.URL(), fmt.Sprintf(`  issuers: {url: %q, audience: mcp-gateway, header: X-Forwarded-Access-Token, tenants: ops}`, sso.URL())
			if role == "delegate" {
				issuer = "delegate:proxy"
				auth = fmt.Sprintf(`  delegate: {name: proxy, url: "http://%s/oauth2/userinfo", headers: Cookie, claims: {subject: user}, tenants: ops}`, address)
			}
			s := startGuardedSite(t, origin, auth)
			start(t, "oauth2-proxy", command(t, "oauth2-proxy",
				"--http-address="+address, "--redirect-url="+origin+"/oauth2/callback", "--upstream="+s.url+"/diagnostics/", "--upstream="+servePage(t)+"/",
				"--provider=oidc", "--oidc-issuer-url="+sso.URL(), "--client-id=proxy", "--client-secret=proxy-secret", "--code-challenge-method=S256",
				"--cookie-secret="+strings.Repeat("0123456789abcdef", 2), "--cookie-secure=false", "--email-domain=*", "--skip-provider-button",
				fmt.Sprint("--pass-access-token=", role == "ingress"),
			)).awaitPort(t, address)

			b := startBrowser(t)
			b.open(origin)
			b.pickUser("oncall-1")
			s.admits(t, b, origin, issuer)
			s.refusesEmbedding(t, b)
		})
	}
}
