package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// withAuth returns a file with two tenants and these keys under auth.
func withAuth(keys string) string {
	return `version: 1
auth: {` + keys + `}
tenants: {acme: {}, globex: {}}
upstreams: {u: {url: "http://u/mcp"}}
routes: {path: /mcp, upstream: u, allow: {tools: t}}
`
}

func TestMistakesInAHeaderOrTheDelegateAreNamed(t *testing.T) {
	const (
		app = `name: app, url: "https://app.example/me"`
		sso = `url: "https://sso.example"`
	)
	var many []string
	for i := range 17 {
		many = append(many, fmt.Sprint("X-", i))
	}
	for keys, want := range map[string]string{
		`delegate: {` + app + `}`:                                              "the key headers is missing",
		`delegate: {` + app + `, headers: []}`:                                 "this list is empty",
		`delegate: {` + app + `, headers: [Cookie, authorization]}`:            "Authorization is for bearer tokens",
		`delegate: {` + app + `, headers: Proxy-Authorization}`:                "cannot carry a credential",
		`delegate: {` + app + `, headers: mcp-param-key}`:                      "Mcp-Param-Key has another meaning",
		`delegate: {` + app + `, headers: traceparent}`:                        "cannot carry a credential",
		`delegate: {` + app + `, headers: Host}`:                               "cannot carry a credential",
		`delegate: {` + app + `, headers: "X-Key: 1"}`:                         "with no colon or value",
		`delegate: {` + app + `, headers: [` + strings.Join(many, ", ") + `]}`: "at most 16 headers",
		`delegate: {` + app + `, headers: Cookie, cache: 2h}`:                  "at most 1h",
		`delegate: {` + app + `, headers: Cookie, claims: {audience: aud}}`:    "no audience to check",
		`delegate: {` + app + `, headers: Cookie, tenants: initech}`:           `there is no tenant "initech"`,
		`delegate: {name: "a b", url: "https://a.example", headers: Cookie}`:   "expected 1 to 64 letters",
		`delegate: {name: app, url: "ftp://a.example", headers: Cookie}`:       "expected a URL",
		`delegate: {name: app, url: "http://a.example", headers: Cookie}`:      "warning: this is plain http",

		`delegate: {` + app + `, headers: Cookie}, issuers: {` + sso + `, tenants: acme}`:                                      "the delegate must list the tenants",
		`delegate: {` + app + `, headers: Cookie, tenants: acme}, issuers: {` + sso + `}`:                                      "each must list the tenants",
		`delegate: {` + app + `, headers: Cookie, tenants: acme}, issuers: {` + sso + `, name: "delegate:app", tenants: acme}`: "already called",
		`delegate: {` + app + `, headers: x-jwt, tenants: acme}, issuers: {` + sso + `, header: X-JWT, tenants: acme}`:         "would never get it",
		`delegate: {` + app + `, headers: Cookie}, login: {issuer: "delegate:app", client_id: c}`:                              `there is no issuer "delegate:app"`,

		`issuers: {` + sso + `, header: Authorization}`:                                          "Authorization is for bearer tokens",
		`issuers: {` + sso + `, header: cookie}`:                                                 "use auth.delegate",
		`issuers: {` + sso + `, header: Mcp-Name}`:                                               "cannot carry a credential",
		`issuers: {` + sso + `, header: X-Jwt, advertise: true}`:                                 "count only in its header",
		`issuers: {` + sso + `, header: X-Jwt, introspection: {client_id: c, client_secret: s}}`: "no opaque tokens",
	} {
		f, err := load(withAuth(keys), nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(f.Warnings)
		}
		if !strings.Contains(got, want) || strings.HasPrefix(want, "warning") != (err == nil) {
			t.Errorf("%s\ngot %s\nwant %s", keys, got, want)
		}
	}
}

func TestADelegateAloneIsTheDefaultIssuerOfTests(t *testing.T) {
	f := mustLoad(t, withAuth(`delegate: {name: app, url: "https://app.example/me", headers: [x-api-key, cookie, Cookie], tenants: acme}`)+`
tests:
  - {name: its own tenant, as: {tenant: acme}, route: /mcp, tool: t, expect: allow}
  - {name: another tenant, as: {tenant: globex}, route: /mcp, tool: t, expect: deny}
  - {name: by name, as: {issuer: "delegate:app", tenant: globex}, route: /mcp, tool: t, expect: deny}
`, nil)
	if f.Tests != 3 || f.Delegate.Cache != 30*time.Second || !slices.Equal(f.Delegate.Headers, []string{"Cookie", "X-Api-Key"}) {
		t.Errorf("got %d tests and the delegate %+v", f.Tests, f.Delegate)
	}
}

func TestAnOfflineLoadDoesWithoutTheDelegatesVariables(t *testing.T) {
	file := withAuth(`delegate: {name: app, url: "${WHOAMI}", headers: "${HEADER}", cache: "${CACHE}"}`)
	if _, err := Load("gateway.yaml", Options{Content: []byte(file), Offline: true, LookupEnv: environment(nil)}); err != nil {
		t.Error(err)
	}
}
