package config

import (
	"fmt"
	"strings"
	"testing"
)

// withMount is a file whose combined route, on line 7, has the given keys. The routes /a and /b allow the given rules.
func withMount(keys, ofA, ofB string) string {
	return `version: 1
auth: {tokens: {subject: ci, token: a-token-of-16-characters}}
upstreams: {main: {url: "http://127.0.0.1:3000/mcp"}}
routes:
  - {path: /a, upstream: main, allow: {` + ofA + `}}
  - {path: /b, upstream: main, allow: {` + ofB + `}}
  - {path: /mcp, ` + keys + `}
  - {path: /other, mount: {a: /a}}
`
}

func TestMistakesInAMountDoNotLoad(t *testing.T) {
	var many []string
	for i := range maxMembers + 1 {
		many = append(many, fmt.Sprintf("k%d: /a", i))
	}
	for keys, want := range map[string]string{
		`mount: {a: /aa}`:                               "there is no route /aa",
		`mount: {a: /other}`:                            "/other is a combined route itself",
		`mount: {a: /mcp}`:                              "/mcp is a combined route itself",
		`mount: {a: /a, b: /a}`:                         "already mounted as a",
		`mount: {}`:                                     "empty",
		`mount: {a_b: /a}`:                              "1 to 20 lower-case",
		`mount: {A: /a}`:                                "1 to 20 lower-case",
		`mount: {a: {prefix: false}}`:                   "route",
		`mount: {a: /a}, upstream: main`:                "upstream",
		`mount: {a: /a}, allow: {tools: x}`:             "allow",
		`upstream: main, search: true`:                  "mount",
		`mount: {b: {route: /b, prefix: false}}`:        `/b allows the prompts "*"`,
		`mount: {` + strings.Join(many, ", ") + `}`:     "the limit is 100",
		`mount: {a: {route: /a, prefix: false}, b: /b}`: "the tool b_read could be that of a or of b",
	} {
		_, err := load(withMount(keys, "tools: [read, b_read]", `tools: read, prompts: "*"`), nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "gateway.yaml:7:") {
			t.Errorf("%.80s: got %v, want %q on line 7", keys, err, want)
		}
	}
	_, err := load(withMount(`mount: {a: {route: /a, prefix: false}, b: {route: /b, prefix: false}}`, "tools: read", "tools: read"), nil)
	if err == nil || !strings.Contains(err.Error(), "the tool read could be that of b or of a") {
		t.Errorf("two members without a prefix share a name, and the error is %v", err)
	}
}

func TestLongNamesAndSharedURIsOfAMountAreWarnedOf(t *testing.T) {
	const both = `mount: {a: /a, b: /b}`
	long := "tools: " + strings.Repeat("x", longestSafeName-len("b_")+1)
	wantWarning(t, withMount(both, "tools: read", long), "some clients cut or drop")
	wantWarning(t, withMount(both, "tools: read", long[:len(long)-1]), "")
	wantWarning(t, withMount(both+", search: true", "tools: read", long), "")
	wantWarning(t, withMount(both, `resources: "docs://*"`, `resources: "docs://{tenant}/*"`), "overlap")
	wantWarning(t, withMount(both, `resources: "docs://*"`, `resources: "jobs://*"`), "")
}
