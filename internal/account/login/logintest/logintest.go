// Package logintest plays a browser and an OAuth client against a gateway, step
// by step, so that a test can look at or alter each answer.
//
// A [Site] names the gateway and its provider, and makes a [Browser] or a
// [Client]. Each request returns a [Page].
package logintest

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"mcp-gateway/internal/cli/demo/provider"
)

// The gateway's public_url, and its client at the provider.
const (
	PublicURL    = "https://mcp.corp.example"
	ClientID     = "gateway-login"
	ClientSecret = "secret of the gateway's client" //nolint:gosec // for tests
)

// ProviderOptions has dev-1 in acme, dev-2 in globex, and the gateway's client.
func ProviderOptions() provider.Options {
	return provider.Options{
		Client: provider.Client{ID: ClientID, Secret: ClientSecret, RedirectURIs: []string{PublicURL + "/auth/callback"}},
		Users: []provider.User{
			{Subject: "dev-1", Claims: provider.Claims{"tenant": "acme", "email": "dev-1@acme.example"}},
			{Subject: "dev-2", Claims: provider.Claims{"tenant": "globex"}},
		},
	}
}

// A Site is a gateway and its provider. Nothing else is ever requested.
type Site struct {
	T testing.TB
	// URL is the public URL, and Address the URL where it listens.
	URL, Address, Issuer string
}

// A Page is a whole answer.
type Page struct {
	Status int
	Header http.Header
	Body   string
}

// Location is where a redirect leads.
func (p Page) Location() string { return p.Header.Get("Location") }

// Param is a query parameter of Location.
func (p Page) Param(name string) string {
	_, query, _ := strings.Cut(p.Location(), "?")
	values, _ := url.ParseQuery(query)
	return values.Get(name)
}

// Field is a string of a JSON body.
func (p Page) Field(name string) (value string) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(p.Body), &fields) // what is not there is empty
	_ = json.Unmarshal(fields[name], &value)
	return value
}

// Input is the value of the first form control with this name.
func (p Page) Input(name string) string {
	if match := regexp.MustCompile(`name="` + name + `"[^>]* value="([^"]*)"`).FindStringSubmatch(p.Body); match != nil {
		return html.UnescapeString(match[1])
	}
	return ""
}

// Want stops the test unless the page has this status and holds each part.
func (p Page) Want(t testing.TB, status int, parts ...string) Page {
	t.Helper()
	fine := p.Status == status
	for _, part := range parts {
		fine = fine && strings.Contains(p.Body, part)
	}
	if !fine {
		t.Fatalf("got %d %s %s, want %d %q", p.Status, p.Location(), p.Body[strings.Index(p.Body, "<main>")+1:], status, parts)
	}
	return p
}

var transport = &http.Transport{DisableKeepAlives: true}

// Do sends a request to a path or URL, with headers as pairs. It follows no redirect.
func (s *Site) Do(verb, address, body string, headers ...string) Page {
	s.T.Helper()
	if path := strings.TrimPrefix(address, s.URL); strings.HasPrefix(path, "/") {
		address = s.Address + path
	} else if !strings.HasPrefix(address, s.Issuer+"/") {
		s.T.Fatalf("%q is neither the gateway nor its provider", address)
	}
	request, err := http.NewRequestWithContext(s.T.Context(), verb, address, strings.NewReader(body))
	s.check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i+1 < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := transport.RoundTrip(request)
	s.check(err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	s.check(err)
	return Page{response.StatusCode, response.Header, string(text)}
}

func (s *Site) check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Form is values from pairs. A later pair replaces an earlier one, and an empty value removes it.
func Form(pairs ...string) string {
	values := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			values.Del(pairs[i])
		}
	}
	return values.Encode()
}

// A Browser keeps the gateway's cookies, whatever their age.
type Browser struct {
	site    *Site
	Cookies []*http.Cookie
}

// Browser returns a browser with no cookies.
func (s *Site) Browser() *Browser { return &Browser{site: s} }

// Cookie is the header that the browser sends.
func (b *Browser) Cookie() string {
	var pairs []string
	for _, c := range b.Cookies {
		pairs = append(pairs, c.Name+"="+c.Value)
	}
	return strings.Join(pairs, "; ")
}

// Get opens a page of the gateway.
func (b *Browser) Get(address string) Page {
	b.site.T.Helper()
	return b.keep(b.site.Do(http.MethodGet, address, "", "Cookie", b.Cookie()))
}

// Post sends a form from one of the gateway's pages, unless headers say otherwise.
func (b *Browser) Post(path, form string, headers ...string) Page {
	b.site.T.Helper()
	return b.keep(b.site.Do(http.MethodPost, path, form, append([]string{"Cookie", b.Cookie(), "Origin", b.site.URL}, headers...)...))
}

