package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/authn"
	"mcp-gateway/policy"
)

type token = authn.Identity

type settling struct {
	name   string
	id     token
	chosen string
	want   string // the tenant and its roles, or the reason of the refusal
}

func testSettling(t *testing.T, body string, cases []settling) {
	t.Helper()
	p := load(t, body)
	for _, c := range cases {
		caller, d := p.Settle(identity(c.id), c.chosen)
		got := string(d.Reason)
		if (caller != nil) != d.Allowed {
			t.Fatalf("%s: caller %v with %+v", c.name, caller, d)
		}
		if d.Allowed {
			got = strings.Join(append(list(caller.Tenant), caller.Roles...), " ")
		}
		expect(t, c.name, got, c.want)
	}
}

func TestOnlyDeclaredTenantsGetIn(t *testing.T) {
	testSettling(t, "tenants: {acme: , globex: , old: {disabled: true}}", []settling{
		{"claimed", token{Tenants: list("acme")}, "", "acme"},
		{"claimed twice", token{Tenants: list("acme", "acme")}, "", "acme"},
		{"no claim", token{}, "", "no_tenant"},
		{"undeclared", token{Tenants: list("initech")}, "", "no_tenant"},
		{"never cleaned up", token{Tenants: list("ACME", " acme", "acme/", "*", "")}, "", "no_tenant"},
		{"several", token{Tenants: list("acme", "globex")}, "", "tenant_required"},
		{"several, one chosen", token{Tenants: list("acme", "globex")}, "globex", "globex"},
		{"another's chosen", token{Tenants: list("acme")}, "globex", "no_tenant"},
		{"disabled", token{Tenants: list("old")}, "", "tenant_disabled"},
		{"disabled and chosen", token{Tenants: list("old", "acme")}, "old", "tenant_disabled"},
		{"disabled is no choice", token{Tenants: list("old", "acme")}, "", "acme"},
		{"a stranger does not learn it is disabled", token{Tenants: list("acme")}, "old", "no_tenant"},
	})
}

func TestWithoutTenantsEveryoneIsInDefault(t *testing.T) {
	testSettling(t, "", []settling{
		{"no claim", token{}, "", "default"},
		{"a claim", token{Tenants: list("acme"), Roles: list("dev")}, "", "default dev"},
		{"a claim chosen", token{Tenants: list("acme")}, "acme", "no_tenant"},
	})
}

func TestStarStandsForEachOtherValidID(t *testing.T) {
	body := `tenants:
  "*": {vars: {ns: "t-{tenant}", tier: "free-{tenant}"}, members: {groups: support}}
  acme: {vars: {tier: gold}}
  vault: {members: {groups: keepers}}`
	testSettling(t, body, []settling{
		{"undeclared", token{Tenants: list("initech")}, "", "initech"},
		{"longest", token{Tenants: list(strings.Repeat("a", 64))}, "", strings.Repeat("a", 64)},
		{"invalid", token{Tenants: list("*", "..", "a/b", "-a", "a\n", "é", strings.Repeat("a", 65))}, "", "no_tenant"},
		{"a declared id in another case", token{Tenants: list("ACME")}, "", "no_tenant"},
		{"choosing is not belonging", token{Tenants: list("initech")}, "hooli", "no_tenant"},
		{"its members choose any", token{Groups: list("support")}, "hooli", "hooli"},
		{"but not the star", token{Groups: list("support")}, "*", "no_tenant"},
		{"members are inherited", token{Groups: list("support")}, "acme", "acme"},
		{"members are replaced", token{Groups: list("support")}, "vault", "no_tenant"},
	})
	caller := asAcme(t, body).caller
	for name, want := range map[string]string{"vars.ns": `"t-acme"`, "vars.tier": `"gold"`, "vars.none": ""} {
		got, _ := caller.Lookup(name)
		expect(t, name, string(got), want)
	}
}

