package config

import (
	"strings"
	"testing"
	"time"
)

// withProviders returns minimal with two issuers, and these keys under auth.login.
func withProviders(login string) string {
	return edited("auth:\n", `auth:
  issuers:
    - {name: a, url: "https://a.example", tenants: default}
    - {name: b, url: "https://b.example", tenants: default, scope_prefix: "api://b/", advertise: false}
  login: {`+login+"}\n") + "    allow: {tools: \"*\"}\n"
}

const firstProvider = "{label: A, issuer: a, client_id: x}"

func TestEachProviderHasItsOwnSettings(t *testing.T) {
	f := mustLoad(t, withProviders("providers: ["+firstProvider+", {label: B, issuer: b, client_id: y, scopes: email, userinfo: true}]"), nil)
	a, b := f.Login.Provider("https://a.example"), f.Login.Provider("https://b.example")
	if a.Callback != "" || a.ClientID != "x" || a.UserInfo || a.Scopes != nil || a.ScopePrefix != "" {
		t.Errorf("the first provider is %+v", a)
	}
	if b.Callback != "b" || b.ClientID != "y" || !b.UserInfo || strings.Join(b.Scopes, " ") != "openid email" || b.ScopePrefix != "api://b/" {
		t.Errorf("the second provider is %+v", b)
	}
}

func TestMistakesInProvidersAndPersonalTokens(t *testing.T) {
	second := func(entry string) string { return "providers: [" + firstProvider + ", " + entry + "]" }
	for login, want := range map[string]string{
		"providers: []": "empty",
		"client_secret: x, providers: " + firstProvider:                             "belongs in each entry",
		"providers: [" + strings.Repeat(firstProvider+", ", 17) + "]":               "the limit is 16",
		second("{issuer: b, client_id: y}"):                                         "label is missing",
		second("{label: A, issuer: b, client_id: y}"):                               "has this label",
		second("{label: " + strings.Repeat("x", 65) + ", issuer: b, client_id: y}"): "at most 64",
		second("{label: B, issuer: a, client_id: y}"):                               "has this issuer",
		second("{label: B, issuer: static, client_id: y}"):                          "one of auth.issuers",
		second(`{label: B, issuer: "https://b.example", client_id: y}`):             "give the issuer a name",
		"issuer: a, client_id: x, personal_tokens: false":                           "expected a mapping",
		"issuer: a, client_id: x, personal_tokens: {who: []}":                       "empty",
		"issuer: a, client_id: x, personal_tokens: {max_life: 400d}":                "366d",
		"issuer: a, client_id: x, personal_tokens: {who: {groups: staff}}":          "must name issuers",
	} {
		if _, err := load(withProviders(login), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", login, err, want)
		}
	}
}

func TestWarningsAreForEachProvider(t *testing.T) {
	file := withProviders("providers: [{label: A, issuer: a, client_id: x, userinfo: false}, {label: B, issuer: b, client_id: y}]")
	wantOnlyWarning(t, file+"blocked: {issuers: b, groups: suspended}", "userinfo: true")
	wantOnlyWarning(t, file+"blocked: {issuers: a, groups: suspended}", "")
}

func TestPersonalTokensAreOffUnlessSetAndNeedNoBroker(t *testing.T) {
	if got := mustLoad(t, signingIn("", ""), nil).Login.PersonalTokens; got != nil {
		t.Errorf("got %+v without the key", got)
	}
	file := signingIn("", "personal_tokens: {}, token_life: 5m")
	wantOnlyWarning(t, file, "")
	if got := mustLoad(t, file, nil).Login.PersonalTokens.MaxLife; got != 90*24*time.Hour {
		t.Errorf("max_life is %v by default", got)
	}
}
