//go:build interop && linux

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"golang.org/x/oauth2"
)

// clientCallback is the redirect URI of a [brokerClient]. Nothing listens there.
const clientCallback = "http://127.0.0.1:9000/callback"

// A userAgent keeps cookies, follows redirects and submits forms. It stands in
// for a browser where a test needs many sign-ins.
type userAgent struct {
	t      *testing.T
	client *http.Client
}

func newUserAgent(t *testing.T, h host) userAgent {
	t.Helper()
	client := h.loopbackClient(t)
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), clientCallback) || len(via) > 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return userAgent{t, client}
}

// A webPage is the response in which a request and its redirects ended.
type webPage struct {
	url    *url.URL
	status int
	header http.Header
	body   string
}

// send makes a request. headers are pairs of a name and a value.
func (a userAgent) send(method, target, body string, headers ...string) webPage {
	a.t.Helper()
	// Cleanups send requests too, when the test's context has ended.
	request, err := http.NewRequestWithContext(context.WithoutCancel(a.t.Context()), method, target, strings.NewReader(body))
	if err != nil {
		a.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := a.client.Do(request)
	if err != nil {
		a.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		a.t.Fatal(err)
	}
	return webPage{response.Request.URL, response.StatusCode, response.Header, string(text)}
}

func (a userAgent) get(target string) webPage {
	a.t.Helper()
	return a.send(http.MethodGet, target, "")
}

// api sends in as JSON, requires success, and decodes the answer into out. Either may be nil.
func (a userAgent) api(method, target string, in, out any, headers ...string) webPage {
	a.t.Helper()
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			a.t.Fatal(err)
		}
		headers = append(headers, "Content-Type", "application/json")
	}
	page := a.send(method, target, body.String(), headers...)
	if page.status >= http.StatusMultipleChoices {
		a.t.Fatalf("%s %s: %d %s", method, target, page.status, page.body)
	}
	if out != nil {
		if err := json.Unmarshal([]byte(page.body), out); err != nil {
			a.t.Fatalf("%s %s: %v in %s", method, target, err, page.body)
		}
	}
	return page
}

// form returns the page's first form that has a field or button of that name:
// its action, and the values that it would send. It returns nil values if there is none.
func (p webPage) form(field string) (action string, values url.Values) {
	document, _ := html.Parse(strings.NewReader(p.body)) // only reading can fail
	attribute := func(n *html.Node, name string) string {
		for _, a := range n.Attr {
			if a.Key == name {
				return a.Val
			}
		}
		return ""
	}
	for form := range document.Descendants() {
		if form.Type != html.ElementNode || form.Data != "form" {
			continue
		}
		values := url.Values{}
		for n := range form.Descendants() {
			if name := attribute(n, "name"); name != "" && (n.Data == "input" || name == field) {
				values.Set(name, attribute(n, "value"))
			}
		}
		if values.Has(field) {
			return attribute(form, "action"), values
		}
	}
	return "", nil
}

func (p webPage) asksFor(field string) bool {
	_, values := p.form(field)
	return values != nil
}