func TestMembers(t *testing.T) {
	testSettling(t, `tenants:
  acme: {members: [{emails: "*@acme.example"}, {groups: g1, claims: {org.unit: [7, lab]}}]}
  kiosk: {members: {emails: k@kiosk.example}}`, []settling{
		{"email", token{Email: "A@Acme.Example", EmailVerified: true}, "", "acme"},
		{"unverified", token{Email: "a@acme.example"}, "", "email_unverified"},
		{"unverified and chosen", token{Email: "a@acme.example"}, "acme", "email_unverified"},
		{"longer domain", token{Email: "a@acme.example.net", EmailVerified: true}, "", "no_tenant"},
		{"Kelvin sign", token{Email: "\u212a@kiosk.example", EmailVerified: true}, "kiosk", "no_tenant"},
		{"every key", token{Groups: list("g1"), Claims: []byte(`{"org":{"unit":7}}`)}, "", "acme"},
		{"one key of two", token{Groups: list("g1")}, "", "no_tenant"},
		{"groups left out", token{GroupsUnknown: true, Claims: []byte(`{"org":{"unit":7}}`)}, "acme", "groups_unknown"},
		{"claim and members add up", token{Tenants: list("kiosk"), Email: "a@acme.example", EmailVerified: true}, "", "tenant_required"},
	})
}

const twoIssuers = "auth: {issuers: [{url: " + corp + ", name: corp, tenants: '*'}, {url: " + partner + ", name: partner, %s}]}\n"

func TestAnIssuerVouchesOnlyForItsOwn(t *testing.T) {
	testSettling(t, fmt.Sprintf(twoIssuers, "tenants: globex, roles: dev")+`
roles: {admin: {issuers: [corp, partner], groups: leads}}
tenants: {acme: {members: {issuers: [corp, partner], groups: staff}}, globex: }`, []settling{
		{"its only tenant needs no claim", token{Issuer: partner}, "", "globex"},
		{"another by claim", token{Issuer: partner, Tenants: list("acme")}, "", "no_tenant"},
		{"another by members", token{Issuer: partner, Groups: list("staff")}, "acme", "no_tenant"},
		{"roles by claim", token{Issuer: partner, Roles: list("admin", "dev")}, "", "globex dev"},
		{"roles by map", token{Issuer: partner, TenantRoles: map[string][]string{"globex": {"admin"}}}, "", "globex"},
		{"roles by grant", token{Issuer: partner, Groups: list("leads")}, "", "globex"},
		{"the other issuer", token{Groups: list("leads", "staff")}, "", "acme admin"},
	})
}

func TestMembersByTenantCountOnlyATenantThatTheCallerCouldEnter(t *testing.T) {
	testSettling(t, fmt.Sprintf(twoIssuers, "tenants: '*'")+`
tenants:
  ops: {issuers: corp}
  former: {disabled: true}
  acme: {members: {tenants: [ops, former]}}
  lobby: {members: {tenants: "*"}}`, []settling{
		{"ops", token{Tenants: list("ops"), Roles: list("admin")}, "acme", "acme"},
		{"ops from another issuer", token{Issuer: partner, Tenants: list("ops")}, "ops", "no_tenant"},
		{"and on through members", token{Issuer: partner, Tenants: list("ops")}, "acme", "no_tenant"},
		{"a disabled tenant", token{Tenants: list("former")}, "acme", "no_tenant"},
		{"any tenant", token{Tenants: list("ops")}, "lobby", "lobby"},
		{"an undeclared tenant", token{Tenants: list("nowhere")}, "lobby", "no_tenant"},
	})
}

