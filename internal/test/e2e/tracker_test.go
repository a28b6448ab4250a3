package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"mcp-gateway/internal/account/login/logintest"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// A tracker is an MCP server that acts as a person, and is its own OAuth server.
// It takes the tokens that it has issued, and any key that starts with "key-".
type tracker struct {
	*httptest.Server

	mu sync.Mutex // guards the rest
	// accounts maps each code, access token and refresh token that is still good to its account.
	accounts map[string]string
	issued   int
	verifier string // the challenge of the last code
	// grants holds the forms that the token endpoint got, and revoked the tokens that were revoked.
	grants  []url.Values
	revoked []string
	// messages holds each request that reached the MCP endpoint with a credential.
	messages []gt.Request
	// instead answers a path in place of the tracker.
	instead map[string]http.HandlerFunc
}

func startTracker(t *testing.T) *tracker {
	t.Helper()
	k := &tracker{accounts: map[string]string{}, instead: map[string]http.HandlerFunc{}}
	k.Server = httptest.NewServer(k)
	t.Cleanup(k.Close)
	return k
}

func writeJSON(w http.ResponseWriter, status int, value claims) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

func replying(status int, value claims) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, status, value) }
}

const (
	resourceMetadata = "/.well-known/oauth-protected-resource/mcp"
	providerMetadata = "/.well-known/oauth-authorization-server"
)

func (k *tracker) endpoints() claims {
	return claims{
		"issuer": k.URL, "authorization_endpoint": k.URL + "/authorize", "token_endpoint": k.URL + "/token", "registration_endpoint": k.URL + "/register",
		"revocation_endpoint": k.URL + "/revoke", "code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
	}
}

func (k *tracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	instead := k.instead[r.URL.Path]
	k.mu.Unlock()
	if instead != nil {
		instead(w, r)
		return
	}
	k.serve(w, r)
}

func (k *tracker) serve(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch r.URL.Path {
	case resourceMetadata:
		writeJSON(w, 200, claims{"resource": k.URL + "/mcp", "authorization_servers": []string{k.URL}, "scopes_supported": []string{"issues"}})
	case providerMetadata:
		writeJSON(w, 200, k.endpoints())
	case "/register":
		writeJSON(w, 201, claims{"client_id": "registered"})
	case "/revoke":
		k.revoked = append(k.revoked, r.PostFormValue("token"))
	case "/token":
		k.serveToken(w, r)
	case "/mcp", "/moved":
		k.serveMCP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (k *tracker) serveToken(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	k.grants = append(k.grants, r.PostForm)
	proof := r.PostFormValue("code") + r.PostFormValue("refresh_token")
	account := k.accounts[proof]
	delete(k.accounts, proof)
	if proof == "" {
		account = "machine"
	} else if account == "" || (r.PostForm.Has("code") && oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) != k.verifier) {
		writeJSON(w, 400, claims{"error": "invalid_grant", "error_description": proof})
		return
	}
	k.issued++
	access, refresh := fmt.Sprint("secret-access-", k.issued), fmt.Sprint("secret-refresh-", k.issued)
	k.accounts[access], k.accounts[refresh] = account, account
	writeJSON(w, 200, claims{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 120})
}

func (k *tracker) serveMCP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := gt.Request{Request: r, Message: gt.JSON(body)}
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + r.Header.Get("X-Key")
	if token != "" {
		k.messages = append(k.messages, request)
	}
	account := k.accounts[token]
	if strings.HasPrefix(token, "key-") {
		account = strings.TrimPrefix(token, "key-")
	}
	switch {
	case account == "":
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+k.URL+resourceMetadata+`"`)
		w.WriteHeader(http.StatusUnauthorized)
	case request.Message.Text("method") == "tools/call":
		gt.Result(fmt.Sprintf(`{"content":[],"structuredContent":{"account":%q}}`, account))(w, request)
	default:
		shelf{tools: []string{toolWith("whoami", "Says who you are.")}}.serve(w, request)
	}
}

// with runs use while the tracker answers nobody.
func (k *tracker) with(use func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	use()
}

// answer has handler answer a path. nil gives the path back to the tracker.
func (k *tracker) answer(path string, handler http.HandlerFunc) {
	k.with(func() { k.instead[path] = handler })
}

