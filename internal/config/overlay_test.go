package config

import (
	"strings"
	"testing"
)

// withServer is a file for any tenant, whose one upstream and route have the given keys.
func withServer(upstream, route string) string {
	return `version: 1
auth: {tokens: {subject: ci, tenant: acme, token: a-token-of-16-characters}}
tenants: {"*": {vars: {root: "/srv/{tenant}", mine: "{subject}"}}}
upstreams: {main: {` + upstream + `}}
routes: {path: /mcp, upstream: main, ` + route + `}
`
}

const (
	anyURL   = `url: "http://127.0.0.1:3000/mcp", `
	anyTools = `allow: {tools: "*"}`
)

func TestMistakesInOverlaysAndCommandsDoNotLoad(t *testing.T) {
	for settings, want := range map[string]string{
		anyURL + `instructions: `:                                   "has no value",
		anyURL + `instructions: [a]`:                                "expected a single value",
		anyURL + `output_schemas: never`:                            "true or false",
		anyURL + `tools: [a]`:                                       "expected a mapping",
		anyURL + `tools: {a: b}`:                                    "expected a mapping",
		anyURL + `tools: {"a*": {name: b}}`:                         "exact name",
		anyURL + `tools: {a: {name: ""}}`:                           "empty",
		anyURL + `tools: {a: {name: "b c"}}`:                        "1 to 128 letters",
		anyURL + `tools: {a: {name: x}, b: {name: x}}`:              "a and b would both be listed as x",
		anyURL + `tools: {a: {name: x}, b: {name: X}}`:              "would both be listed",
		anyURL + `tools: {a: {name: b}, b: {description: d}}`:       "would both be listed",
		anyURL + `tools: {b: {description: d}, a: {name: b}}`:       "would both be listed",
		anyURL + `tools: {a: {annotations: {readOnly: true}}}`:      "readOnlyHint",
		anyURL + `tools: {a: {annotations: {readOnlyHint: 1}}}`:     "true or false",
		anyURL + `ephemeral: true`:                                  "goes with command",
		`command: [server, "{claims.job}"]`:                         "per: caller",
		`command: [server, "{claims.job}"], ephemeral: true`:        "per: caller",
		`command: ["/bin/{claims.job}"], per: caller`:               "may not choose the program",
		`command: "{vars.mine}", per: caller`:                       "may not choose the program",
		`command: [server, "{vars.root}/{vars.mine}"], per: caller`: "{vars.mine} depends on the caller",
	} {
		if _, err := load(withServer(settings, anyTools), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

// wantWarning checks that content loads with one warning that holds want, or with none if want is empty.
func wantWarning(t *testing.T, content, want string) {
	t.Helper()
	warnings := mustLoad(t, content, nil).Warnings
	if got := Errors(warnings).Error(); len(warnings) != min(len(want), 1) || !strings.Contains(got, want) {
		t.Errorf("%s\ngot the warnings %q, want %q", content, got, want)
	}
}

func TestArgumentsThatTwoTenantsCouldShareAreWarnedOf(t *testing.T) {
	for settings, want := range map[string]string{
		`command: [s, "/w/{claims.job}"]`:                                  "the same {claims.job} get the same path",
		`command: [s, "{tenant}"], dir: "/w/{subject}"`:                    "the same {subject} get the same path",
		`command: [s, "--tenant={tenant}", "/w/{claims.job}"]`:             "the same {claims.job} get the same path",
		`command: [s], env: {DATA: "/w/{claims.job}"}`:                     "the same {claims.job} get the same path",
		`command: [s, "/w/{tenant}-{claims.job}"]`:                         "where {tenant} ends and {claims.job} begins",
		`command: [s], dir: "/w/{tenant}/{subject}{claims.job}"`:           "where {subject} ends",
		`command: [s, "/w/{tenant}/{claims.job}", "/inside/{claims.job}"]`: "",
		`command: [s, "{tenant_label}-{claims.job}", "--user={email}"]`:    "",
		`command: [s, "{vars.root}/{claims.job}"], dir: "/w/{caller_id}"`:  "",
	} {
		wantWarning(t, withServer("per: caller, "+settings, anyTools), want)
	}

	// A variable with one value for all tenants does not tell them apart.
	content := withServer(`per: caller, command: [s, "{vars.root}/{claims.job}"]`, anyTools)
	warnings := mustLoad(t, strings.Replace(content, "/srv/{tenant}", "/srv", 1), nil).Warnings
	if got := Errors(warnings).Error(); !strings.Contains(got, "the same {claims.job} get the same path") {
		t.Errorf("got the warnings %q, want one about the shared path", got)
	}
}

func TestARuleThatUsesANewNameIsWarnedOf(t *testing.T) {
	const renames = anyURL + `tools: {wipe: {name: clear}, a: {name: b}, b: {name: a}, c: {}, C: {}}`
	for rules, want := range map[string]string{
		`allow: {tools: clear}`:                                "clear is the name that clients see for the tool wipe",
		anyTools + `, deny: {tools: clear}`:                    "rules use the server's own name",
		anyTools + `, confine: {tools: clear, redact: secret}`: "rules use the server's own name",
		`allow: {tools: [wipe, a, b, c]}`:                      "",
	} {
		wantWarning(t, withServer(renames, rules), want)
	}
}