func (b *Browser) keep(p Page) Page {
	b.site.T.Helper()
	for _, line := range p.Header["Set-Cookie"] {
		cookie, err := http.ParseSetCookie(line)
		b.site.check(err)
		if len(line) > 4096 {
			b.site.T.Errorf("the cookie %s has %d bytes", cookie.Name, len(line))
		}
		var kept []*http.Cookie
		for _, old := range append(b.Cookies, cookie) {
			if old.Name != cookie.Name || (old == cookie && cookie.MaxAge >= 0) {
				kept = append(kept, old)
			}
		}
		b.Cookies = kept
	}
	return p
}

// AtProvider follows a redirect to the provider as subject, and returns the way back.
func (b *Browser) AtProvider(redirect Page, subject string) string {
	b.site.T.Helper()
	address := redirect.Want(b.site.T, http.StatusSeeOther).Location() + "&login_hint=" + url.QueryEscape(subject)
	return b.site.Do(http.MethodGet, address, "").Want(b.site.T, http.StatusSeeOther).Location()
}

// SignIn returns a new browser in which subject has signed in.
func (s *Site) SignIn(subject string) *Browser {
	s.T.Helper()
	b := s.Browser()
	b.Get(b.AtProvider(b.Get("/auth/login"), subject)).Want(s.T, http.StatusSeeOther)
	return b
}

// Allow presses the button of a consent page.
func (b *Browser) Allow(consent Page) Page {
	b.site.T.Helper()
	return b.Post("/auth/consent", Form("request", consent.Want(b.site.T, http.StatusOK).Input("request"), "decision", "allow"))
}

// Authorize takes a client's request through consent and sign-in, and returns the last answer.
func (b *Browser) Authorize(address, subject string) Page {
	b.site.T.Helper()
	return b.Get(b.AtProvider(b.Allow(b.Get(address)), subject))
}

// Verifier is every Client's PKCE verifier.
const Verifier = "0123456789-0123456789-0123456789-0123456789"

// A Client is an MCP client of the route /mcp. Its methods take pairs that alter the usual parameters.
type Client struct {
	Site         *Site
	ID, Redirect string
}

// Register sends client metadata.
func (s *Site) Register(metadata string) Page {
	s.T.Helper()
	return s.Do(http.MethodPost, "/auth/register", metadata, "Content-Type", "application/json")
}

// Client registers a client that listens on loopback.
func (s *Site) Client(name string) Client {
	s.T.Helper()
	const redirect = "http://127.0.0.1:33418/callback"
	registered := s.Register(`{"client_name":"`+name+`","redirect_uris":["`+redirect+`"]}`).Want(s.T, http.StatusCreated)
	return Client{s, registered.Field("client_id"), redirect}
}

// Request is the address to which the client sends the browser.
func (c Client) Request(pairs ...string) string {
	return "/auth/authorize?" + Form(append([]string{
		"client_id", c.ID, "redirect_uri", c.Redirect, "response_type", "code", "state", "the state", "resource", c.Site.URL + "/mcp",
		"code_challenge", oauth2.S256ChallengeFromVerifier(Verifier), "code_challenge_method", "S256",
	}, pairs...)...)
}

// Code is what the client gets once subject has agreed.
func (c Client) Code(subject string, pairs ...string) string {
	c.Site.T.Helper()
	return c.Site.Browser().Authorize(c.Request(pairs...), subject).Want(c.Site.T, http.StatusSeeOther).Param("code")
}

// Post sends a form with the client's id.
func (c Client) Post(path string, pairs ...string) Page {
	c.Site.T.Helper()
	return c.Site.Do(http.MethodPost, path, Form(append([]string{"client_id", c.ID}, pairs...)...))
}

// Redeem trades a code.
func (c Client) Redeem(code string, pairs ...string) Page {
	c.Site.T.Helper()
	usual := []string{"grant_type", "authorization_code", "code", code, "code_verifier", Verifier, "redirect_uri", c.Redirect}
	return c.Post("/auth/token", append(usual, pairs...)...)
}

// Tokens goes from nothing to the token endpoint's answer.
func (c Client) Tokens(subject string, pairs ...string) Page {
	c.Site.T.Helper()
	return c.Redeem(c.Code(subject, pairs...)).Want(c.Site.T, http.StatusOK)
}

// Refresh trades the refresh token of an earlier answer.
func (c Client) Refresh(tokens Page, pairs ...string) Page {
	c.Site.T.Helper()
	return c.Post("/auth/token", append([]string{"grant_type", "refresh_token", "refresh_token", tokens.Field("refresh_token")}, pairs...)...)
}
