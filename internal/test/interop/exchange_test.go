//go:build interop && linux

package interop

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	sampleprovider "mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/test/gatewaytest"
)

const exchangePolicy = `version: 1
listen: 127.0.0.1:8000
public_url: ` + recipeURL + `
routes:
  - {path: /notes/mcp, upstream: builds, allow: {tools: read}}
`

// partnerIssuer ends the recipe's issuer, and adds a second one.
const partnerIssuer = `      tenants: default
    - {name: partner, url: %q, audience: mcp-gateway, tenants: default}
`

// startBuilds serves a server that takes only Keycloak's tokens for the audience builds, and answers with their user's name.
func (k *keycloak) startBuilds(t *testing.T, realm string, calls *atomic.Int64) string {
	t.Helper()
	keys := oidc.NewRemoteKeySet(oidc.ClientContext(context.Background(), k.host.loopbackClient(t)), realm+"/protocol/openid-connect/certs")
	verifier := oidc.NewVerifier(realm, keys, &oidc.Config{ClientID: "builds"})
	return k.host.serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		var user struct {
			Name string `json:"preferred_username"`
		}
		token, err := verifier.Verify(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if err != nil || token.Claims(&user) != nil || len(token.Audience) != 1 {
			t.Errorf("the server got a token that is not for it alone: %v", err)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		gatewaytest.Result(`{"content":[{"type":"text","text":"built for `+user.Name+`"}]}`)(w, gatewaytest.Request{Request: r, Message: gatewaytest.JSON(body)})
	}))
}

func (k *keycloak) testExchange(t *testing.T) {
	realm, page := keycloakURL+"/realms/"+keycloakRealm, readRecipe(t, "credentials.md").section(t, "Token exchange at Keycloak")
	mustRun(t, page.shell(t, k.host, append([]string{"REALM=" + keycloakRealm}, k.java...)...))
	// This client stands for a program that brings its own token.
	k.admin(t, http.MethodPost, "/clients", map[string]any{
		"clientId": "script", "publicClient": true, "directAccessGrantsEnabled": true,
		"protocolMappers": []any{map[string]any{
			"name": "audience", "protocol": "openid-connect", "protocolMapper": "oidc-audience-mapper",
			"config": map[string]string{"included.client.audience": "mcp-gateway", "access.token.claim": "true"},
		}},
	}, nil)

	var calls, exchanges atomic.Int64
	target, _ := url.Parse(keycloakURL)
	tokenProxy := k.host.serve(t, &httputil.ReverseProxy{Transport: k.host.loopbackClient(t).Transport, Rewrite: func(r *httputil.ProxyRequest) {
		exchanges.Add(1)
		r.SetURL(target)
	}})
	var partner *sampleprovider.Provider
	partnerURL := k.host.serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { partner.ServeHTTP(w, r) }))
	partner = sampleprovider.New(partnerURL, sampleprovider.Options{Audience: "mcp-gateway"})

	site := &recipeSite{host: k.host, file: filepath.Join(t.TempDir(), "gateway.yaml")}
	settings := replaceRequired(t, page.settings(t, keycloakURL), "http://builds.internal:3000/mcp", k.startBuilds(t, realm, &calls))
	settings = replaceRequired(t, settings, "token_url: "+keycloakURL, "token_url: "+tokenProxy)
	settings = replaceRequired(t, settings, "  login: {", fmt.Sprintf(partnerIssuer, partnerURL)+"  login: {client_documents: false, ")
	putFile(t, site.file, exchangePolicy+settings)
	site.startGateway(t, "REALM="+keycloakRealm, k.secret)

	client := k.newUser(t, "builder").authorize(site)
	wantAnswer := func(text string) {
		t.Helper()
		if answer := client.call("read", ""); !strings.Contains(answer.body, text) {
			t.Errorf("got %d %s, want %q", answer.status, answer.body, text)
		}
	}
	wantAnswer("built for builder")

	k.newUser(t, "releaser")
	script := oauth2.Config{ClientID: "script", Endpoint: oauth2.Endpoint{TokenURL: realm + "/protocol/openid-connect/token", AuthStyle: oauth2.AuthStyleInParams}}
	var err error
	if client.token, err = script.PasswordCredentialsToken(client.context(), "releaser", keycloakPassword); err != nil {
		t.Fatal(err)
	}
	wantAnswer("built for releaser")
	wantAnswer("built for releaser")

	client.token = &oauth2.Token{AccessToken: partner.Token(sampleprovider.Claims{"sub": "visitor"})}
	wantAnswer("cannot get")
	if calls.Load() != 3 || exchanges.Load() != 2 {
		t.Errorf("the server got %d calls and Keycloak %d exchanges, want 3 and 2", calls.Load(), exchanges.Load())
	}
}
