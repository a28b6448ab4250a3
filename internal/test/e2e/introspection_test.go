package e2e

import (
	"maps"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

var introspectingFile = strings.Replace(signInFile, "audience: mcp-gateway", `introspection: {client_id: gateway-login, client_secret: "${CLIENT_SECRET}"}`, 1)

func (c *company) opaque(change claims) (string, gt.Client) {
	all := claims{"sub": "dev-1", "tenant": "acme", "aud": c.URL + "/mcp"}
	maps.Copy(all, change)
	token := c.sso.Opaque(all)
	return token, c.g.Bearer(c.t, token)
}

func TestAnOpaqueTokenIsCachedBrieflyAndHeldToItsAudience(t *testing.T) {
	c := startCompany(t, introspectingFile)
	token, caller := c.opaque(nil)
	_, brief := c.opaque(claims{"exp": c.now.Now().Unix() + 10})
	equal(t, "the tenant", c.works(caller).Get("X-Auth-Tenant"), "acme")
	c.works(brief)
	c.unauthorized(caller.At("/other"), "token_wrong_audience")
	c.sso.Revoke(token)
	c.now.Advance(29 * time.Second)
	c.works(caller)
	c.unauthorized(brief, "token_expired")
	equal(t, "introspections", c.sso.Introspections(), 2)
	c.now.Advance(time.Second)
	c.unauthorized(caller, "token_inactive")
	c.unauthorized(caller, "token_inactive")
	equal(t, "introspections", c.sso.Introspections(), 3)
}

func TestOnlyAnActiveAccessTokenPassesIntrospection(t *testing.T) {
	c := startCompany(t, introspectingFile)
	for reason, changes := range map[string][]claims{
		"token_wrong_audience": {{"aud": nil}, {"aud": "other"}},
		"token_wrong_type":     {{"token_type": "refresh_token"}, {"token_use": "refresh_token"}, {"typ": "Refresh"}, {"typ": "ID"}, {"token_type": "DPoP"}},
		"token_inactive":       {{"active": false}, {"active": "true"}},
		"token_unknown_issuer": {{"iss": "https://elsewhere.example"}},
		"token_bound":          {{"cnf": claims{"jkt": "x"}}},
		"token_not_yet_valid":  {{"nbf": c.now.Now().Unix() + 600}},
		"token_bad_claims":     {{"sub": nil}},
	} {
		for _, change := range changes {
			_, caller := c.opaque(change)
			c.unauthorized(caller, reason)
		}
	}
}

func TestTokensOfOthersAreNotShownToTheProvider(t *testing.T) {
	c := startCompany(t, introspectingFile)
	for _, token := range []string{"mcpg_withdrawn", "mcpb1_revoked", c.sso.Token(claims{"iss": "https://partner.example"})} {
		c.g.Bearer(t, token).Post(ping).Want(t, 401, -32001)
	}
	equal(t, "introspections", c.sso.Introspections(), 0)
}

func TestIntrospectionThatFailsGives503(t *testing.T) {
	c := startCompany(t, introspectingFile)
	token, caller := c.opaque(nil)
	c.sso.SetDown(true)
	c.unavailable(caller)
	c.sso.SetDown(false)
	c.works(caller)
	c.now.Advance(30 * time.Second)
	c.alterAnswers(func(claims) int { return 401 })
	c.unavailable(caller)
	c.g.Stop()
	lacks(t, c.g.AuditText()+c.g.Log(), token)
}
