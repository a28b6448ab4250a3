package account

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/account/login/logintest"
	"mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/observe/audit"
	"mcp-gateway/internal/seal"
	"mcp-gateway/internal/store"
)

const testFile = `
version: 1
public_url: https://mcp.corp.example
auth:
  issuers: {name: sso, url: "SSO_URL"}
  login: {issuer: sso, client_id: gateway-login, client_secret: "` + logintest.ClientSecret + `", broker: true, personal_tokens: {}}
upstreams:
  main: {url: "http://upstream.invalid/mcp"}
routes:
  - {path: /mcp, upstream: main, allow: {tools: echo}}
  - {path: /other, upstream: main, allow: {tools: echo}}
`

// accessLife is that of the provider's tokens. It is shorter than the time after which a sign-in is refreshed anyway.
const accessLife = 4 * time.Minute

// A fixture is a Service that serves its endpoints, and its provider.
type fixture struct {
	*logintest.Site
	t        *testing.T
	service  *Service
	snapshot *live.Snapshot
	sso      *provider.Server
	now      *clock.Fake
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, now: clock.NewFake(time.Unix(1_800_000_000, 0))}
	options := logintest.ProviderOptions()
	options.Now, options.Lifetime, options.Opaque = f.now.Now, accessLife, true
	var err error
	f.sso, err = provider.Start(options)
	check(t, err)
	t.Cleanup(f.sso.Close)

	file, err := config.Load("gateway.yaml", config.Options{Content: []byte(strings.Replace(testFile, "SSO_URL", f.sso.URL(), 1))})
	check(t, err)
	secrets := seal.Secrets{[]byte("secret")}
	keys := &live.Keys{Secrets: secrets, Records: secrets.Box("records"), Envelopes: secrets.Box("envelopes")}
	f.snapshot = &live.Snapshot{File: file, URL: file.PublicURL, Origin: file.PublicURL, Routes: map[string]*live.Route{}, Keys: func() *live.Keys { return keys }}
	for _, route := range file.Rules.Routes {
		f.snapshot.Routes[route.Path] = &live.Route{Route: file.Policy.Route(route.Path), Path: route.Path}
	}

	db, err := store.OpenEmbedded(t.TempDir(), f.now.Now)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	f.service = New(Options{Store: func(*live.Snapshot) (store.Store, error) { return db, nil }, Clock: f.now, Logger: slog.New(slog.DiscardHandler)})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.service.Serve(f.service.Endpoint(f.snapshot, r.URL.Path), &login.Request{Request: r, W: w, Snapshot: f.snapshot, Audit: &audit.Record{}})
	}))
	t.Cleanup(server.Close)
	f.Site = &logintest.Site{T: t, URL: logintest.PublicURL, Address: server.URL, Issuer: f.sso.URL()}
	return f
}

type proof struct{ bearer, cookie string }

func (f *fixture) cookie() proof { return proof{cookie: f.SignIn("dev-1").Cookies[0].Value} }

func (f *fixture) brokerToken() proof {
	return proof{bearer: f.Client("Editor").Tokens("dev-1").Field("access_token")}
}

func (f *fixture) personalToken() proof {
	b := f.SignIn("dev-1")
	asked := b.Post("/auth/tokens/create", logintest.Form("name", "script", "tenant", "default", "route", "/mcp", "life", "24h0m0s"))
	return proof{bearer: regexp.MustCompile(`mcpb1_[\w-]+`).FindString(b.Get(b.AtProvider(asked, "dev-1")).Body)}
}

func (f *fixture) accessToken(c proof, route string) (string, error) {
	return f.service.AccessToken(f.t.Context(), f.snapshot, f.snapshot.Routes[route], c.bearer, c.cookie)
}

// workingToken returns the access token of c, and checks that the provider accepts it as dev-1's.
func (f *fixture) workingToken(c proof) string {
	f.t.Helper()
	token, err := f.accessToken(c, "/mcp")
	check(f.t, err)
	f.Do(http.MethodGet, f.Issuer+provider.UserInfoPath, "", "Authorization", "Bearer "+token).Want(f.t, http.StatusOK, `"dev-1"`)
	return token
}

func (f *fixture) wantEnded(c proof, route string) {
	f.t.Helper()
	if token, err := f.accessToken(c, route); token != "" || !errors.Is(err, login.ErrEnded) {
		f.t.Errorf("got a token of %d bytes and %v, want ErrEnded", len(token), err)
	}
}

func (f *fixture) editSession(c proof, edit func(*login.Session)) {
	f.t.Helper()
	sessions, err := f.service.login.Sessions(f.snapshot)
	check(f.t, err)
	_, err = sessions.Update(f.t.Context(), c.cookie, func(s *login.Session) error { edit(s); return nil })
	check(f.t, err)
}

func TestAccessTokenIsKeptUntilItIsAboutToExpire(t *testing.T) {
	for name, signIn := range map[string]func(*fixture) proof{
		"cookie": (*fixture).cookie, "broker token": (*fixture).brokerToken, "personal token": (*fixture).personalToken,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c := signIn(f)
			first := f.workingToken(c)
			f.now.Advance(accessLife - time.Minute)
			if f.workingToken(c) != first {
				t.Error("a token with a minute left was replaced")
			}
			f.now.Advance(50 * time.Second)
			second := f.workingToken(c)
			if second == first {
				t.Error("a token with ten seconds left was kept")
			}

			f.sso.SetDown(true)
			f.now.Advance(accessLife - time.Second)
			if token, err := f.accessToken(c, "/mcp"); token != second {
				t.Errorf("an unexpired token was not used during an outage: %v", err)
			}
			f.now.Advance(time.Second)
			if _, err := f.accessToken(c, "/mcp"); err == nil || errors.Is(err, login.ErrEnded) {
				t.Errorf("got %v, want an outage", err)
			}
			f.sso.SetDown(false)
			f.sso.RemoveUser("dev-1")
			f.wantEnded(c, "/mcp")
		})
	}
}

func TestASessionWithoutAnAccessTokenIsRefreshedIfItCanBe(t *testing.T) {
	f := newFixture(t)
	c := f.cookie()
	forget := func(s *login.Session) { s.AccessToken, s.AccessExpires = "", time.Time{} }
	f.editSession(c, forget)
	f.workingToken(c)

	f.editSession(c, func(s *login.Session) { forget(s); s.RefreshToken = "" })
	f.wantEnded(c, "/mcp")
	if _, err := f.service.login.Browser(t.Context(), f.snapshot, c.cookie); err != nil {
		t.Errorf("asking for an access token ended the session: %v", err)
	}
}

func TestNoAccessTokenForACredentialThatIsNotValid(t *testing.T) {
	f := newFixture(t)
	client := f.brokerToken()
	f.wantEnded(client, "/other")
	f.wantEnded(f.personalToken(), "/other")
	f.wantEnded(proof{}, "/mcp")
	f.wantEnded(proof{cookie: "unknown"}, "/mcp")
	f.wantEnded(proof{bearer: "another issuer's", cookie: f.cookie().cookie}, "/mcp")
	f.now.Advance(10 * time.Minute)
	f.wantEnded(client, "/mcp")
}
