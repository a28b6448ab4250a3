package lock

import (
	"strings"
	"testing"
)

func TestOnlyChangesToInputOrTowardsDangerAreUnsafe(t *testing.T) {
	const tool = `{"name":"a","description":"text","annotations":{"readOnlyHint":true},"inputSchema":{"title":"input","required":["x","y"],` +
		`"properties":{"x":{"type":"string","description":"words","default":{"title":"one"}},"y":{"anyOf":[{"enum":[1,2],"title":"choice"}]},"title":{}}}}`
	for _, c := range []struct {
		old, new string
		unsafe   bool
	}{
		{`"text"`, `"other"`, false},
		{`"words"`, `"other"`, false},
		{`"input"`, `"other"`, false},
		{`"choice"`, `"other"`, false},
		{`["x","y"]`, `["y","x"]`, false},
		{`[1,2]`, `[2,1]`, false},
		{`"name":"a"`, `"name":"b"`, false},
		{`"readOnlyHint":true`, `"readOnlyHint":true,"destructiveHint":true`, false},
		{`"readOnlyHint":true`, `"readOnlyHint":false,"destructiveHint":false`, true},
		{`"readOnlyHint":true`, `"readOnlyHint":"true"`, true},
		{`"title":{}`, `"title":{},"description":{}`, true},
		{`,"title":{}`, ``, true},
		{`"one"`, `"other"`, true},
		{`"string"`, `"array"`, true},
		{`["x","y"]`, `["x"]`, true},
		{`[1,2]`, `[1,2,3]`, true},
	} {
		locked, live := serverWith(t, tool), serverWith(t, strings.Replace(tool, c.old, c.new, 1))
		if unsafe := Unsafe(locked, live) != nil; unsafe != c.unsafe || Compare(locked, live) == nil {
			t.Errorf("from %s to %s: unsafe is %v, and the differences are %v", c.old, c.new, unsafe, Compare(locked, live))
		}
	}
	harmless, destructive := serverWith(t, `{"name":"a","annotations":{"destructiveHint":false}}`), serverWith(t, `{"name":"a"}`)
	if Unsafe(harmless, destructive) == nil || Unsafe(destructive, harmless) != nil {
		t.Error("only the tool that has become destructive is unsafe")
	}
}

func TestEachDifferenceIsNamedWithoutItsValues(t *testing.T) {
	before := serverWith(t, `{"name":"a","description":"old","inputSchema":{"properties":{}}}`, `{"name":"gone"}`)
	after := serverWith(t, `{"name":"a","description":"new","inputSchema":{"properties":{"x":{}}}}`, `{"name":"two\nlines"}`)
	after.Profile.Instructions = "hello"
	var got []string
	for _, d := range Compare(before, after) {
		got = append(got, d.Brief())
	}
	const want = `the server: instructions is new; tool a: description has changed; tool a: inputSchema.properties.x is new; tool gone is gone; tool "two\nlines" is new`
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q", got)
	}
}

func TestAReportCutsALongName(t *testing.T) {
	longest := strings.Repeat("x", 128)
	for name, want := range map[string]string{longest: longest, longest + "y": `"` + longest + `"`} {
		if got := quoted(name); got != want {
			t.Errorf("a name of %d characters is shown as %s, want %s", len(name), got, want)
		}
	}
}
