package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const byOAuth = `credential: {oauth: {}}`

func TestAUserConnectsByDiscoveryAndRegistration(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	b := s.SignIn("dev-1")
	redirect := s.saveKey(b, "acme", "")
	for name, want := range map[string]string{
		"client_id": "registered", "resource": s.tracker.URL + "/mcp", "scope": "issues", "code_challenge_method": "S256", "redirect_uri": s.URL + connectPage + "/callback",
	} {
		equal(t, name, redirect.Param(name), want)
	}
	b.Get(b.Get(s.tracker.consent(t, redirect, "first")).Location()).Want(t, 200, "tracker is connected")
	equal(t, "the resource of the token", s.tracker.takeGrants()[0].Get("resource"), s.tracker.URL+"/mcp")
	equal(t, "the account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
	s.wantLink(s.as("dev-3", "acme"), "whoami", "acme")

	b.Post(connectPage+"/remove", "tenant=acme").Want(t, http.StatusSeeOther)
	s.tracker.with(func() { equal(t, "revoked", fmt.Sprint(s.tracker.revoked), "[secret-refresh-1 secret-access-1]") })
	s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
}

func TestACredentialIsDeletedThoughItCannotBeRevoked(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	b := s.connect("dev-1", "acme", "first")
	s.tracker.answer("/revoke", replying(500, nil))
	b.Post(connectPage+"/remove", "tenant=acme").Want(t, 200, "did not confirm")
	s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
}

func TestAConnectionIsFinishedOnlyWhereAndAsItWasBegun(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	twin := "  twin: {url: \"" + s.tracker.URL + "/mcp\", " + byOAuth + "}\nroutes:\n  - {path: /twin, upstream: twin, allow: {tools: whoami}}\n"
	file := changed(t, s.tracker.file(byOAuth), "routes:\n", twin)
	serveInstead(t, s.g, file)
	b, other := s.SignIn("dev-1"), s.SignIn("dev-3")
	begin := func() string { return s.tracker.consent(t, s.saveKey(b, "acme", ""), "first") }

	back := begin()
	other.Get(back).Want(t, 400, "another browser")
	other.Cookies = append(other.Cookies, b.Cookies[len(b.Cookies)-1]) // the pending connection, without its session
	other.Get(back).Want(t, 400, "another browser")
	b.Get(strings.Replace(back, "/tracker/", "/twin/", 1)).Want(t, 400, "another browser")
	b.Get(strings.Replace(back, "state=", "state=x", 1)).Want(t, 400, "another browser")
	b.Get(strings.Replace(begin(), "iss=", "iss=x", 1)).Want(t, 503, "could not be connected")
	b.Get(strings.Replace(begin(), "iss=", "other=", 1)).Want(t, 503, "could not be connected")
	b.Get(begin()+"&error=access_denied").Want(t, 403, "did not give its consent")
	back = begin()
	serveInstead(t, s.g, strings.Replace(file, `/mcp", `, `/moved", `, 1))
	b.Get(back).Want(t, 503, "could not be connected")

	equal(t, "requests for a token", len(s.tracker.takeGrants()), 0)
	for _, subject := range []string{"dev-1", "dev-3"} {
		s.wantLink(s.as(subject, "acme"), "whoami", "acme")
	}
}

func TestMetadataThatPointsElsewhereIsRefusedAndLogged(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	inside := gt.StartUpstream(t) // stands for another server on the company's network
	k, b := s.tracker, s.SignIn("dev-1")
	endpointsWith := func(key, address string) http.HandlerFunc {
		endpoints := k.endpoints()
		endpoints[key] = address
		return replying(200, endpoints)
	}
	for _, c := range []struct {
		path    string
		handler http.HandlerFunc
		logged  string
	}{
		{resourceMetadata, replying(200, claims{"resource": inside.URL + "/mcp", "authorization_servers": []string{k.URL}}), "which is not the upstream's url"},
		{resourceMetadata, replying(200, claims{"resource": k.URL, "authorization_servers": []string{k.URL}}), "which is not the upstream's url"},
		{resourceMetadata, replying(200, claims{"resource": k.URL + "/mcp", "authorization_servers": []string{inside.URL}}), "not https"},
		{resourceMetadata, http.RedirectHandler(inside.URL, http.StatusFound).ServeHTTP, "the status is 302"},
		{providerMetadata, endpointsWith("registration_endpoint", strings.Replace(inside.URL, "http:", "https:", 1)), "not public"},
		{providerMetadata, endpointsWith("issuer", inside.URL), "does not match"},
	} {
		k.answer(c.path, c.handler)
		before := len(s.g.Log())
		s.saveKey(b, "acme", "").Want(t, 503, "could not be connected")
		holds(t, s.g.Log()[before:], "an upstream cannot be connected", c.logged)
		k.answer(c.path, nil)
	}
	k.answer(providerMetadata, endpointsWith("token_endpoint", inside.URL))
	b.Get(k.consent(t, s.saveKey(b, "acme", ""), "first")).Want(t, 503, "could not be connected")
	inside.None(t)

	serveInstead(t, s.g, k.file(`credential: {oauth: {trusted_origins: "`+inside.URL+`"}}`))
	b.Get(k.consent(t, s.saveKey(b, "acme", ""), "first"))
	holds(t, inside.One(t).Message, "code=secret-code-first")
}

func TestMetadataNeverChoosesWhoGetsTheClientsSecret(t *testing.T) {
	s := startTrackerSite(t, `credential: {oauth: {client_id: ours, client_secret: secret-of-ours, token_url: "TRACKER/elsewhere"}}`)
	s.saveKey(s.SignIn("dev-1"), "acme", "").Want(t, 503, "could not be connected")
	holds(t, s.g.Log(), "which is not token_url")
	equal(t, "requests for a token", len(s.tracker.takeGrants()), 0)
}

func TestAClientOfTheFileNeedsNoMetadataAndMayHaveToPostItsSecret(t *testing.T) {
	s := startTrackerSite(t, `credential: {oauth: {client_id: ours, client_secret: secret-of-ours, authorize_url: "TRACKER/authorize", token_url: "TRACKER/token"}}`)
	s.tracker.answer(resourceMetadata, replying(500, nil))
	inHeader := 0
	s.tracker.answer("/token", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("client_secret") == "secret-of-ours" {
			s.tracker.serve(w, r)
			return
		}
		s.tracker.with(func() { inHeader++ })
		writeJSON(w, 401, claims{"error": "invalid_client"})
	})
	s.connect("dev-1", "acme", "first")
	s.now.Advance(2 * time.Minute)
	equal(t, "the account after a refresh", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
	s.tracker.with(func() { equal(t, "attempts in the wrong style", inHeader, 1) })

	// A secret that is wrong in the file is the operator's mistake, and costs no user their connection.
	s.now.Advance(2 * time.Minute)
	for _, code := range []string{"invalid_client", "unauthorized_client"} {
		s.tracker.answer("/token", replying(401, claims{"error": code}))
		s.as("dev-1", "acme").Tool("whoami", `{}`).Want(t, 503, -31503)
	}
	s.tracker.answer("/token", nil)
	equal(t, "the account afterwards", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
}

func TestCallsAtOnceCauseOneRefreshAndKeepTheirSession(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	s.connect("dev-1", "acme", "first")
	s.accountOf(s.as("dev-1", "acme"), "whoami")
	s.tracker.takeGrants()
	// A refresh goes where the token came from, whatever the metadata says by now.
	s.tracker.answer(providerMetadata, replying(500, nil))
	s.now.Advance(2 * time.Minute)
	c := s.as("dev-1", "acme")
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			body, err := post(t.Context(), c, strings.Replace(echoCall, "echo", "whoami", 1))
			holds(t, fmt.Sprint(body, err), `"account":"first"`)
		})
	}
	calls.Wait()
	grants := s.tracker.takeGrants()
	equal(t, "refreshes", len(grants), 1)
	equal(t, "the resource", grants[0].Get("resource"), s.tracker.URL+"/mcp")
	for _, r := range s.tracker.take() {
		equal(t, "what the server got", r.Message.Text("method")+" "+r.Header.Get("Authorization"), "tools/call Bearer secret-access-2")
	}
}