// submit posts the page's form that has field, with those of answers that the form asks for.
func (a userAgent) submit(page webPage, field string, answers map[string]string) webPage {
	a.t.Helper()
	action, values := page.form(field)
	target, err := page.url.Parse(action)
	if values == nil || err != nil {
		a.t.Fatalf("%s (%d) has no usable form with %q:\n%s", page.url, page.status, field, page.body)
	}
	for name, answer := range answers {
		if values.Has(name) {
			values.Set(name, answer)
		}
	}
	return a.send(http.MethodPost, target.String(), values.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

// A brokerClient is an MCP client that has signed in through a site's broker.
type brokerClient struct {
	agent  userAgent // not the user's, so it has no cookie
	site   *recipeSite
	config oauth2.Config
	token  *oauth2.Token
}

// authorize registers a client and has user consent to it. atProvider is given
// the provider's first page, and takes the user's steps there.
func (s *recipeSite) authorize(user userAgent, atProvider func(webPage) webPage) *brokerClient {
	user.t.Helper()
	return s.authorizeFor(recipeRoute, user, atProvider)
}

// authorizeFor is [recipeSite.authorize] for the route at another URL.
func (s *recipeSite) authorizeFor(route string, user userAgent, atProvider func(webPage) webPage) *brokerClient {
	t := user.t
	t.Helper()
	verifier := oauth2.GenerateVerifier()
	c, last := s.beginAuthorizing(route, user, atProvider, verifier)
	callback, err := url.Parse(last.header.Get("Location"))
	if err != nil || !callback.Query().Has("code") {
		t.Fatalf("the sign-in ended without a code, at %s (%d %s):\n%s", last.url, last.status, last.header.Get("Location"), last.body)
	}
	if c.token, err = c.config.Exchange(c.context(), callback.Query().Get("code"), oauth2.VerifierOption(verifier)); err != nil {
		t.Fatalf("redeeming the code: %v", err)
	}
	return c
}

// beginAuthorizing registers a client and takes the user's steps. It returns the page or redirect in which they end.
func (s *recipeSite) beginAuthorizing(route string, user userAgent, atProvider func(webPage) webPage, verifier string) (*brokerClient, webPage) {
	user.t.Helper()
	c := &brokerClient{agent: newUserAgent(user.t, s.host), site: s}
	var registration struct {
		ID string `json:"client_id"`
	}
	c.agent.api(http.MethodPost, recipeURL+"/auth/register", map[string]any{"client_name": "test", "redirect_uris": []string{clientCallback}}, &registration)
	c.config = oauth2.Config{ClientID: registration.ID, RedirectURL: clientCallback, Endpoint: oauth2.Endpoint{
		AuthURL: recipeURL + "/auth/authorize", TokenURL: recipeURL + "/auth/token", AuthStyle: oauth2.AuthStyleInParams,
	}}
	consent := user.get(c.config.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", route)))
	return c, atProvider(user.submit(consent, "decision", map[string]string{"decision": "allow"}))
}

func (c *brokerClient) context() context.Context {
	return context.WithValue(c.agent.t.Context(), oauth2.HTTPClient, c.agent.client)
}

func (c *brokerClient) refresh() error {
	token, err := c.config.TokenSource(c.context(), &oauth2.Token{RefreshToken: c.token.RefreshToken}).Token()
	if err == nil {
		c.token = token
	}
	return err
}

// refreshes requires a refresh to succeed.
func (c *brokerClient) refreshes() {
	c.agent.t.Helper()
	if err := c.refresh(); err != nil {
		c.agent.t.Fatalf("refreshing: %v", err)
	}
}

// refreshFails requires a refresh to fail with an HTTP status, and returns the OAuth error code.
func (c *brokerClient) refreshFails(status int) string {
	c.agent.t.Helper()
	err := c.refresh()
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok || answer.Response.StatusCode != status {
		c.agent.t.Fatalf("refreshing gave the error %v, want status %d", err, status)
	}
	return answer.ErrorCode
}

// endsAtRefresh requires that the next refresh is refused, and that the access token ends with it.
func (c *brokerClient) endsAtRefresh() {
	c.agent.t.Helper()
	if code := c.refreshFails(http.StatusBadRequest); code != "invalid_grant" {
		c.agent.t.Errorf("refreshing gave %q, want invalid_grant", code)
	}
	c.cannot("read", "", http.StatusUnauthorized)
}

// call calls a tool. It names the tenant unless that is empty.
func (c *brokerClient) call(tool, tenant string) webPage {
	c.agent.t.Helper()
	headers := []string{
		"Authorization", "Bearer " + c.token.AccessToken, "Mcp-Protocol-Version", "2025-11-25",
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
	}
	if tenant != "" {
		headers = append(headers, "X-Tenant", tenant)
	}
	return c.agent.send(http.MethodPost, recipeRoute, toolCall(tool), headers...)
}

// can requires that a call reaches the server, pinned to tenant.
func (c *brokerClient) can(tool, tenant string) {
	c.agent.t.Helper()
	if answer := c.call(tool, tenant); !strings.Contains(answer.body, `"`+tool+" as "+tenant+`"`) {
		c.agent.t.Errorf("%s in %s: %d %s", tool, tenant, answer.status, answer.body)
	}
}

// cannot requires that a call gets an error with that status, and does not reach the server.
func (c *brokerClient) cannot(tool, tenant string, status int) {
	c.agent.t.Helper()
	before := c.site.calls.Load()
	if answer := c.call(tool, tenant); answer.status != status || !strings.Contains(answer.body, `"error"`) {
		c.agent.t.Errorf("%s in %q: %d %s, want an error with status %d", tool, tenant, answer.status, answer.body, status)
	}
	if c.site.calls.Load() != before {
		c.agent.t.Errorf("%s in %q reached the server", tool, tenant)
	}
}
