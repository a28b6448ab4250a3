package inspect

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"mcp-gateway/internal/config"
)

const head = `version: 1
auth:
  issuers: {url: "https://sso.example"}
upstreams:
  app: {url: "http://127.0.0.1:1/mcp"}
`

func load(t testing.TB, text string) *config.File {
	t.Helper()
	f, err := config.Load("gateway.yaml", config.Options{Offline: true, Content: []byte(text)})
	if err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	return f
}

// diffOf returns the table with single spaces for all white space.
func diffOf(t *testing.T, before, after string) string {
	t.Helper()
	var out strings.Builder
	if err := Diff(&out, load(t, before), load(t, after), &Secrets{}); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func route(rules string) string { return "routes: {path: /mcp, upstream: app, " + rules + "}\n" }

func TestDiffShowsEveryGain(t *testing.T) {
	var many string
	for i := range 60 {
		many += fmt.Sprintf("r%d, ", i)
	}
	// In each file, <OLD|NEW> is the edit.
	for name, c := range map[string]struct{ file, want string }{
		"tools that share a row": {route(`allow: {tools: [a<|, b, c>]}`), "gains /mcp default anyone tools b, c with no limits"},
		"a deny removed":         {route(`allow: {tools: "*"}<, deny: {tools: drop}|>`), "gains /mcp default anyone tool * no longer: except drop"},
		"a rule on trial":        {route(`allow: {tools: a}, confine: {tools: a, enforce: <true|false>, arguments: {x: {pin: 1}}}`), "gains /mcp default anyone tool a no longer: x is pinned"},
		"an argument let into a closed tool": {
			route(`allow: {tools: a}, confine: {tools: a, other_arguments: forbid, arguments: {x: {pin: 1}<|, spec: {optional: true}>}}`),
			"gains /mcp default anyone tool a now: spec may be anything",
		},
		"a choice at the end of a long list": {route(`allow: {tools: a}, confine: {tools: a, arguments: {x: {one_of: [` + many + `last<|, theirs>]}}}`), `"last","theirs"]`},
		"wildcards that cross": {
			route(`allow: {tools: "get_*"}<, confine: {tools: "*_secret", arguments: {x: {pin: 1}}}|>`),
			"gains /mcp default anyone tool get_*_secret no longer",
		},
		"resources by a claim": {route(`allow: {tools: a<|, resources: "db://{claims.org}/*">}`), "gains /mcp default anyone resource db://their-org/*"},
		"a folder by email":    {route(`allow: {tools: a}, confine: {tools: a, arguments: {x: {within: "/<home|all>/{email}"}}}`), "now: x must be a path within /all/"},
		"three traits at once": {
			route(`allow: [{tools: a}<|, {who: {roles: x}, tools: b}>], deny: [{tools: b, unless: {roles: y}}, {tools: b, unless: {groups: z}}]`),
			"gains /mcp default group z and role x and role y tool b",
		},
		"a role that only the upstream reads": {"roles: {admin: {groups: [ops<|, interns>]}}\n" + route(`allow: {tools: a}`), "gains /mcp default group interns role admin"},
		"a tenant enabled":                    {"tenants: {acme: {disabled: <true|false>}}\n" + route(`allow: {tools: a}`), "gains /mcp acme anyone tool a"},
		"all other tenants":                   {"tenants: {acme: {}<|, '*': {}>}\n" + route(`allow: {tools: a}`), "gains /mcp any-other-tenant anyone tool a"},
		"a block lifted":                      {"<blocked: {subjects: dev-1}|>\n" + route(`allow: {tools: a}`), "gains /mcp default subject dev-1 tool a"},
		"a rate, beside another edit":         {route(`<rate_limit: 1/s, allow: {tools: a}|rate_limit: 9/s, allow: {tools: [a, b]}>`), "the rate limit of /mcp"},
		"trusted proxies":                     {"<|trusted_proxies: 10.0.0.0/8>\n" + route(`allow: {tools: a}`), "may not show: trusted_proxies"},
	} {
		t.Run(name, func(t *testing.T) {
			start, rest, _ := strings.Cut(c.file, "<")
			edit, end, _ := strings.Cut(rest, ">")
			was, now, _ := strings.Cut(edit, "|")
			before := head + start + was + end
			if got := diffOf(t, before, head+start+now+end); !strings.Contains(got, c.want) {
				t.Errorf("want %q in:\n%s", c.want, got)
			}
			if got := diffOf(t, before, "# moved down\n"+before); got != "Nobody gains or loses access." {
				t.Errorf("with no edit: %s", got)
			}
		})
	}
}

func crowd(tenants int, pin string) string {
	var text strings.Builder
	text.WriteString(head + "tenants:\n  odd: {vars: {ns: team-t0001}}\n")
	for i := range tenants {
		fmt.Fprintf(&text, "  t%04d: {vars: {ns: team-t%04d}}\n", i, i)
	}
	return text.String() + route(`allow: [{tools: a}, {who: {roles: [x, y]}, tools: b}], confine: {tools: "*", arguments: {ns: {pin: "`+pin+`"}}}`)
}

func TestDiffFindsTheOneTenantThatDiffersAmongMany(t *testing.T) {
	before := crowd(100, "team-{tenant}")
	if got := diffOf(t, before, crowd(100, "{vars.ns}")); !strings.Contains(got, "changes /mcp odd anyone tool a") || strings.Contains(got, "more") {
		t.Error(got)
	}
	if got := diffOf(t, before, crowd(100, "x-{tenant}")); !strings.Contains(got, `and 94 more anyone tool a was: ns is pinned to "team-{tenant}"`) {
		t.Errorf("like tenants do not share a row: %s", got)
	}
}

func BenchmarkDiffOf10000Tenants(b *testing.B) {
	before, after := load(b, crowd(10_000, "{vars.ns}")), load(b, crowd(10_000, "x-{tenant}"))
	for b.Loop() {
		if err := Diff(io.Discard, before, after, &Secrets{}); err != nil {
			b.Fatal(err)
		}
	}
}
