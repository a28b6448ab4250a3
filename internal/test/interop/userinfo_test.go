//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-gateway/internal/account/login/logintest"
	"mcp-gateway/internal/test/gatewaytest"
)

const denyByGroupConfig = `
version: 1
listen: 127.0.0.1:0
public_url: ` + logintest.PublicURL + `
auth:
  issuers: {name: company, url: %q}
  login:
    issuer: company
    client_id: gateway
    client_secret: gateway-secret
    authorize_params: {prompt: consent}
    broker: true
    client_documents: false
    %s
upstreams: {main: {url: %q}}
routes:
  - path: /mcp
    upstream: main
    allow: {tools: echo}
    deny: {who: {groups: contractors}, tools: echo}
`

// pickUser follows a redirect to login-provider.js as user, and returns the way back to the gateway.
func pickUser(t *testing.T, site *logintest.Site, redirect logintest.Page, user string) string {
	t.Helper()
	jar, _ := cookiejar.New(nil)
	client := &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if !strings.HasPrefix(next.URL.String(), site.Issuer+"/") {
			return http.ErrUseLastResponse
		}
		if strings.HasPrefix(next.URL.Path, "/interaction/") {
			next.URL.RawQuery = "user=" + user
		}
		return nil
	}}
	response, err := client.Get(redirect.Want(t, http.StatusSeeOther).Location())
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Header.Get("Location")
}

func TestADenyByGroupNeedsUserInfoOnAProviderWithDefaultClaims(t *testing.T) {
	sso := start(t, "oidc-provider", node(t, nodeFile(t, "login-provider.js"), logintest.PublicURL+"/auth/callback", "--default-claims"))
	issuer := "http://" + sso.awaitAddress(t)
	for name, userInfo := range map[string]bool{"userinfo: true": true, "# userinfo is not set": false} {
		t.Run(name, func(t *testing.T) {
			upstream := gatewaytest.StartUpstream(t)
			config, file := fmt.Sprintf(denyByGroupConfig, issuer, name, upstream.URL), filepath.Join(t.TempDir(), "gateway.yaml")
			if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
				t.Fatal(err)
			}
			checked := run(t, command(t, gatewayBinary(t), "check", "--config", file))
			if output := checked.stdout + checked.stderr; checked.err != nil || strings.Contains(output, "set userinfo: true") == userInfo {
				t.Errorf("check: %v\n%s", checked.err, output)
			}

			site := &logintest.Site{T: t, URL: logintest.PublicURL, Address: startGateway(t, config).url, Issuer: issuer}
			// Without UserInfo the gateway never learns of the group, which is what the warning is about.
			for user, refused := range map[string]bool{"acme-dev": false, "contractor": userInfo} {
				browser, editor := site.Browser(), site.Client("Editor")
				browser.Get(pickUser(t, site, browser.Get("/auth/login"), user)).Want(t, http.StatusSeeOther)
				code := browser.Get(pickUser(t, site, browser.Allow(browser.Get(editor.Request())), user)).Param("code")
				first := editor.Redeem(code).Want(t, http.StatusOK)
				call := func(header, value string) {
					t.Helper()
					answer := site.Do("POST", "/mcp", toolCall("echo"), "Content-Type", "application/json", header, value)
					if refused {
						answer.Want(t, http.StatusOK, "Unknown tool")
						upstream.None(t)
					} else {
						answer.Want(t, http.StatusOK, `"result"`)
						upstream.One(t)
					}
				}
				call("Cookie", browser.Cookie())
				call("Authorization", "Bearer "+first.Field("access_token"))
				call("Authorization", "Bearer "+editor.Refresh(first).Want(t, http.StatusOK).Field("access_token"))
			}
		})
	}
}
