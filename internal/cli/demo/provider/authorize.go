package provider

import (
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const codeLifetime = time.Minute

// grant is what a user agreed to; a refresh token stands for one.
type grant struct {
	subject string
	scope   string
}

// authorization is what a code stands for.
type authorization struct {
	grant
	redirectURI string
	challenge   string
	nonce       string
}

// serveAuthorize signs in the user that login_hint names, or else shows a page
// whose links repeat the request with a hint.
func (p *Provider) serveAuthorize(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	p.mu.Lock()
	client, users := p.client, slices.Clone(p.users)
	known := p.userIndex(query.Get("login_hint")) >= 0
	p.mu.Unlock()

	redirectURI := query.Get("redirect_uri")
	target, err := url.Parse(redirectURI)
	if err != nil || query.Get("client_id") != client.ID || !slices.Contains(client.RedirectURIs, redirectURI) {
		http.Error(w, "the client or its redirect_uri is not registered", http.StatusBadRequest)
		return
	}

	answer := target.Query()
	refuse := func(code, description string) {
		answer.Set("error", code)
		answer.Set("error_description", description)
	}
	switch {
	case query.Get("response_type") != "code":
		refuse("unsupported_response_type", "response_type must be code")
	case query.Get("code_challenge") == "" || query.Get("code_challenge_method") != "S256":
		refuse("invalid_request", "PKCE with S256 is required")
	case !slices.Contains(strings.Fields(query.Get("scope")), "openid"):
		refuse("invalid_scope", "the scope openid is required")
	case query.Get("login_hint") == "":
		showUsers(w, query, users)
		return
	case !known:
		refuse("access_denied", "there is no such user")
	default:
		answer.Set("code", p.newCode(query))
	}
	if query.Has("state") {
		answer.Set("state", query.Get("state"))
	}
	answer.Set("iss", p.issuer)
	target.RawQuery = answer.Encode()
	http.Redirect(w, r, target.String(), http.StatusSeeOther)
}

func (p *Provider) newCode(query url.Values) string {
	expires := p.now().Add(codeLifetime)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.codes.add(authorization{
		grant:       grant{subject: query.Get("login_hint"), scope: query.Get("scope")},
		redirectURI: query.Get("redirect_uri"),
		challenge:   query.Get("code_challenge"),
		nonce:       query.Get("nonce"),
	}, expires)
}

var usersPage = template.Must(template.New("users").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in</title>
<style>
:root { color-scheme: light dark }
body { font: 1rem/1.5 system-ui, sans-serif; max-width: 28rem; margin: 4rem auto; padding: 0 1rem }
a { display: block; margin: .5rem 0; padding: .75rem 1rem; border: 1px solid GrayText; border-radius: .5rem; color: inherit; text-decoration: none }
a:hover, a:focus { border-color: LinkText }
small { display: block }
</style>
<h1>Sign in</h1>
<p>This sample provider stands in for your company's. Pick a user.</p>
{{range .}}<a href="{{.Link}}" data-subject="{{.Subject}}"><b>{{.Subject}}</b> <small>{{.Label}}</small></a>
{{end}}</html>
`))

func showUsers(w http.ResponseWriter, query url.Values, users []User) {
	type choice struct {
		User
		Link string
	}
	choices := make([]choice, len(users))
	for i, user := range users {
		hinted := maps.Clone(query)
		hinted.Set("login_hint", user.Subject)
		choices[i] = choice{user, "?" + hinted.Encode()}
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	_ = usersPage.Execute(w, choices) // fails only when the client has gone
}
