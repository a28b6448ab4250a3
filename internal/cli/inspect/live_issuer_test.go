package inspect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcp-gateway/internal/cli/demo/provider"
)

func TestCheckLiveFollowsDiscoveryURLAndWantsAUserInfoEndpoint(t *testing.T) {
	mux := http.NewServeMux()
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	mux.Handle(provider.KeysPath, provider.New(web.URL, provider.Options{}))
	mux.HandleFunc("/elsewhere", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":"%[1]s","jwks_uri":"%[1]s%[2]s","authorization_endpoint":"%[1]s/a","token_endpoint":"%[1]s/t"}`, web.URL, provider.KeysPath)
	})
	const file = `
version: 1
auth:
  issuers: {name: sso, url: "%[1]s", discovery_url: "%[1]s/elsewhere"}
  login: {issuer: sso, client_id: gateway, userinfo: %[2]t}
tenants: {acme: {}}
upstreams: {main: {url: %[3]q}}
routes: [{path: /mcp, upstream: main, allow: {tools: echo}}]
`
	upstream := serve(t, map[string]string{"echo": ""})
	for _, userInfo := range []bool{false, true} {
		problems, failed := problemsOf(t, fmt.Sprintf(file, web.URL, userInfo, upstream))
		if failed != userInfo || strings.Contains(problems, "needs a userinfo_endpoint") != userInfo {
			t.Errorf("with userinfo: %t, got failed = %t and:\n%s", userInfo, failed, problems)
		}
	}
}
