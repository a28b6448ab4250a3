package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"mcp-gateway/policy"
)

func TestMistakesDoNotLoad(t *testing.T) {
	two := func(a, b string) string {
		return withRoute(allowAll + "confine: [{tools: t, arguments: {" + a + "}}, {tools: '*', arguments: {" + b + "}}]")
	}
	several := fmt.Sprintf(twoIssuers, "tenants: acme")
	for want, bodies := range map[string][]string{
		"differs only by case":   {"tenants: {acme: , ACME: }"},
		"must be 1 to 64":        {"tenants: {a/b: }", "tenants: {.a: }"},
		"cannot select by roles": {"tenants: {a: {members: {roles: x}}}"},
		"uses another var":       {`tenants: {a: {vars: {x: 1, y: "{vars.x}"}}}`},
		"cannot select by scopes": {
			"blocked: {scopes: a}", withRoute("deny: {tools: t, who: {scopes: a}}"), withRoute("confine: {tools: t, who: {scopes: a}, redact: x}"),
		},
		"must name issuers": {
			several + "tenants: {acme: {members: {groups: g}}}", several + twoOrgs + "roles: {admin: {subjects: s}}",
			several + withRoute("allow: {tools: t, who: {emails: a@x.example}}"), several + withRoute("deny: {tools: t, unless: {claims: {a: b}}}"),
		},
		"never match": {
			"blocked: {groups: '*'}", "blocked: {emails: x.example}", withRoute("deny: {name: nothing}"), withRoute("deny: {methods: tools/call}"),
			withRoute("deny: {tools: 'a|b'}"), withRoute("deny: {tools: '{tenant}_x'}"), withRoute("deny: {resources: 'r://a/../b'}"),
			withRoute("tenants: acme, deny: {tools: t, who: {tenants: globex}}"), withRoute("deny: {tools: t, who: {roles: a}, unless: {roles: a}}"),
			withRoute("allow: {tools: spawn}, confine: {tools: spwan, redact: x}"),
		},
		"open to others":   {withRoute("dedicated: {acme: shared}")},
		"does not admit":   {withRoute("tenants: acme, dedicated: {globex: own}")},
		"does not cover":   {withRoute(allowAll + "confine: {tools: 'a*', except_tools: b, redact: x}")},
		"confines nothing": {withRoute(allowAll + "confine: {tools: t}")},
		"whole segment": {
			withRoute(`allow: {resources: "r://{tenant}-*"}`), withRoute(`allow: {resources: "r://x/*{tenant}/y"}`),
			withArguments(`a: {match: "{tenant}-.*"}`), withArguments(`a: {match: "[a-z]+{tenant}"}`), withArguments(`a: {match: "{tenant}/?[a-z]+"}`),
			withArguments(`a: {match: "{tenant}+"}`), withArguments(`a: {match: "{tenant}-*"}`), withArguments(`a: {match: "(?i){tenant}/x"}`),
		},
		"unknown placeholder": {withArguments(`a: {pin: "{tenat}"}`)},
		"single braces":       {withArguments(`a: {pin: "{{tenant}}"}`)},
		"a path is keys":      {withArguments(`a..b: {min: 1}`), withArguments(`"a[0]": {min: 1}`), withArguments(`"a.*": {min: 1}`)},
		"error parsing":       {withArguments(`a: {match: "a)|(b"}`)},
		"absolute path":       {withArguments(`a: {within: repos}`), withArguments(`a: {within: "{claims.home}"}`)},
		"without []":          {withArguments(`"a[]": {forbid: true}`), withArguments(`"a[]": {pin: x}`)},
		"cannot be optional":  {withArguments(`a: {pin: 1, optional: true}`)},
		"no value can pass":   {withArguments(`a: {min: 2, max: 1}`), withArguments(`a: {match: x, min: 1}`), withArguments(`a: {pin: x, one_of: z}`)},
		"contradicts": {
			withArguments(`a: {forbid: true, pin: 1}`), two(`a: {pin: 1}`, `a: {pin: 2}`), two(`a: {forbid: true}`, `a.b: {pin: 2}`),
			two(`a: {one_of: x}`, `a: {one_of: z}`), two(`a: {within: /a}`, `a: {within: /b}`), two(`a: {min: 2}`, `a: {max: 1}`),
			two(`"a[]": {min: 1}`, `a.b: {min: 1}`), two(`a: {match: x}`, `a.b: {min: 1}`),
		},
	} {
		for _, body := range bodies {
			if _, err := tryLoad(body); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want %q, got %v, for:\n%s", want, err, body)
			}
		}
	}
}

func TestRulesThatClashOnlyForSomeCallersLoadAndRefuseThose(t *testing.T) {
	p := load(t, withRoute(allowAll+`confine: [{tools: t, who: {roles: a}, arguments: {x: {pin: 1}}}, {tools: t, who: {roles: b}, arguments: {x: {pin: 2}}}]`))
	expect(t, "one role", enter(t, p, token{Roles: list("b")}).sends(t, "{}"), `{"x":2}`)
	expect(t, "both", enter(t, p, token{Roles: list("a", "b")}).sends(t, "{}"), "rules_conflict")
}

func TestAPolicyWithAMistakeHasNoRoutes(t *testing.T) {
	p, problems := policy.Compile(policy.Config{Routes: []policy.RouteConfig{{Path: "/mcp", Deny: []policy.RuleConfig{{}}}}})
	if len(problems) != 1 || p.Route("/mcp") != nil {
		t.Errorf("route %v with problems %v", p.Route("/mcp"), problems)
	}
}

func TestTheEntryForAnyTenantCannotBeGivenTwice(t *testing.T) {
	_, problems := policy.Compile(policy.Config{Tenants: []policy.TenantConfig{{ID: policy.AnyTenant, Disabled: new(true)}, {ID: policy.AnyTenant}}})
	if got := fmt.Sprint(problems); !strings.Contains(got, `tenant "*" is also declared`) {
		t.Errorf("got %s", got)
	}
}
