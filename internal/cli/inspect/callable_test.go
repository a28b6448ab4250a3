package inspect

import (
	"strings"
	"testing"
)

func TestCheckLiveWarnsOfRulesThatBreakATool(t *testing.T) {
	url := serveTools(t,
		tool("link", `"properties":{"issue":{"type":"integer"},"kind":{"enum":["bug","task"]},"note":{"type":"string"}},"required":["issue"]`),
		tool("shot", `"properties":{"label":{"type":"string","pattern":"^[0-9]+$"},"size":{"anyOf":[{"type":"integer"},{"type":"null"}]}}`),
		tool("push", `"properties":{"rows":{"type":"array","items":{"$ref":"#/$defs/row"}},"extra":{"$ref":"#/$defs/row"}},"allOf":[{"required":["rows"]}],
			"$defs":{"row":{"type":"object","properties":{"key":{"type":"string"},"text":{"type":"string"}},"required":["key","text"]}}`),
		tool("find", `"properties":{"a":{"type":"string"},"b":{"type":"string"}},"anyOf":[{"required":["a"]},{"required":["b"]}]`),
	)
	const noValue = "fits both this rule and the server's schema"
	for _, c := range []struct{ tool, entry, want string }{
		{"link", `arguments: {issue: {forbid: true}}`, "issue is forbidden, but the server requires it, so no call can succeed to link"},
		{"link", `arguments: {issue: {forbid: true}}, enforce: false`, ""},
		{"link", `arguments: {note: {forbid: true}}`, ""},
		{"push", `arguments: {"rows[].key": {forbid: true}}`, "rows[].key is forbidden"},
		{"push", `arguments: {extra.key: {forbid: true}}`, ""},
		{"find", `arguments: {a: {forbid: true}}`, ""},

		{"link", `arguments: {note: {optional: true}}, other_arguments: forbid`, "other_arguments forbids issue, which the server requires"},
		{"link", `arguments: {issue: {optional: true}}, other_arguments: forbid`, ""},
		{"push", `arguments: {"rows[].key": {optional: true}}, other_arguments: forbid`, "other_arguments forbids rows[].text"},
		{"push", `arguments: {rows: {optional: true}}, other_arguments: forbid`, ""},

		{"link", `arguments: {issue: {pin: "{tenant}"}}`, noValue},
		{"link", `arguments: {issue: {pin: 7}}`, ""},
		{"link", `arguments: {issue: {within: /srv}}`, noValue},
		{"link", `arguments: {note: {max: 5, optional: true}}`, noValue},
		{"link", `arguments: {kind: {one_of: [epic, story], optional: true}}`, noValue},
		{"link", `arguments: {kind: {one_of: [epic, bug], optional: true}}`, ""},
		{"shot", `arguments: {label: {pin: "{tenant}"}}`, noValue},
		{"shot", `arguments: {label: {pin: "{subject}"}}`, ""}, // the made-up caller's subject says nothing of real ones
		{"shot", `arguments: {size: {pin: large}}`, noValue},
		{"shot", `arguments: {size: {pin: 3}}`, ""},

		{"shot", `arguments: {label: {within: "."}}`, "makes the optional label required"},
		{"shot", `arguments: {size: {max: 5}}`, "makes the optional size required"},
		{"push", `arguments: {extra.key: {one_of: k}}`, "makes the optional extra.key required"},
		{"shot", `arguments: {size: {max: 5, optional: true}}`, ""},
		{"shot", `arguments: {size: {max: 5, optional: false}}`, ""},
		{"shot", `arguments: {size: {max: 5, pin: 3}}`, ""},
		{"link", `arguments: {issue: {min: 1}}`, ""},
	} {
		got, failed := problemsOf(t, policyFor("url: "+url, `allow: {tools: "*"}, confine: {tools: `+c.tool+`, `+c.entry+`}`))
		if failed || !strings.Contains(got, c.want) || (c.want == "") != (got == "") || strings.Count(got, "\n") > 1 {
			t.Errorf("%s, %s: want the warning %q, got %q, failed: %t", c.tool, c.entry, c.want, got, failed)
		}
	}
}
