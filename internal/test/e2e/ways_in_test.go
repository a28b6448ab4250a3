package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// A lobby is a gateway with every way in: bearers, two ingresses, sign-in and a delegate.
type lobby struct {
	*company
	edge, otherEdge *provider.Server
	// app is the delegate. It knows the cookie app=ann-secret and the key ann-key, until a test says otherwise.
	app  *gt.Upstream
	file string
}

const (
	edgeHeader    = "Cf-Access-Jwt-Assertion"
	allowedOrigin = "https://tools.corp.example"
	annCookie     = "app=ann-secret"
	annClaims     = `{"user":{"id":"ann","org":"acme"},"roles":["viewer","admin"]}`
)

func startLobby(t *testing.T) *lobby {
	t.Helper()
	l := &lobby{company: startCompany(t, signInFile), app: gt.StartUpstream(t)}
	l.edge, l.otherEdge = gt.StartProvider(t, l.now), gt.StartProvider(t, l.now)
	l.app.Handle(knowingAnn)
	l.file = strings.Replace(signInFile, "audience: mcp-gateway}\n", fmt.Sprintf(`audience: mcp-gateway, tenants: "*",
       introspection: {client_id: gateway-login, client_secret: "${CLIENT_SECRET}"}}
    - {url: %q, audience: mcp-gateway, tenants: acme, header: cf-access-jwt-assertion}
    - {url: %q, audience: mcp-gateway, tenants: acme, header: X-Other-Jwt}
  tokens: {subject: ci, tenant: acme, token: eyes.static.token-of-ci}
  delegate: {name: app, url: "%s/me?key=url-secret", headers: [Cookie, X-Api-Key], claims: {subject: user.id, tenant: user.org}, tenants: acme, roles: viewer}
`, l.edge.URL(), l.otherEdge.URL(), l.app.URL), 1) + "allowed_origins: " + allowedOrigin + "\n"
	l.restart(l.file)
	return l
}

