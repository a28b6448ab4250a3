package e2e

import (
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/account/login/logintest"
)

func chooseTenant(b *logintest.Browser, choice logintest.Page, tenant string, headers ...string) logintest.Page {
	return b.Post("/auth/tenant", form("request", choice.Input("request"), "tenant", tenant), headers...)
}

// offeredTenants takes dev-1, a member of acme and globex, as far as the page that asks for a tenant.
func (c *company) offeredTenants(client logintest.Client) (*logintest.Browser, logintest.Page) {
	c.t.Helper()
	c.setClaims("dev-1", claims{"tenant": []string{"acme", "globex"}})
	b := c.Browser()
	return b, b.Authorize(client.Request(), "dev-1").Want(c.t, 200, `value="acme"`, `value="globex"`)
}

func TestTheChosenTenantIsTheGrantsDefault(t *testing.T) {
	c := startCompany(t, signInFile)
	editor := c.Client("Editor")
	b, choice := c.offeredTenants(editor)
	lacks(t, choice.Body, "mcpb1_")
	c.now.Advance(10 * time.Minute) // longer than a code lasts
	chosen := chooseTenant(b, choice, "globex").Want(t, 303)
	line := c.g.Audit(chosen.Header.Get("X-Request-Id"))
	equal(t, "the audit line", line.Method+" "+line.Decision+" "+line.Subject+" "+line.Tenant, "choose_tenant allow dev-1 globex")
	equal(t, "state", chosen.Param("state"), "the state")

	tokens := editor.Refresh(editor.Redeem(chosen.Param("code")).Want(t, 200))
	caller := c.byToken(tokens)
	equal(t, "the default", c.works(caller).Get("X-Auth-Tenant"), "globex")
	equal(t, "with X-Tenant", c.works(caller.With("X-Tenant", "acme")).Get("X-Auth-Tenant"), "acme")
	equal(t, "with ?tenant=", c.works(caller.At("/mcp?tenant=acme")).Get("X-Auth-Tenant"), "acme")
	denied(t, c.g, caller.With("X-Tenant", "ops").Tool("echo", `{}`), "no_tenant")

	// The default neither keeps the user in a tenant, nor moves their calls to another.
	c.setClaims("dev-1", claims{"tenant": "acme"})
	denied(t, c.g, c.byToken(editor.Refresh(tokens)).Tool("echo", `{}`), "no_tenant")
}

func TestATenantIsChosenOnceAndOnlyInTheBrowserThatSignedIn(t *testing.T) {
	c := startCompany(t, signInFile)
	editor := c.Client("Editor")
	b, choice := c.offeredTenants(editor)
	other := c.Browser()
	consent := other.Get(editor.Request())
	c.problem(chooseTenant(other, choice, "acme"), 400, "consent_state")
	c.problem(chooseTenant(other, consent, "acme"), 400, "consent_state")
	c.problem(chooseTenant(b, choice, "acme", "Origin", "https://elsewhere.example"), 403, "cross_site")
	c.problem(chooseTenant(b, choice, "ops"), 403, "no_tenant")
	c.problem(chooseTenant(b, choice, ""), 403, "tenant_required")

	code := chooseTenant(b, choice, "acme").Want(t, 303).Param("code")
	c.problem(chooseTenant(b, choice, "globex"), 400, "consent_state")
	c.now.Advance(2 * time.Minute)
	c.oauthError(editor.Redeem(code), "invalid_grant")

	b, choice = c.offeredTenants(editor)
	c.now.Advance(15 * time.Minute)
	c.problem(chooseTenant(b, choice, "acme"), 400, "consent_state")
	c.g.Upstream.None(t)
}

func TestTheOnlyTenantThatARouteAdmitsNeedsNoChoice(t *testing.T) {
	c := startCompany(t, signInFile)
	c.setClaims("dev-1", claims{"tenant": []string{"acme", "ops"}})
	tokens := c.Client("Editor").Tokens("dev-1", "resource", c.URL+"/operators")
	c.byToken(tokens).At("/operators").Tool("restart_all", `{}`).OK(t)
	equal(t, "the tenant", c.g.Upstream.One(t).Header.Get("X-Auth-Tenant"), "ops")
}

