package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/oidc"
	gt "mcp-gateway/internal/test/gatewaytest"
)

type claims = provider.Claims

func withIssuer(settings string) string {
	return strings.Replace(standard, "audience: mcp-gateway", settings, 1)
}

func TestEachProvidersTokensGiveTheRightIdentity(t *testing.T) {
	t.Parallel()
	shared := gt.Options{Provider: gt.StartProvider(t, nil)}
	shared.Files = map[string]string{"keys.json": string(shared.Provider.JWKS())}
	const guid = "6e74172b-be56-4843-9ff4-e66a39bb12e3"
	const zitadel = `audience: mcp-gateway, claims: {roles: "urn:zitadel:iam:org:project:roles"}`
	organisations := claims{"admin": claims{"globex": "globex.example"}, "viewer": claims{"acme": "acme.example"}}
	for name, row := range map[string]struct {
		settings string
		claims   claims
		want     string // tenant, roles and scopes; empty for a 401
	}{
		"Keycloak":                {"audience: mcp-gateway, claims: {roles: realm_access.roles}", claims{"aud": []string{"account", "mcp-gateway"}, "realm_access": claims{"roles": []string{"admin"}}}, "acme|admin|"},
		"Keycloak client roles":   {"audience: mcp-gateway, claims: {roles: resource_access.mcp.roles}", claims{"resource_access": claims{"mcp": claims{"roles": []string{"viewer"}}, "other": claims{"roles": []string{"admin"}}}}, "acme|viewer|"},
		"Keycloak with no mapper": {"audience: mcp-gateway", claims{"aud": "account"}, ""},
		"Entra v1":                {`audience: [` + guid + `, "api://` + guid + `"], claims: {tenant: tid}`, claims{"aud": "api://" + guid, "tid": "globex", "scp": "a b"}, "globex||a,b"},
		"Entra v2":                {`audience: [` + guid + `, "api://` + guid + `"], claims: {tenant: tid}`, claims{"aud": guid, "tid": "globex"}, "globex||"},
		"Okta":                    {"audience: mcp-gateway", claims{"scp": []string{"a", "b"}}, "acme||a,b"},
		"Auth0":                   {`audience: mcp-gateway, claims: {roles: "https://corp.example/roles"}`, claims{"https://corp.example/roles": []string{"admin"}}, "acme|admin|"},
		"Cognito":                 {`audience: app, claims: {audience: client_id, roles: "cognito:groups"}`, claims{"aud": nil, "client_id": "app", "cognito:groups": []string{"viewer"}}, "acme|viewer|"},
		"Cognito of another app":  {`audience: app, claims: {audience: client_id}`, claims{"aud": nil, "client_id": "other"}, ""},
		"Zitadel":                 {zitadel, claims{"urn:zitadel:iam:org:project:roles": organisations}, "acme|viewer|"},
		"Kubernetes":              {`audience: mcp-gateway, jwks_file: keys.json, claims: {tenant: '["kubernetes.io"].namespace'}`, claims{"kubernetes.io": claims{"namespace": "ops"}}, "ops||"},
		"no audience":             {"audience: mcp-gateway", claims{"aud": nil}, ""},
		"no expiry":               {"audience: mcp-gateway", claims{"exp": nil}, ""},
		"another issuer":          {"audience: mcp-gateway", claims{"iss": shared.Provider.URL() + "/"}, ""},
		"an ID token":             {"audience: mcp-gateway", claims{"at_hash": "x"}, ""},
		"a bound token":           {"audience: mcp-gateway", claims{"cnf": claims{"jkt": "x"}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := gt.Start(t, withIssuer(row.settings), shared)
			row.claims["sub"], row.claims["tenant"] = "dev-1", "acme"
			answer := g.Bearer(t, g.Provider.Token(row.claims)).Post(ping)
			if row.want == "" {
				answer.Want(t, 401, -32001)
				g.Upstream.None(t)
				return
			}
			answer.OK(t)
			h := g.Upstream.One(t).Header
			equal(t, "the identity", h.Get("X-Auth-Tenant")+"|"+h.Get("X-Auth-Roles")+"|"+h.Get("X-Auth-Scopes"), row.want)
		})
	}
}