func TestRolesAreSettledForOneTenant(t *testing.T) {
	both, perTenant := list("acme", "globex"), map[string][]string{"acme": {"admin"}, "globex": {"viewer"}}
	testSettling(t, `tenants: {acme: , globex: {members: {groups: guests}}}
roles: {a-third: {roles: b-second}, b-second: {roles: first}, owner: {tenants: acme, subjects: boss}}`, []settling{
		{"in a named tenant", token{Tenants: list("acme"), Roles: list("admin"), Groups: list("guests")}, "acme", "acme admin"},
		{"not in one joined by members", token{Tenants: list("acme"), Roles: list("admin"), Groups: list("guests")}, "globex", "globex"},
		{"in all if none is named", token{Roles: list("dev"), Groups: list("guests")}, "", "globex dev"},
		{"map", token{Tenants: both, TenantRoles: perTenant}, "acme", "acme admin"},
		{"map, switched", token{Tenants: both, TenantRoles: perTenant}, "globex", "globex viewer"},
		{"granted", token{Tenants: both, Subject: "boss"}, "acme", "acme owner"},
		{"granted, switched", token{Tenants: both, Subject: "boss"}, "globex", "globex"},
		{"a chain", token{Tenants: list("acme"), Roles: list("first")}, "", "acme a-third b-second first"},
	})
}

func TestBlocked(t *testing.T) {
	body := twoOrgs + `blocked: [{subjects: gone}, {groups: banned}, {emails: "*@rival.example"}, {tenants: globex, roles: temp}]`
	acme, both := list("acme"), list("acme", "globex")
	testSettling(t, body, []settling{
		{"nobody else", token{Tenants: acme}, "", "acme"},
		{"subject", token{Tenants: acme, Subject: "gone"}, "", "blocked"},
		{"group", token{Tenants: acme, Groups: list("banned")}, "acme", "blocked"},
		{"groups left out", token{Tenants: acme, GroupsUnknown: true}, "", "groups_unknown"},
		{"unverified email", token{Tenants: acme, Email: "a@acme.example"}, "", "email_unverified"},
		{"in one tenant", token{Tenants: both, Roles: list("temp")}, "globex", "blocked"},
		{"not in the other", token{Tenants: both, Roles: list("temp")}, "acme", "acme temp"},
	})
	p := load(t, body)
	for i, id := range []token{{Subject: "gone"}, {Tenants: both, Subject: "gone"}, {}, {Tenants: both, Roles: list("temp")}} {
		if got := p.Blocked(identity(id)); got != (i < 2) {
			t.Errorf("Blocked(%+v) = %v", id, got)
		}
	}
}

func TestARefusalListsOnlyTheCallersOwnTenants(t *testing.T) {
	p := load(t, "tenants: {acme: , globex: , initech: }")
	id := identity(token{Tenants: list("globex", "acme", "unknown")})
	if _, d := p.Settle(id, ""); !strings.HasSuffix(d.Message, ": acme, globex") {
		t.Errorf("message: %s", d.Message)
	}
	_, declared := p.Settle(id, "initech")
	_, undeclared := p.Settle(id, "hooli")
	expect(t, "a tenant that exists and one that does not", declared.Message, undeclared.Message)
}

// Choosing a tenant tests its members directly; listing goes through the index.
func TestTheIndexFindsEveryTenantThatAScanWould(t *testing.T) {
	keys := []string{
		"subjects: [s1, s2]", "groups: [g1, g2]", "emails: A@x.example", "emails: ['*@x.example', b@y.example]", "emails: 'a@*'",
		"emails: '*a@y.example'", "claims: {org: [1, o2]}", "claims: {a.b: true, org: o2}", "tenants: home", "tenants: '*'",
		"issuers: " + corp, "scopes: read",
	}
	body, ids := "tenants:\n  home:\n", list("home")
	for i, a := range keys {
		for j, b := range keys[i:] {
			who := a
			if a[:4] != b[:4] {
				who += ", " + b
			}
			ids = append(ids, fmt.Sprintf("t%02d-%02d", i, j))
			body += fmt.Sprintf("  %s: {members: {%s}}\n", ids[len(ids)-1], who)
		}
	}
	p, found := load(t, body), map[string]bool{}
	for n := range 1 << 8 {
		id := identity(token{
			Subject: list("s2", "s3")[n&1], Groups: list("g0", "g2")[:1+n>>1&1], Scopes: list("read")[:n>>2&1], Tenants: list("home")[:n>>3&1],
			Email: list("a@X.example", "b@y.example", "b@a@y.example", "")[n>>4&3], EmailVerified: true,
			Claims: []byte(list(`{}`, `{"org":1}`, `{"org":["o1","o2"],"a":{"b":true}}`, `{"org":{}}`)[n>>6&3]),
		})
		scanned := slices.DeleteFunc(slices.Clone(ids), func(tenant string) bool {
			_, d := p.Settle(id, tenant)
			found[tenant] = found[tenant] || d.Allowed
			return !d.Allowed
		})
		if got := p.Tenants(id); !slices.Equal(got, scanned) {
			t.Fatalf("%+v:\nindex %v\n scan %v", id, got, scanned)
		}
	}
	for _, tenant := range ids {
		if !found[tenant] {
			t.Errorf("nobody entered %s, so it proves nothing", tenant)
		}
	}
}

