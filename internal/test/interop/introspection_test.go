//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// The provider gives a machine's token no sub.
const introspectionConfig = `
version: 1
listen: %s
auth:
  issuers:
    - url: %s
      claims: {subject: client_id}
      introspection: {client_id: gateway, client_secret: gateway-secret}
tenants:
  acme: {}
upstreams:
  everything: {url: %q}
routes:
  - path: /opaque/mcp
    upstream: everything
    allow:
      - tools: echo
    confine:
      - tools: echo
        arguments:
          message: {pin: "{tenant}"}
`

func TestProvidersOpaqueTokenWorksOnlyForItsAudience(t *testing.T) {
	provider := startProvider(t)
	gateway := startGateway(t, fmt.Sprintf(introspectionConfig, freeAddress(t), provider.issuer, startNodeEverything(t)))
	s := site{gateway.url, gateway.url + "/opaque/mcp"}
	tokenFor := func(resource string) string {
		t.Helper()
		token, err := (&clientcredentials.Config{
			ClientID: "acme-developer", ClientSecret: "acme-developer-secret", AuthStyle: oauth2.AuthStyleInParams,
			TokenURL: provider.issuer + "/token", EndpointParams: url.Values{"resource": {resource}},
		}).Token(t.Context())
		if err != nil || strings.Contains(token.AccessToken, ".") {
			t.Fatalf("the provider gave no opaque token (%v)", err)
		}
		return token.AccessToken
	}
	if got := (inspector{s.route, tokenFor(s.route)}).callText(t, "echo", `{}`); got != "Echo: acme" {
		t.Errorf("echo = %q, want the token's tenant", got)
	}
	for reason, token := range map[string]string{"token_wrong_audience": tokenFor(s.route + "/other"), "token_inactive": "made-up"} {
		if status := s.statusWith(t, "Authorization", "Bearer "+token); status != http.StatusUnauthorized {
			t.Errorf("%s: status = %d, want 401", reason, status)
		}
		gateway.awaitOutput(t, reason)
	}
}
