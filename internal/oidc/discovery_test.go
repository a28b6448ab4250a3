package oidc

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// serveIssuer starts an issuer whose discovery document, behind one redirect, has these members too.
func serveIssuer(t *testing.T, members string) Source {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	mux.Handle("/.well-known/openid-configuration", http.RedirectHandler("/document", http.StatusTemporaryRedirect))
	mux.Handle("/document", text(strings.ReplaceAll(`{"issuer":"BASE",`+members+`,"jwks_uri":"BASE/keys"}`, "BASE", server.URL)))
	mux.Handle("/keys", text(goodSet))
	return Source{Issuer: server.URL}
}

func TestAFlawThatStopsSignInDoesNotStopKeys(t *testing.T) {
	const endpoints = `"authorization_endpoint":"BASE/authorize","token_endpoint":"BASE/token"`
	for hint, members := range map[string]string{
		"":                        endpoints,
		"does not name both":      `"token_endpoint":"BASE/token"`,
		"scopes_supported":        endpoints + `,"scopes_supported":"openid"`,
		"iss_parameter_supported": endpoints + `,"authorization_response_iss_parameter_supported":"true"`,
	} {
		source := serveIssuer(t, members)
		wantError(t, must(source.Discover(t.Context())).CheckLogin(), hint)
		wantError(t, find(t, source), "")
	}
}

func TestCredentialsFollowNoRedirectAndStayOnHTTPS(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the plain server was called") }))
	defer plain.Close()
	server, caFile := newTLSServer(t, http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	client := must(Source{Issuer: server.URL, CAFile: caFile}.EndpointClient())

	_, err := client.PostForm(plain.URL, nil)
	wantError(t, err, "plain http")
	response := must(client.PostForm(server.URL, nil))
	defer response.Body.Close()
	if response.StatusCode != http.StatusTemporaryRedirect {
		t.Errorf("got status %d, want the redirect itself", response.StatusCode)
	}
}