// take returns the MCP requests with a credential since the last call of take.
func (k *tracker) take() (messages []gt.Request) {
	k.with(func() { messages, k.messages = k.messages, nil })
	return messages
}

func (k *tracker) takeGrants() (grants []url.Values) {
	k.with(func() { grants, k.grants = k.grants, nil })
	return grants
}

// forget makes the tracker refuse the tokens that start with prefix.
func (k *tracker) forget(prefix string) {
	k.with(func() {
		for token := range k.accounts {
			if strings.HasPrefix(token, prefix) {
				delete(k.accounts, token)
			}
		}
	})
}

// consent plays account at the tracker's own pages, and returns the way back to the gateway.
func (k *tracker) consent(t *testing.T, redirect logintest.Page, account string) string {
	t.Helper()
	holds(t, redirect.Want(t, http.StatusSeeOther).Location(), k.URL+"/authorize?")
	code := "secret-code-" + account
	k.with(func() { k.accounts[code], k.verifier = account, redirect.Param("code_challenge") })
	return redirect.Param("redirect_uri") + "?" + logintest.Form("code", code, "state", redirect.Param("state"), "iss", k.URL)
}

// A trackerSite is a company with a tracker at /tracker, which is also a member of /mcp.
type trackerSite struct {
	*company
	tracker *tracker
}

// file is the policy of a trackerSite. settings are those of the upstream, beside its url.
func (k *tracker) file(settings string) string {
	head, _, _ := strings.Cut(signInFile, "upstreams:")
	return head + `upstreams:
  tracker: {url: "` + k.URL + `/mcp", ` + strings.ReplaceAll(settings, "TRACKER", k.URL) + `}
routes:
  - {path: /mcp, mount: {tracker: /tracker}}
  - {path: /tracker, upstream: tracker, tenants: [acme, globex], allow: {tools: whoami, prompts: "*"}}
`
}

func startTrackerSite(t *testing.T, settings string) *trackerSite {
	t.Helper()
	k := startTracker(t)
	s := &trackerSite{startCompany(t, k.file(settings)), k}
	s.setClaims("dev-3", claims{"tenant": "acme"})
	s.setClaims("op-1", claims{"tenant": "acme", "roles": []string{"admin"}})
	s.setClaims("both", claims{"tenant": []string{"acme", "globex"}})
	s.setClaims("outsider", claims{"tenant": "initech"})
	t.Cleanup(func() {
		s.g.Stop()
		lacks(t, s.g.Log()+s.g.AuditText(), "secret-", "key-")
	})
	return s
}

const connectPage = "/auth/connect/tracker"

// as returns a client of /tracker with the provider's own token.
func (s *trackerSite) as(subject, tenant string) gt.Client {
	return s.g.Bearer(s.t, s.sso.Token(claims{"sub": subject, "tenant": tenant})).At("/tracker")
}

func (s *trackerSite) saveKey(b *logintest.Browser, tenant, key string) logintest.Page {
	s.t.Helper()
	return b.Post(connectPage+"/save", logintest.Form("tenant", tenant, "key", key))
}

// connect has subject connect an account of the tracker by OAuth.
func (s *trackerSite) connect(subject, tenant, account string) *logintest.Browser {
	s.t.Helper()
	b := s.SignIn(subject)
	b.Get(s.tracker.consent(s.t, s.saveKey(b, tenant, ""), account)).Want(s.t, http.StatusSeeOther)
	return b
}

// accountOf returns whom the tracker takes a caller for.
func (s *trackerSite) accountOf(c gt.Client, tool string) string {
	s.t.Helper()
	answer := c.Tool(tool, `{}`).OK(s.t)
	if answer.Message.At("result", "isError") == "true" {
		s.t.Fatalf("the call failed: %s", answer.Body)
	}
	s.tracker.take()
	return answer.Message.Text("result", "structuredContent", "account")
}

// wantLink checks that a call gets the link to connect, and that the tracker gets no credential.
func (s *trackerSite) wantLink(c gt.Client, tool, tenant string) {
	s.t.Helper()
	answer := c.Tool(tool, `{}`)
	holds(s.t, toolError(s.t, answer), s.URL+connectPage+"?tenant="+tenant)
	line := s.g.Audit(answer.RequestID())
	equal(s.t, "the audit line", line.Decision+" "+line.Reason, "deny not_connected")
	equal(s.t, "requests with a credential", len(s.tracker.take()), 0)
}
