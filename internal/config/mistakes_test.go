package config_test

import (
	"fmt"
	"strings"
	"testing"

	"mcp-gateway/internal/config"
)

func TestRulesThatWouldQuietlyDoNothingAreNamed(t *testing.T) {
	const file = `version: 1
auth: {tokens: {subject: a, token: a-token-of-16-characters%s}}
tenants: {acme: {}}
upstreams: {u: {url: "http://u/mcp"}%s}
routes: {path: /mcp, upstream: u, allow: {tools: t%s}%s}`
	const inAcme = ", tenant: acme"
	for _, c := range []struct{ token, upstreams, allow, route, want string }{
		{"", "", "", "", "warning: the token of a is in no tenant"},
		{inAcme, `, v: {url: "http://v/mcp"}`, "", "", "warning: no route uses the upstream v"},
		{inAcme, `, v: {url: "http://u/mcp"}`, "", ", dedicated: {acme: v}", "warning: the upstream v is dedicated, but has the same url as the shared u"},
		{inAcme, "", `, methods: "tasks/*"`, "", "warning: this allows tasks/list"},
		{inAcme, "", "", ", confine: {tools: t, redact: job.payload}", `warning: redact "job.payload" hides only a key that has a dot in it`},
		{inAcme, "", "", `, confine: {tools: t, redact: "pay*"}`, `: redact "pay*" can never match`},
		{inAcme, "", "", ", confine: {tools: t, arguments: {a: {pin: tenant}}}", `: pin: this would pin the word itself for all callers; write "{tenant}"`},
		{inAcme, "", "", `, confine: {tools: t, arguments: {a: "{tenant}"}}`, ": a: expected a rule such as {pin: VALUE}"},
	} {
		f, err := config.Load("g.yaml", config.Options{Content: fmt.Appendf(nil, file, c.token, c.upstreams, c.allow, c.route)})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(f.Warnings)
		}
		if !strings.Contains(got, c.want) || strings.HasPrefix(c.want, "warning") != (err == nil) {
			t.Errorf("got %s\nwant %s", got, c.want)
		}
	}
}

func TestTheAdminPageIsNotOpenToEveryTenantsAdminsByAccident(t *testing.T) {
	_, err := config.Load("g.yaml", config.Options{Content: []byte(`version: 1
auth:
  issuers: {url: "https://sso.example"}
  login: {issuer: "https://sso.example", client_id: c}
admin: {who: {roles: admin}}
tenants: {acme: {}, globex: {}}
upstreams: {u: {url: "http://u/mcp"}}
routes: {path: /mcp, upstream: u}`)})
	if want := "g.yaml:5:14: who: this matches callers of any tenant"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v\nwant %s", err, want)
	}
}

func TestLimitsThatCannotBeMeantAreNamed(t *testing.T) {
	const file = `version: 1
auth: {issuers: {url: "https://sso.example"}}
tenants: {acme: {}, globex: {}}
upstreams: {u: {url: "http://u/mcp"}}
routes: {path: /mcp, upstream: u, allow: {tools: t}}
limits: `
	for limits, want := range map[string]string{
		"{memory: 512}":      "this is 512 bytes, and the least is 1MiB",
		"{memory: 1.5GiB}":   "a size is a whole number",
		"{connections: 900}": "warning: one tenant may hold 2560 calls and streams",
		"{connections: 900, tenant_calls: 100, tenant_streams: 200}": "[]",
	} {
		f, err := config.Load("g.yaml", config.Options{Content: []byte(file + limits)})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(f.Warnings)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s\nwant %s", limits, got, want)
		}
	}
}