func knowingAnn(w http.ResponseWriter, r gt.Request) {
	if strings.Contains(r.Header.Get("Cookie"), annCookie) || r.Header.Get("X-Api-Key") == "ann-key" {
		answering(200, annClaims, "Set-Cookie", "renewed=1")(w, r)
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// edit reloads the lobby's file with one piece replaced.
func (l *lobby) edit(piece, replacement string) {
	l.t.Helper()
	holds(l.t, l.file, piece)
	if err := os.WriteFile(l.g.File, []byte(strings.Replace(l.file, piece, replacement, 1)), 0o600); err != nil {
		l.t.Fatal(err)
	}
	if err := l.g.Proxy.Reload(); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lobby) with(header string, values ...string) gt.Client {
	return l.g.Anonymous(l.t).With(header, values...)
}

func (l *lobby) edgeToken() string { return l.edge.Token(claims{"sub": "eve"}) }

// subject returns whom a call is made for, as the upstream is told.
func (l *lobby) subject(caller gt.Client) string {
	l.t.Helper()
	return l.works(caller).Get("X-Auth-Subject")
}

func TestAnIngressJWTCountsInItsOwnHeaderOnly(t *testing.T) {
	l := startLobby(t)
	token := l.edgeToken()
	equal(t, "the caller", l.subject(l.with(edgeHeader, token)), "eve")

	// The token is in the verifier's cache by now, which must make no difference.
	l.unauthorized(l.g.Bearer(t, token), "token_wrong_header")
	l.unauthorized(l.with("X-Other-Jwt", token), "token_wrong_header")
	l.unauthorized(l.with(edgeHeader, l.sso.Token(claims{"sub": "dev-1", "tenant": "acme"})), "token_wrong_header")
	l.unauthorized(l.with(edgeHeader, "eyes.static.token-of-ci"), "token_wrong_header")

	opaque, _ := l.opaque(nil)
	brokers := l.Client("editor").Tokens("dev-1").Field("access_token")
	for _, other := range []string{opaque, brokers, "Bearer " + token} {
		l.unauthorized(l.with(edgeHeader, other), "token_invalid")
	}
	equal(t, "introspections", l.sso.Introspections(), 0)

	l.unauthorized(l.with(edgeHeader, token, token), "token_invalid")
	l.unauthorized(l.with(edgeHeader, l.edge.Token(claims{"sub": "eve", "aud": "another-app"})), "token_wrong_audience")
	denied(t, l.g, l.with(edgeHeader, l.edge.Token(claims{"sub": "eve", "tenant": "globex"})).Tool("echo", `{}`).Want(t, 403, -31403), "no_tenant")
	l.g.Stop()
	lacks(t, l.g.AuditText()+l.g.Log(), token, opaque, brokers)
}

func TestClientsAreNotSentToAnIngressForAToken(t *testing.T) {
	l := startLobby(t)
	l.edit("broker: true", "broker: false")
	metadata := l.g.Anonymous(t).At("/.well-known/oauth-protected-resource/mcp").Do(http.MethodGet, "")
	equal(t, "the authorization servers", string(metadata.Message.At("authorization_servers")), `["`+l.Issuer+`"]`)
}

func TestTheFirstCredentialDecidesAlone(t *testing.T) {
	l := startLobby(t)
	session := l.SignIn("dev-2").Cookie()
	all := l.g.Bearer(t, "eyes.static.token-of-ci").With(edgeHeader, l.edgeToken()).
		With("X-Other-Jwt", l.otherEdge.Token(claims{"sub": "otto"})).With("Cookie", annCookie+"; "+session)
	equal(t, "the caller", l.subject(all), "ci")
	l.unauthorized(all.With("Authorization", "Bearer mcpg_wrong"), "token_invalid")
	l.unauthorized(all.With("Authorization", "Basic YTpi"), "token_missing")

	all = all.With("Authorization")
	equal(t, "the caller", l.subject(all), "eve")
	l.unauthorized(all.With(edgeHeader, "wrong"), "token_invalid")
	l.unauthorized(all.With(edgeHeader, ""), "token_missing")

	all = all.With(edgeHeader)
	equal(t, "the caller", l.subject(all), "otto")

	all = all.With("X-Other-Jwt")
	equal(t, "the caller", l.subject(all), "dev-2")
	l.unauthorized(all.With("Cookie", annCookie+"; __Host-mcp-gateway-session=ended"), "session_ended")
	l.unauthorized(all.With("Cookie", annCookie+"; "+session+"; "+session), "token_missing")
	denied(t, l.g, all.Do(http.MethodGet, "").Want(t, 401, -32001), "token_missing")
	l.app.None(t)

	equal(t, "the caller", l.subject(all.With("Cookie", annCookie)), "ann")
}

func TestWhatABrowserSendsUnaskedCountsOnlyFromTheGatewaysOrigin(t *testing.T) {
	l := startLobby(t)
	refused := func(answer gt.Answer) {
		t.Helper()
		denied(t, l.g, answer.Want(t, 403, -31403), "cross_site")
		l.app.None(t)
	}
	for _, caller := range []gt.Client{
		l.with(edgeHeader, l.edgeToken()), l.with("Cookie", annCookie), l.with("Cookie", annCookie).With("X-Api-Key", "ann-key"),
	} {
		for _, verb := range verbs {
			refused(caller.With("Origin", allowedOrigin).Do(verb, echoCall))
			refused(caller.With("Sec-Fetch-Site", "cross-site").Do(verb, echoCall))
			refused(caller.With("Sec-Fetch-Site", "same-site").Do(verb, echoCall))
		}
		refused(caller.With("Mcp-Protocol-Version").Do(http.MethodGet, "")) // an image on a page, over plain http
		denied(t, l.g, caller.With("Origin", "https://evil.example").Post(echoCall).Want(t, 403, -31403), "origin_not_allowed")

		l.works(caller.With("Origin", l.URL).With("Sec-Fetch-Site", "same-origin"))
		feed := feedOnce(l.g.Upstream)
		equal(t, "the status of a client's GET", caller.Open(http.MethodGet, "").StatusCode, 200)
		close(feed.text)
		l.g.Upstream.One(t)
		l.app.Take()
	}

	// A page can only have set this header itself. Without an Origin, an ingress may have.
	byKey := l.with("X-Api-Key", "ann-key").With("Sec-Fetch-Site", "same-site")
	refused(byKey.Post(echoCall))
	l.works(byKey.With("Origin", allowedOrigin))
}

func TestPagesReadOnlyTheGatewaysOwnCookie(t *testing.T) {
	l := startLobby(t)
	signedOut := l.Do(http.MethodGet, "/", "")
	page := l.Do(http.MethodGet, "/", "", edgeHeader, l.edgeToken(), "Cookie", annCookie, "X-Api-Key", "ann-key")
	page.Want(t, signedOut.Status, "/auth/login")
	lacks(t, page.Body, "/auth/logout")
	l.app.None(t)
}

func TestNoCredentialOfTheGateReachesAnUpstream(t *testing.T) {
	l := startLobby(t)
	token := l.edgeToken()
	delegated := l.with("Cookie", annCookie).With("X-Api-Key", "ann-key")
	for _, caller := range []gt.Client{delegated, delegated.With(edgeHeader, token), delegated.With(edgeHeader, token).With("Authorization", "Bearer eyes.static.token-of-ci")} {
		lacks(t, fmt.Sprint(l.works(caller)), "ann-secret", "ann-key", token, "token-of-ci", "renewed")
	}
}

func TestAnIngressCallersStreamEndsWithItsTokenOrItsHeader(t *testing.T) {
	l := startLobby(t)
	brief := feedOnce(l.g.Upstream)
	streamKinds["GET"](l.with(edgeHeader, l.edge.Token(claims{"sub": "eve", "exp": l.now.Now().Unix() + 600})))
	lasting := feedOnce(l.g.Upstream)
	call := streamKinds["pinned"](l.with(edgeHeader, l.edgeToken()))
	l.now.Advance(10 * time.Minute)
	gt.Await(t, "the stream to end with its token", brief.hungUp)
	lasting.text <- ": still open\n\n"
	call.Until("still open")

	l.edit("header: cf-access-jwt-assertion", "header: X-Renamed")
	gt.Await(t, "the stream to end with its header", lasting.hungUp)
}