func TestACachedTokenIsStillHeldToEachRoutesAudience(t *testing.T) {
	g := start(t, withIssuer("name: sso")+"  - {path: /other, upstream: main, allow: [{tools: echo}]}\n")
	c := g.Bearer(t, g.Provider.Token(claims{"sub": "dev-1", "tenant": "acme", "aud": g.URL + "/mcp"}))
	c.Post(ping).OK(t)
	g.Upstream.One(t)
	c.At("/other").Post(ping).Want(t, 401, -32001)
	g.Upstream.None(t)
}

func TestGroupsLeftOutGrantNothingAndEscapeNoDeny(t *testing.T) {
	g := start(t, standard+`
  - path: /groups
    upstream: main
    allow: [{tools: echo}, {who: {groups: staff}, tools: query}]
    deny: [{who: {groups: contractors}, tools: echo}]
`)
	caller := func(c claims) gt.Client {
		c["sub"], c["tenant"] = "dev-1", "acme"
		return g.Bearer(t, g.Provider.Token(c)).At("/groups")
	}
	for _, overage := range []claims{{"hasgroups": true}, {"_claim_names": claims{"groups": "src1"}}} {
		for _, tool := range []string{"echo", "query"} {
			denied(t, g, caller(overage).Tool(tool, `{}`).Want(t, 200, -32602), "groups_unknown")
		}
	}
	groups := []string{"staff"}
	for i := range 200 {
		groups = append(groups, fmt.Sprintf("6e74172b-be56-4843-9ff4-%012d", i))
	}
	caller(claims{"groups": groups}).Tool("echo", `{}`).OK(t)
	caller(claims{"groups": groups}).Tool("query", `{}`).OK(t)
}

func TestTheGatewayStartsAndRecoversWithItsProviderDown(t *testing.T) {
	t.Parallel()
	now := newClock()
	p := gt.StartProvider(t, now)
	p.SetDown(true)
	g := gt.Start(t, standard, gt.Options{Provider: p, Clock: now})
	inBothEras(t, func(t *testing.T, version string) {
		answer := g.Caller(t, "dev-1", "acme").Speaking(version).Tool("echo", `{}`).Want(t, 503, -31503)
		equal(t, "the id", answer.Message.At("id"), "1")
		equal(t, "Retry-After", answer.Header.Get("Retry-After"), "2")
		equal(t, "the challenge", answer.Header.Get("WWW-Authenticate"), "")
		lacks(t, answer.Body, "127.0.0.1")
		g.Upstream.None(t)
	})
	p.SetDown(false)
	now.Advance(2 * time.Second)
	g.Caller(t, "dev-1", "acme").Post(ping).OK(t)
}

func TestKeysAreFetchedSparinglyAndWithdrawnInTime(t *testing.T) {
	g, now := startWithClock(t, standard)
	p := g.Provider
	old, oldKey := g.Caller(t, "dev-1", "acme"), p.KeyID()
	old.Post(ping).OK(t)

	now.Advance(oidc.UnknownKeyCooldown)
	p.Rotate()
	fresh := g.Caller(t, "dev-1", "acme")
	fresh.Post(ping).OK(t)
	equal(t, "fetches after a new key", p.KeyFetches(), 2)
	g.Upstream.Take()

	now.Advance(oidc.UnknownKeyCooldown)
	for i := range 100 {
		token := p.TokenWithHeader(claims{"kid": fmt.Sprint("unknown-", i)}, claims{"sub": "dev-1", "tenant": "acme"})
		g.Bearer(t, token).Post(ping).Want(t, 401, -32001)
	}
	equal(t, "fetches after 100 unknown keys", p.KeyFetches(), 3)

	p.Withdraw(oldKey)
	now.Advance(oidc.MaxKeyAge)
	old.Post(ping).Want(t, 401, -32001)
	g.Upstream.None(t)

	p.SetDown(true)
	now.Advance(2 * oidc.MaxKeyAge)
	fresh.Post(ping).OK(t)
}
