package schemaref

import (
	"testing"

	"mcp-gateway/internal/rawjson"
)

func TestTargetFollowsLocalPointers(t *testing.T) {
	d := Parse([]byte(`{"$defs":{"a/b ~":1},"anyOf":[2,3]}`))
	for ref, want := range map[string]string{
		`"#/$defs/a~1b%20~0"`: "1", `"#/anyOf/1"`: "3", `"#"`: string(d.Root()),
		`"#/anyOf/2"`: "", `"#name"`: "", `"https://schemas.example/a#/anyOf/1"`: "", `7`: "",
	} {
		got := ""
		if target := d.Target([]byte(ref)); target != nil {
			got = string(target.Raw)
		}
		if got != want {
			t.Errorf("%s leads to %q, want %q", ref, got, want)
		}
	}
}

// anchored holds schemas with ids or anchors, each with the form that Parse gives it.
var anchored = map[string]string{
	`{"items":{"$ref":"#n"},"$defs":{"a":{"$anchor":"n"}}}`:                    `{"items":{"$ref":"#/$defs/a"},"$defs":{"a":{}}}`,
	`{"items":{"$ref":"#n"},"definitions":{"a":{"$id":"#n"}}}`:                 `{"items":{"$ref":"#/definitions/a"},"definitions":{"a":{}}}`,
	`{"$id":"https://s.example/r","not":{"$ref":"r#/items"},"items":{}}`:       `{"$id":"https://s.example/r","not":{"$ref":"#/items"},"items":{}}`,
	`{"items":{"$id":"inner","not":{"$ref":"#/items"},"items":{}}}`:            `{"items":{"not":{"$ref":"#/items/items"},"items":{}}}`,
	`{"$dynamicAnchor":"n","items":{"$dynamicRef":"#n"}}`:                      `{"items":{"$ref":"#"}}`,
	`{"properties":{"$id":{}},"const":{"$id":"a"},"$ref":"https://s.example"}`: `{"properties":{"$id":{}},"const":{"$id":"a"},"$ref":"https://s.example"}`,
}

func TestParseTurnsAnchorsIntoPointers(t *testing.T) {
	for schema, want := range anchored {
		if got := string(Parse([]byte(schema)).Root()); got != want {
			t.Errorf("%s:\n got %s\nwant %s", schema, got, want)
		}
	}
}

func TestRepairKeepsTheMeaningOfReferences(t *testing.T) {
	for _, c := range []struct {
		name, schema, want string
		budget             int
	}{
		{"an untouched target", `{"not":1,"items":{"$ref":"#/then"},"then":{}}`, `{"items":{"$ref":"#/then"},"then":{}}`, 100},
		{
			"a removed target", `{"not":{"type":"string","x-mcp-header":"A"},"items":{"$ref":"#/not"}}`,
			`{"items":{"$ref":"#/$defs/shared1"},"$defs":{"shared1":{"type":"string"}}}`, 100,
		},
		{
			"a target that refers to itself", `{"not":{"items":{"$ref":"#/not"}},"items":{"$ref":"#/not"}}`,
			`{"items":{"$ref":"#/$defs/shared1"},"$defs":{"shared1":{"items":{"$ref":"#/$defs/shared1"}}}}`, 100,
		},
		{
			"an older draft, in which the name is taken", `{"not":{},"items":{"$ref":"#/not"},"definitions":{"shared1":true}}`,
			`{"items":{"$ref":"#/definitions/shared2"},"definitions":{"shared1":true,"shared2":{}}}`, 100,
		},
		{"no budget", `{"not":{"type":"string"},"items":{"$ref":"#/not"}}`, `{"items":{"$ref":"#/$defs/shared1"},"$defs":{"shared1":{}}}`, 5},
	} {
		d := Parse([]byte(c.schema))
		if got := string(d.Repair(rawjson.Delete(d.Root(), "not"), c.budget)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func FuzzRepair(f *testing.F) {
	for schema := range anchored {
		f.Add([]byte(schema))
	}
	f.Add([]byte(`{"not":{"$ref":"#/items"},"items":{"$ref":"#"}}`))
	f.Fuzz(func(t *testing.T, schema []byte) {
		if rawjson.Check(schema) != nil || rawjson.KindOf(schema) != rawjson.Object {
			return
		}
		d := Parse(schema)
		if err := rawjson.Check(d.Root()); err != nil {
			t.Fatalf("%s was read as %s: %v", schema, d.Root(), err)
		}
		repaired := Parse(d.Repair(rawjson.Delete(d.Root(), "items"), 1<<20))
		before, after := rawjson.At(d.Root(), "not", "$ref"), rawjson.At(repaired.Root(), "not", "$ref")
		if d.Target(before) != nil && repaired.Target(after) == nil {
			t.Errorf("%s has a dangling reference after the repair: %s", schema, repaired.Root())
		}
	})
}
