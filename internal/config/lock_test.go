package config

import (
	"strings"
	"testing"
)

const hintedLock = `{"format": 1, "upstreams": {"main": {"tools": {
"read": {"annotations": {"readOnlyHint": true, "destructiveHint": true}},
"append": {"annotations": {"destructiveHint": false}},
"wipe": {}
}}}}`

// loadLocked loads withServer's file, with more lines, beside a gateway.lock.
func loadLocked(t *testing.T, upstream, route, more string) (*File, error) {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, dir, "gateway.lock", hintedLock)
	return Load(writeFile(t, dir, "gateway.yaml", withServer(anyURL+upstream, route)+more), Options{})
}

func TestRulesSelectToolsByTheirLockedAnnotations(t *testing.T) {
	for _, c := range []struct{ upstream, rules, allowed string }{
		{"", anyTools, "read append wipe"},
		{"", `allow: {tools: "*", annotations: {readOnlyHint: true}}`, "read"},
		{"", `allow: {tools: [append, wipe], annotations: {destructiveHint: false}}`, "append"},
		{"", `allow: {tools: "*", annotations: {readOnlyHint: false, destructiveHint: false}}`, "append"},
		{"", anyTools + `, deny: {tools: "*", annotations: {destructiveHint: true}}`, "read append"},
		{"", anyTools + `, confine: {tools: "*", annotations: {readOnlyHint: false}, arguments: {dry_run: {one_of: [true]}}}`, "read"},
		{"tools: {wipe: {annotations: {readOnlyHint: true}}, read: {annotations: {readOnlyHint: false}}}", `allow: {tools: "*", annotations: {readOnlyHint: true}}`, "wipe"},
	} {
		tests := "tests:\n"
		for _, tool := range []string{"read", "append", "wipe", "unlocked"} {
			expect := map[bool]string{true: "allow", false: "deny"}[strings.Contains(c.allowed, tool)]
			tests += "  - {name: " + tool + ", as: {tenant: acme}, tool: " + tool + ", arguments: {}, expect: " + expect + "}\n"
		}
		if _, err := loadLocked(t, c.upstream, c.rules, "lock: gateway.lock\n"+tests); err != nil {
			t.Errorf("%s: %v", c.rules, err)
		}
	}
}

func TestMistakesAroundTheLockDoNotLoad(t *testing.T) {
	const locked, byHint = "lock: gateway.lock\n", `allow: {tools: "*", annotations: {readOnlyHint: true}}`
	for _, c := range []struct{ upstream, rules, more, want string }{
		{"", anyTools, "lock: missing.lock\n", "write it with: mcp-gateway lock"},
		{"", anyTools, "lock: gateway.yaml\n", "gateway.yaml:1:1: this is not the JSON"},
		{"", byHint, "", "annotations count only in a lock"},
		{"lock: false", byHint, locked, "annotations count only in a lock"},
		{"", `allow: {prompts: "*", annotations: {readOnlyHint: true}}`, locked, "this names none"},
		{"", `allow: {tools: "*", annotations: {}}`, locked, "name a hint"},
		{"", `allow: {tools: "*", annotations: {readOnly: true}}`, locked, "readOnlyHint"},
		{"", anyTools + `, deny: {tools: "*", annotations: {readOnlyHint: true, destructiveHint: true}}`, locked, "can never match"},
		{"", anyTools, locked + "tests: {name: t, as: {tenant: acme}, tool: unlocked, arguments: {}, expect: allow}\n", "allow"},
	} {
		if _, err := loadLocked(t, c.upstream, c.rules, c.more); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.rules, c.more, err, c.want)
		}
	}
}
