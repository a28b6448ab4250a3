package config

import (
	"slices"
	"strings"
	"testing"
)

// signingIn returns minimal with an issuer and auth.login, each with more settings.
func signingIn(issuer, login string) string {
	return edited("auth:\n", "auth:\n  issuers: [{name: sso, url: \"https://sso.corp.example\", "+issuer+"}]\n"+
		"  login: {issuer: sso, client_id: gateway, "+login+"}\n") + "    allow: {tools: \"*\"}\n"
}

// wantOnlyWarning checks that content has one warning, which holds part, or none if part is empty.
func wantOnlyWarning(t *testing.T, content, part string) {
	t.Helper()
	got := mustLoad(t, content, nil).Warnings
	if (part == "" && got != nil) || (part != "" && (len(got) != 1 || !strings.Contains(got[0].Message, part))) {
		t.Errorf("got %v, want %q, for:\n%s", got, part, content)
	}
}

func TestARestrictionOnClaimsAsksForAChoiceOfUserInfo(t *testing.T) {
	const warning = "userinfo: true"
	for rules, want := range map[string]string{
		"blocked: {groups: suspended}":                                                    "gateway.yaml:13",
		"    deny: {who: {emails: \"*@x.example\"}, tools: a}":                            warning,
		"    confine: {who: {claims: {team: x}}, tools: a, arguments: {b: {pin: x}}}":     warning,
		"blocked: {roles: a}\nroles: {a: {roles: b}, b: {issuers: sso, groups: outside}}": warning,
		"blocked: {subjects: mallory}":                                                    "",
		"blocked: {issuers: static, groups: suspended}":                                   "",
		"    deny: {unless: {issuers: sso, groups: staff}, tools: a}":                     "",
		"roles: {admin: {issuers: sso, groups: leads}}":                                   "",
	} {
		wantOnlyWarning(t, signingIn("", "")+rules, want)
		wantOnlyWarning(t, signingIn("", "userinfo: true")+rules, "")
		wantOnlyWarning(t, signingIn("", "userinfo: false")+rules, "")
	}
}

func TestAnAudienceThatIDTokensHaveIsWarnedOf(t *testing.T) {
	for issuer, want := range map[string]string{
		"audience: [api, gateway]":                         "pass as bearers",
		"audience: api":                                    "",
		"audience: gateway, id_tokens: true":               "",
		"audience: gateway, claims: {audience: client_id}": "",
	} {
		wantOnlyWarning(t, signingIn(issuer, ""), want)
	}
}

func TestTheProviderMustBeAskedForARoutesScopeWithItsPrefix(t *testing.T) {
	const prefix, route = `scope_prefix: "api://app/"`, "    scopes: [notes, email]\n"
	wantOnlyWarning(t, signingIn(prefix, "scopes: notes")+route, "needs the scope api://app/notes")
	wantOnlyWarning(t, signingIn(prefix, `scopes: "api://app/notes"`)+route, "")
}

func TestAdvertisedScopesAreThoseOfTheFirstAdvertisedIssuer(t *testing.T) {
	two := func(first string) string {
		return edited("auth:\n", `auth:
  issuers:
    - {url: "https://a.example", tenants: "*", `+first+`}
    - {url: "https://b.example", tenants: "*", scope_prefix: b/}
`) + "    allow: {tools: a}\n"
	}
	wantOnlyWarning(t, two("scope_prefix: a/"), "advertise: false")
	wantOnlyWarning(t, two("advertise: false"), "")
	if got := mustLoad(t, two("advertise: false"), nil).AdvertisedScopes([]string{"notes", "email"}); !slices.Equal(got, []string{"b/notes", "email"}) {
		t.Errorf("got %q", got)
	}
}

func TestMistakesInTheKeysForProviders(t *testing.T) {
	for content, want := range map[string]string{
		signingIn("", "client_auth: header"):    "expected basic or post",
		signingIn("", "userinfo: sometimes"):    "userinfo: ",
		signingIn("discovery_url: /openid", ""): "discovery_url: ",
		signingIn(`scope_prefix: 'a"b'`, ""):    "without quotes",
	} {
		if _, err := load(content, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantOnlyWarning(t, signingIn(`discovery_url: "http://sso.internal/openid"`, ""), "plain http")
}