func TestA401IsAnsweredByOneRefreshAndThenByTheLink(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"held": "", "passed": ", sessions: pass"} {
		t.Run(name, func(t *testing.T) {
			s := startTrackerSite(t, byOAuth+settings)
			s.connect("dev-1", "acme", "first")
			c := s.as("dev-1", "acme")
			for range 2 { // before there is a session, and within one
				s.tracker.forget("secret-access")
				equal(t, "the account", s.accountOf(c, "whoami"), "first")
			}
			s.tracker.takeGrants()

			s.tracker.answer("/mcp", replying(401, nil))
			holds(t, toolError(t, c.Tool("whoami", `{}`)), connectPage)
			equal(t, "refreshes", len(s.tracker.takeGrants()), 1)

			s.tracker.answer("/mcp", nil)
			s.now.Advance(10 * time.Second)
			s.tracker.forget("secret-")
			holds(t, toolError(t, c.Tool("whoami", `{}`)), connectPage)
			s.tracker.take()
			s.wantLink(c, "whoami", "acme")
			equal(t, "refreshes of an ended grant", len(s.tracker.takeGrants()), 1)
		})
	}
}

func TestAnOutageOfTheTokenEndpointEndsNoCredential(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	s.connect("dev-1", "acme", "first")
	s.tracker.answer("/token", replying(500, nil))
	s.now.Advance(100 * time.Second)
	equal(t, "the account while the old token lasts", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
	s.now.Advance(20 * time.Second)
	for _, outage := range []http.HandlerFunc{
		replying(500, claims{"error": "invalid_grant"}), replying(429, claims{"error": "busy"}), replying(400, claims{"error": "temporarily_unavailable"}),
		http.NotFound, replying(200, claims{"access_token": "secret-\nline"}), replying(200, claims{"refresh_token": "secret-alone"}),
	} {
		s.tracker.answer("/token", outage)
		answer := s.as("dev-1", "acme").Tool("whoami", `{}`).Want(t, 503, -31503)
		equal(t, "the reason", s.g.Audit(answer.RequestID()).Reason, "credential_unavailable")
		equal(t, "requests with a credential", len(s.tracker.take()), 0)
	}
	holds(t, toolError(t, s.as("dev-1", "acme").At("/mcp").Tool("tracker_whoami", `{}`)), "try again")
	s.tracker.answer("/token", nil)
	equal(t, "the account afterwards", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
}

func TestARefreshThatADisconnectOvertakesStoresNothing(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	b := s.connect("dev-1", "acme", "first")
	s.tracker.answer("/token", func(w http.ResponseWriter, r *http.Request) {
		b.Post(connectPage+"/remove", "tenant=acme")
		s.tracker.serve(w, r)
	})
	s.now.Advance(2 * time.Minute)
	for range 2 {
		s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
	}
	s.tracker.with(func() { holds(t, fmt.Sprint(s.tracker.revoked), "secret-refresh-2") })
}

func TestConnectingAgainRevokesTheTokensOfTheOldClient(t *testing.T) {
	s := startTrackerSite(t, byOAuth)
	s.connect("dev-1", "acme", "first")
	s.tracker.answer("/register", replying(201, claims{"client_id": "another"}))
	s.connect("dev-1", "acme", "second")
	s.tracker.with(func() { equal(t, "revoked", fmt.Sprint(s.tracker.revoked), "[secret-refresh-1 secret-access-1]") })
}

func TestWithATokenURLNoOtherOriginIsSentTheTokensToRevoke(t *testing.T) {
	other := gt.StartUpstream(t)
	s := startTrackerSite(t, `credential: {oauth: {client_id: ours, token_url: "TRACKER/token", trusted_origins: "`+other.URL+`"}}`)
	endpoints := s.tracker.endpoints()
	endpoints["revocation_endpoint"] = other.URL
	s.tracker.answer(providerMetadata, replying(200, endpoints))
	s.connect("dev-1", "acme", "first").Post(connectPage+"/remove", "tenant=acme").Want(t, http.StatusSeeOther)
	other.None(t)
}

func TestAnExchangeFindsWhereTheSecretGoesAndReportsTheRealRefusal(t *testing.T) {
	s := startTrackerSite(t, fmt.Sprintf(byExchange, ""))
	only := func(inForm bool, then http.HandlerFunc) {
		s.tracker.answer("/token", func(w http.ResponseWriter, r *http.Request) {
			if (r.PostFormValue("client_secret") != "") == inForm {
				then(w, r)
			} else {
				writeJSON(w, 401, claims{"error": "invalid_client"})
			}
		})
	}
	only(false, replying(400, claims{"error": "invalid_request"}))
	holds(t, s.g.Audit(s.as("dev-1", "acme").Tool("whoami", `{}`).Want(t, 200, 0).RequestID()).Cause, "invalid_request")
	only(true, s.tracker.serve)
	equal(t, "the account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "machine")
}

const byExchange = `credential: {exchange: {issuer: "${SSO}", token_url: "TRACKER/token", client_id: ours, client_secret: secret-of-ours, audience: tracker%s}}`

func TestACallersOwnTokenIsExchangedOnceAndNeverSentOn(t *testing.T) {
	s := startTrackerSite(t, fmt.Sprintf(byExchange, ""))
	sentFor := func(c gt.Client) string {
		c.Tool("whoami", `{}`).OK(t)
		messages := s.tracker.take()
		return messages[len(messages)-1].Header.Get("Authorization")
	}
	token := s.sso.Token(claims{"sub": "dev-1", "tenant": "acme"})
	first := s.g.Bearer(t, token).At("/tracker")
	equal(t, "the first caller's", sentFor(first)+", "+sentFor(first), "Bearer secret-access-1, Bearer secret-access-1")
	grant := s.tracker.takeGrants()[0]
	equal(t, "the grant", fmt.Sprint(grant["grant_type"], grant["audience"], grant.Get("subject_token") == token), "[urn:ietf:params:oauth:grant-type:token-exchange] [tracker] true")
	equal(t, "another caller's", sentFor(s.as("dev-3", "acme")), "Bearer secret-access-2")
	equal(t, "the first caller's with another token", sentFor(s.g.Bearer(t, s.sso.Token(claims{"sub": "dev-1", "tenant": "acme", "jti": "2"})).At("/tracker")), "Bearer secret-access-3")
	s.now.Advance(2 * time.Minute)
	equal(t, "after it has expired", sentFor(first), "Bearer secret-access-4")

	// The gateway's own cookie and tokens mean nothing to the provider, which gets the sign-in's access token.
	s.tracker.takeGrants()
	sentFor(s.byCookie(s.SignIn("dev-1")).At("/tracker"))
	sentFor(s.byToken(s.Client("Codex").Tokens("dev-1", "resource", s.URL+"/tracker")).At("/tracker"))
	grants := s.tracker.takeGrants()
	equal(t, "exchanges", len(grants), 2)
	for _, grant := range grants {
		equal(t, "the start of the subject token", grant.Get("subject_token")[:3], "eyJ")
	}
}

func TestATokenOfAnotherIssuerGoesNowhere(t *testing.T) {
	settings := fmt.Sprintf(byExchange, "")
	s := startTrackerSite(t, settings)
	partner := gt.StartProvider(t, s.now)
	serveInstead(t, s.g, changed(t, s.tracker.file(settings), "  issuers:\n", "  issuers:\n    - {url: \""+partner.URL()+"\", audience: mcp-gateway, tenants: acme}\n",
		`{url: "${SSO}", audience: mcp-gateway}`, `{url: "${SSO}", audience: mcp-gateway, tenants: acme}`))
	answer := s.g.Bearer(t, partner.Token(claims{"sub": "dev-1", "tenant": "acme"})).At("/tracker").Tool("whoami", `{}`)
	holds(t, toolError(t, answer), "cannot get")
	equal(t, "the reason", s.g.Audit(answer.RequestID()).Reason, "no_credential")
	equal(t, "requests", len(s.tracker.takeGrants())+len(s.tracker.take()), 0)
}

func TestAnExchangeOnBehalfOfTakesEntrasForm(t *testing.T) {
	s := startTrackerSite(t, fmt.Sprintf(byExchange, ", on_behalf_of: true, scopes: api://tracker/.default"))
	s.accountOf(s.as("dev-1", "acme"), "whoami")
	grant := s.tracker.takeGrants()[0]
	equal(t, "the grant", fmt.Sprint(grant["grant_type"], grant["requested_token_use"], grant["scope"], grant.Has("assertion"), grant.Has("subject_token")),
		"[urn:ietf:params:oauth:grant-type:jwt-bearer] [on_behalf_of] [api://tracker/.default] true false")

	s.tracker.answer("/token", replying(400, claims{"error": "invalid_grant"}))
	holds(t, toolError(t, s.as("dev-3", "acme").Tool("whoami", `{}`)), "cannot get")
	equal(t, "requests with a credential", len(s.tracker.take()), 0)
}

func TestTheGatewaysOwnTokenServesAllCallersAndIsReplacedAfterA401(t *testing.T) {
	s := startTrackerSite(t, `credential: {client_credentials: {token_url: "TRACKER/token", client_id: ours, client_secret: secret-of-ours}}`)
	s.accountOf(s.as("dev-1", "acme"), "whoami")
	s.accountOf(s.as("dev-2", "globex"), "whoami")
	equal(t, "grants", fmt.Sprint(s.tracker.takeGrants()), "[map[grant_type:[client_credentials]]]")
	s.tracker.forget("secret-")
	equal(t, "the account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "machine")
	s.tracker.answer("/mcp", replying(401, nil))
	s.as("dev-1", "acme").Tool("whoami", `{}`).Want(t, 502, -31502)
}