// Upstreams store these. The values were worked out apart from this code.
func TestLabelsNeverChange(t *testing.T) {
	p := load(t, `tenants: {"*": }`)
	for _, c := range [][3]string{
		{"acme", "t-acme-q7s3kqv5tjppo4wcutku", "c-x475gfezqh6e5gtqwi3sqiplpw"},
		{"a.b", "t-a-b-ltonkfqqwsqqarfww25u", "c-sqn5ieuz2h5ayjd4plets6paqp"},
		{"A_b", "t-a-b-6akmundvpev6vsopn6ic", "c-4uoezgg5opv3hcyysxhc6zxguf"},
		{"x-", "t-x-uiqiajdoxknowtcwhbkp", "c-yvtrjvvpuaes55eghou6rwz7bz"},
		{"abcdefghijklmnopqrstuvwxyz", "t-abcdefghijklmnopq-r72qlgmit3r6dcnrqtju", "c-rfejgfxijtw4tzqz3kxeekqsew"},
	} {
		caller := enter(t, p, token{Tenants: list(c[0])}).caller
		label, _ := caller.Lookup("tenant_label")
		id, _ := caller.Lookup("caller_id")
		expect(t, c[0], string(label)+string(id), quote(c[1])+quote(c[2]))
		if len(c[1]) > 40 || len(c[2]) > 40 {
			t.Errorf("%v: longer than 40", c)
		}
	}
}

func TestAGrantNeedsCertainty(t *testing.T) {
	p := load(t, twoOrgs)
	grant, err := p.Grant(policy.Who{{Groups: list("ops")}})
	if err != nil {
		t.Fatal(err)
	}
	if !grant.Covers(enter(t, p, token{Groups: list("ops")}).caller) || grant.Covers(enter(t, p, token{GroupsUnknown: true}).caller) {
		t.Error("it must cover the group's members, and only those known to be")
	}
	if _, err := p.Grant(policy.Who{{}}); err == nil {
		t.Error("a who that selects by nothing compiled")
	}
}

func TestACredentialsOwnTenantGivesNoMembership(t *testing.T) {
	both := list("acme", "globex")
	testSettling(t, "tenants: {acme: , globex: , ops: }", []settling{
		{"default", token{Tenants: both, DefaultTenant: "globex"}, "", "globex"},
		{"default overridden", token{Tenants: both, DefaultTenant: "globex"}, "acme", "acme"},
		{"default not a member", token{Tenants: list("acme"), DefaultTenant: "ops"}, "", "no_tenant"},
		{"only", token{Tenants: both, OnlyTenant: "globex"}, "", "globex"},
		{"only, and chosen", token{Tenants: both, OnlyTenant: "globex"}, "globex", "globex"},
		{"only overridden", token{Tenants: both, OnlyTenant: "globex"}, "acme", "no_tenant"},
		{"only not a member", token{Tenants: list("acme"), OnlyTenant: "ops"}, "", "no_tenant"},
	})
	listed := load(t, twoOrgs).Tenants(identity(token{Tenants: both, OnlyTenant: "globex"}))
	expect(t, "the tenants of a credential with only one", strings.Join(listed, " "), "globex")
	_, left := load(t, twoOrgs).Settle(identity(token{Tenants: list("acme"), OnlyTenant: "ops"}), "")
	expect(t, "the refusal after leaving that tenant", left.Message, "you do not belong to the tenant ops, and this token works only there")
}
