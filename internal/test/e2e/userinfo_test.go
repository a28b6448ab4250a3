package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/account/login/logintest"
	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const contractorsRoute = "  - {path: /staff, upstream: main, allow: {tools: echo}, deny: {who: {groups: contractors}, tools: echo}}\n"

// setUserInfo gives dev-1 these claims at UserInfo alone.
func (c *company) setUserInfo(info claims) {
	c.sso.SetUser(provider.User{Subject: "dev-1", Claims: claims{"tenant": "acme"}, UserInfo: info})
}

func TestADenyByGroupFollowsUserInfo(t *testing.T) {
	for name, dropsIDToken := range map[string]bool{"with a new ID token": false, "with none": true} {
		t.Run(name, func(t *testing.T) {
			c := startCompany(t, withLogin("userinfo: true")+contractorsRoute)
			contractor := claims{"groups": []string{"contractors"}, "tenant": "globex"}
			refused := func(caller gt.Client) { denied(t, c.g, caller.Tool("echo", `{}`).Want(t, 200, -32602), "denied") }
			c.setUserInfo(contractor)
			editor := c.Client("Editor")
			browser, tokens := c.byCookie(c.SignIn("dev-1")).At("/staff"), editor.Tokens("dev-1", "resource", c.URL+"/staff")
			refused(browser)
			refused(c.byToken(tokens).At("/staff"))
			if dropsIDToken {
				c.alterAnswers(func(answer claims) int { delete(answer, "id_token"); return 200 })
			}
			refresh := func(info claims) []gt.Client {
				c.setUserInfo(info)
				c.now.Advance(5 * time.Minute)
				tokens = editor.Refresh(tokens).Want(t, 200)
				return []gt.Client{browser, c.byToken(tokens).At("/staff")}
			}
			for _, caller := range refresh(claims{"tenant": "globex"}) {
				equal(t, "the tenant, which is the ID token's", c.works(caller).Get("X-Auth-Tenant"), "acme")
			}
			for _, caller := range refresh(contractor) {
				refused(caller)
			}
			c.setUserInfo(claims{"groups": "suspended"})
			c.oauthError(editor.Refresh(tokens), "invalid_grant")
		})
	}
}

func TestUserInfoIsNotAskedByDefault(t *testing.T) {
	c := startQuirkyCompany(t, signInFile)
	c.at(provider.UserInfoPath, fixedAnswer(500, "", ""))
	editor := c.Client("Editor")
	c.works(c.byToken(editor.Refresh(editor.Tokens("dev-1")).Want(t, 200)))
}

func TestAFailureOfUserInfoFailsASignInAndKeepsAGrant(t *testing.T) {
	c := startQuirkyCompany(t, withLogin("userinfo: true"))
	editor, stranger := c.Client("Editor"), gt.StartProvider(t, nil)
	tokens := editor.Tokens("dev-1")
	asJSON := func(body string) quirk { return fixedAnswer(200, "application/json", body) }
	asJWT := func(token string) quirk { return fixedAnswer(200, "application/jwt", token) }
	for name, failure := range map[string]quirk{
		"down":              fixedAnswer(503, "", ""),
		"refused":           fixedAnswer(401, "application/json", `{"sub":"dev-1"}`),
		"another user":      asJSON(`{"sub":"dev-2"}`),
		"no user":           asJSON(`{"groups":[]}`),
		"not JSON":          asJSON(`<html>`),
		"a repeated key":    asJSON(`{"sub":"dev-1","groups":"suspended","groups":[]}`),
		"too large":         asJSON(`{"sub":"dev-1"}` + strings.Repeat(" ", 128<<10)),
		"another's key":     asJWT(stranger.Token(claims{"sub": "dev-1", "iss": c.Issuer, "aud": logintest.ClientID})),
		"another's issuer":  asJWT(c.sso.Token(claims{"sub": "dev-1", "iss": stranger.URL(), "aud": logintest.ClientID})),
		"for another party": asJWT(c.sso.Token(claims{"sub": "dev-1", "aud": "other"})),
	} {
		t.Log(name)
		c.at(provider.UserInfoPath, failure)
		if name == "down" {
			c.problem(c.trySignIn("dev-1"), 503, "unavailable")
		} else {
			c.problem(c.trySignIn("dev-1"), 502, "login_failed")
		}
		editor.Refresh(tokens).Want(t, 503)
		// The provider has rotated its refresh token meanwhile, and the gateway must have kept the new one.
		c.mend(provider.UserInfoPath)
		tokens = editor.Refresh(tokens).Want(t, 200)
	}
	c.at(provider.UserInfoPath, asJWT(c.sso.Token(claims{"sub": "dev-1", "aud": logintest.ClientID, "roles": "viewer"})))
	equal(t, "the roles of a signed answer", c.works(c.byCookie(c.SignIn("dev-1"))).Get("X-Auth-Roles"), "viewer")
}

func TestUserInfoIsNotSkippedWhenDiscoveryNamesNoEndpoint(t *testing.T) {
	c := startQuirkyCompany(t, withLogin("userinfo: true"))
	c.at(provider.DiscoveryPath, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		usual := httptest.NewRecorder()
		next.ServeHTTP(usual, r)
		fmt.Fprint(w, strings.Replace(usual.Body.String(), "userinfo_endpoint", "other_endpoint", 1))
	})
	c.problem(c.trySignIn("dev-1"), 502, "login_failed")
}