func TestAMemberOfEveryTenantTypesOne(t *testing.T) {
	c := startCompany(t, strings.Replace(signInFile, `"*": {}`, `"*": {members: {groups: support}}`, 1))
	c.setClaims("dev-1", claims{"groups": "support"})
	editor, b := c.Client("Editor"), c.Browser()
	choice := b.Authorize(editor.Request(), "dev-1").Want(t, 200, `type="text" name="tenant"`)
	c.problem(chooseTenant(b, choice, "not a tenant"), 403, "no_tenant")
	tokens := editor.Redeem(chooseTenant(b, choice, "initech").Param("code"))
	equal(t, "the tenant", c.works(c.byToken(tokens)).Get("X-Auth-Tenant"), "initech")

	choice = b.Authorize(editor.Request("resource", c.URL+"/operators"), "dev-1").Want(t, 200)
	c.problem(chooseTenant(b, choice, "initech"), 403, "tenant_not_admitted")
	chooseTenant(b, choice, "ops").Want(t, 303)
}

func TestAUserWhomTheRouteWouldRefuseIsToldWhyAndGetsNoToken(t *testing.T) {
	file := strings.NewReplacer(
		`"*": {}`, "acme: {}\n  globex: {}\n  ops: {}\n  old: {disabled: true}",
		"path: /mcp\n", "path: /mcp\n    tenants: acme\n", "path: /other,", "path: /other, tenants: acme,",
	).Replace(signInFile)
	c := startCompany(t, file)
	editor := c.Client("Editor")
	for _, test := range []struct{ tenant, resource, reason, told string }{
		{"acme", c.URL + "/operators", "tenant_not_admitted", "your tenant is not admitted"},
		{"globex", "", "tenant_not_admitted", "no route admits you"},
		{"initech", c.URL + "/mcp", "no_tenant", "you belong to no tenant"},
		{"old", "", "tenant_disabled", "your tenant is disabled"},
	} {
		c.setClaims("dev-1", claims{"tenant": test.tenant})
		refused := c.Browser().Authorize(editor.Request("resource", test.resource), "dev-1")
		c.problem(refused, 403, test.reason)
		lacks(t, refused.Want(t, 403, test.told, "error=access_denied").Body, "mcpb1_")
	}
	c.g.Upstream.None(t)

	// With no resource, one route that admits the user is enough.
	c.setClaims("dev-1", claims{"tenant": "ops"})
	editor.Tokens("dev-1", "resource", "")
}

func TestACombinedRouteGivesATokenOnlyIfAMemberAdmitsTheUser(t *testing.T) {
	c := startCompany(t, signInFile+"  - {path: /all, mount: {ops: /operators}}\n")
	editor := c.Client("Editor")
	c.setClaims("dev-1", claims{"tenant": "acme"})
	c.problem(c.Browser().Authorize(editor.Request("resource", c.URL+"/all"), "dev-1"), 403, "tenant_not_admitted")
	c.setClaims("dev-1", claims{"tenant": []string{"acme", "ops"}})
	editor.Tokens("dev-1", "resource", c.URL+"/all")
}

func TestAMemberOfEveryTenantIsToldTheRoutesOwnRefusal(t *testing.T) {
	c := startCompany(t, strings.Replace(signInFile, `"*": {}`, `"*": {members: {groups: support}}`+"\n  ops: {disabled: true}", 1))
	c.setClaims("dev-1", claims{"groups": "support"})
	refused := c.Browser().Authorize(c.Client("Editor").Request("resource", c.URL+"/operators"), "dev-1")
	c.problem(refused, 403, "tenant_not_admitted")
	lacks(t, refused.Body, "X-Tenant")
}
