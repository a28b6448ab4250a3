//go:build interop && linux

package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"
)

// The company's provider speaks only for the tenant ops, which no route admits.
const twoProvidersConfig = `
version: 1
listen: %s
public_url: %s
auth:
  issuers:
    - {name: company, url: %q, tenants: ops}
    - {name: partner, url: %q, tenants: [acme, globex]}
  login:
    broker: true
    client_documents: false
    providers:
      - {label: Company, issuer: company, client_id: gateway, client_secret: gateway-secret}
      - {label: Partner <b>, issuer: partner, client_id: gateway, client_secret: gateway-secret, authorize_params: {prompt: consent}}
tenants:
  ops: {members: {issuers: company, subjects: contractor}}
  acme: {}
  globex: {}
upstreams:
  notes: {url: %q}
routes:
  - path: /notes/mcp
    upstream: notes
    tenants: [acme, globex]
    allow: {tools: read}
    confine: {tools: read, arguments: {tenant: {pin: "{tenant}"}}}
  - {path: /drafts/mcp, upstream: notes, tenants: acme, allow: {tools: read}}
`

// A twoProviderSite is the built gateway with two instances of oidc-provider, and a registered client.
type twoProviderSite struct {
	url, route       string
	company, partner string // the issuers
	notes            recipeSite
	agent            userAgent
	client           oauth2.Config
	verifier         string
	// answers gets the query of each request to the client's redirect URI.
	answers chan url.Values
}

func startTwoProviderSite(t *testing.T) *twoProviderSite {
	t.Helper()
	address := freeAddress(t)
	s := &twoProviderSite{
		url:   "http://" + strings.Replace(address, "127.0.0.1", "localhost", 1),
		agent: userAgent{t, http.DefaultClient}, verifier: oauth2.GenerateVerifier(), answers: make(chan url.Values, 1),
	}
	s.route = s.url + "/notes/mcp"
	company := start(t, "the company's provider", node(t, nodeFile(t, "login-provider.js"), s.url+"/auth/callback"))
	partner := start(t, "the partner's provider", node(t, nodeFile(t, "login-provider.js"), s.url+"/auth/callback/partner"))
	s.company, s.partner = "http://"+company.awaitAddress(t), "http://"+partner.awaitAddress(t)
	notes := httptest.NewServer(s.notes.notesServer())
	t.Cleanup(notes.Close)
	startGateway(t, fmt.Sprintf(twoProvidersConfig, address, s.url, s.company, s.partner, notes.URL))

	mux := http.NewServeMux()
	mux.HandleFunc("/callback", func(w http.ResponseWriter, r *http.Request) {
		s.answers <- r.URL.Query()
		fmt.Fprint(w, "back at the client")
	})
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	var registration struct {
		ID string `json:"client_id"`
	}
	redirect := listener.URL + "/callback"
	s.agent.api(http.MethodPost, s.url+"/auth/register", map[string]any{"client_name": "Editor", "redirect_uris": []string{redirect}}, &registration)
	s.client = oauth2.Config{ClientID: registration.ID, RedirectURL: redirect, Endpoint: oauth2.Endpoint{
		AuthURL: s.url + "/auth/authorize", TokenURL: s.url + "/auth/token", AuthStyle: oauth2.AuthStyleInParams,
	}}
	return s
}

// consent opens the client's request, which names no route, and allows it at the provider of issuer.
func (s *twoProviderSite) consent(b browser, issuer string) {
	b.t.Helper()
	b.open(s.client.AuthCodeURL("state", oauth2.S256ChallengeOption(s.verifier)))
	b.shows("Company", "Partner <b>")
	b.looksRight("consent-providers")
	b.tick(fmt.Sprintf("input[value=%q]", issuer))
	b.follow(allowButton)
}

func TestChromiumPicksAProviderAndATenant(t *testing.T) {
	s, b := startTwoProviderSite(t), startBrowser(t)
	s.consent(b, s.partner)
	b.pickUser("two-tenants")
	b.shows("In which tenant should Editor work?", "acme", "globex")
	b.looksRight("choose-tenant")
	b.follow(`button[value="globex"]`)
	b.shows("back at the client")
	token, err := s.client.Exchange(t.Context(), (<-s.answers).Get("code"), oauth2.VerifierOption(s.verifier))
	if err != nil {
		t.Fatalf("redeeming the code: %v", err)
	}
	for query, want := range map[string]string{"": "read as globex", "?tenant=acme": "read as acme"} {
		answer := s.agent.send(http.MethodPost, s.route+query, toolCall("read"), "Authorization", "Bearer "+token.AccessToken,
			"Mcp-Protocol-Version", "2025-11-25", "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		if !strings.Contains(answer.body, want) {
			t.Errorf("a call with %q got %d %s, want %q", query, answer.status, answer.body, want)
		}
	}

	b.open(s.url)
	b.follow(`a[href$="/auth/login"]`)
	b.shows("Where do you sign in?", "Company", "Partner <b>")
	b.looksRight("choose-provider")
	b.follow(fmt.Sprintf("button[value=%q]", s.partner))
	b.pickUser("two-tenants")
	b.shows(s.partner, "Editor", "globex · a program on your computer")
}

func TestChromiumIsToldWhyNoRouteAdmitsItsUser(t *testing.T) {
	s, b := startTwoProviderSite(t), startBrowser(t)
	s.consent(b, s.company)
	if status := b.pickUser("contractor"); status != http.StatusForbidden {
		t.Errorf("status = %d, want 403", status)
	}
	b.shows("no route admits you", "tenant_not_admitted", "no token")
	b.looksRight("no-access")
	b.follow("a.primary")
	b.shows("back at the client")
	if answer := <-s.answers; answer.Has("code") || answer.Get("error") != "access_denied" || s.notes.calls.Load() != 0 {
		t.Errorf("the client got %v, and the server %d calls", answer, s.notes.calls.Load())
	}
}
