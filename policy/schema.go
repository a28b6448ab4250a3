package policy

import (
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// This file makes listed schemas show only what a caller may send. It is a
// courtesy to the model: nothing is enforced here.

// maxSchemaSteps bounds the subschemas visited for one rule, since references
// and alternatives can multiply.
const maxSchemaSteps = 256

func confineTool(c *Caller, entries []*confinement, tool []byte) []byte {
	if redactions(entries) != nil {
		// "[redacted]" would not fit it, and clients refuse a result that does not.
		tool = rawjson.Delete(tool, "outputSchema")
	}
	schema := rawjson.At(tool, "inputSchema")
	if !confinesArguments(entries) || rawjson.KindOf(schema) != rawjson.Object {
		return tool
	}
	rules := arguments(entries)
	edit := schemaEditor{root: schema}
	for _, a := range rules {
		edit.steps = 0
		if a.checked() {
			schema = edit.at(schema, a.path, a.required(), func(leaf []byte) []byte { return a.describe(c, leaf) })
		}
	}
	for _, named := range closers(c, entries) {
		edit.steps = 0
		schema = edit.close(schema, named)
	}
	for _, a := range rules {
		edit.steps = 0
		if a.pin != nil || a.forbid {
			schema = edit.at(schema, a.path, false, func([]byte) []byte { return nil })
		}
	}
	return rawjson.Set(tool, "inputSchema", schema)
}

type schemaEditor struct {
	root  []byte
	steps int
}

// branches applies edit to schema and to its alternatives. A local reference
// is copied in first, because other arguments may share its target.
func (e *schemaEditor) branches(schema []byte, edit func([]byte) []byte) []byte {
	e.steps++
	if e.steps > maxSchemaSteps || rawjson.KindOf(schema) != rawjson.Object {
		return schema
	}
	if ref, _ := rawjson.Text(rawjson.At(schema, "$ref")); strings.HasPrefix(ref, "#/") {
		if target := rawjson.At(e.root, strings.Split(ref[2:], "/")...); target != nil {
			return e.branches(rawjson.Merge(target, rawjson.Delete(schema, "$ref")), edit)
		}
	}
	branched := false
	schema = rawjson.MapMembers(schema, func(key, value []byte) []byte {
		if name := string(key); name != "anyOf" && name != "oneOf" && name != "allOf" {
			return value
		}
		branched = true
		return rawjson.MapElements(value, func(branch []byte) []byte { return e.branches(branch, edit) })
	})
	if (branched && rawjson.At(schema, "properties") == nil) || string(rawjson.At(schema, "type")) == `"null"` {
		return schema
	}
	return edit(schema)
}

// at replaces the schema of the argument at p, or removes it if edit returns nil.
func (e *schemaEditor) at(schema []byte, p path, required bool, edit func([]byte) []byte) []byte {
	if len(p) == 0 {
		return edit(schema)
	}
	return e.branches(schema, func(schema []byte) []byte {
		where := []string{"properties", p[0]}
		if p[0] == each {
			where = []string{"items"}
		}
		child := rawjson.At(schema, where...)
		if rawjson.KindOf(child) != rawjson.Object && required {
			child = []byte("{}")
		}
		if child != nil || len(p) == 1 {
			child = e.at(child, p[1:], required, edit)
		}
		switch {
		case child == nil && (p[0] == each || len(p) > 1):
			return schema
		case child == nil:
			return keepProperties(schema, func(name string) bool { return name != p[0] })
		case required && p[0] == each:
			schema = rawjson.Set(schema, "minItems", atLeastOne(rawjson.At(schema, "minItems")))
		case required:
			schema, child = require(schema, p[0]), rawjson.Delete(child, "default")
		}
		return rawjson.SetAt(schema, child, where...)
	})
}

func atLeastOne(count []byte) []byte {
	if n := rawjson.Rational(count); n != nil && n.Sign() > 0 {
		return count
	}
	return []byte("1")
}

func require(schema []byte, name string) []byte {
	names, quoted := slices.Collect(rawjson.Elements(rawjson.At(schema, "required"))), rawjson.Quote(name)
	if slices.ContainsFunc(names, func(n []byte) bool { return rawjson.Equal(n, quoted) }) {
		return schema
	}
	return rawjson.Set(schema, "required", rawjson.List(append(names, quoted)))
}

func keepProperties(schema []byte, keep func(name string) bool) []byte {
	return rawjson.MapMembers(schema, func(key, value []byte) []byte {
		switch string(key) {
		case "properties":
			return rawjson.MapMembers(value, func(name, property []byte) []byte { return keepIf(keep(string(name)), property) })
		case "required":
			return rawjson.MapElements(value, func(quoted []byte) []byte {
				name, _ := rawjson.Text(quoted)
				return keepIf(keep(name), quoted)
			})
		}
		return value
	})
}

// close removes the properties that no rule names.
func (e *schemaEditor) close(schema []byte, named namedTree) []byte {
	if named == nil {
		return schema
	}
	return e.branches(schema, func(schema []byte) []byte {
		if elements, ok := named[each]; ok {
			if items := rawjson.At(schema, "items"); items != nil {
				return rawjson.Set(schema, "items", e.close(items, elements))
			}
			return schema
		}
		schema = keepProperties(schema, func(name string) bool { _, ok := named[name]; return ok })
		properties := rawjson.MapMembers(rawjson.At(schema, "properties"), func(name, property []byte) []byte {
			return e.close(property, named[string(name)])
		})
		if properties != nil {
			schema = rawjson.Set(schema, "properties", properties)
		}
		return rawjson.Set(schema, "additionalProperties", []byte("false"))
	})
}

// goOnlySyntax finds what JSON Schema's ECMAScript patterns would read differently.
var goOnlySyntax = regexp.MustCompile(`\(\?[^:]|\\[pPAzQCx]|\[\[:`)

// describe writes a's checks into the schema of its argument.
func (a *argument) describe(c *Caller, schema []byte) []byte {
	if rawjson.KindOf(schema) != rawjson.Object {
		return schema
	}
	inWords := a.within != nil
	if a.oneOf != nil {
		choices, _ := a.choices(c)
		if enum := slices.Collect(rawjson.Elements(rawjson.At(schema, "enum"))); enum != nil {
			listed := rawjson.NewValueSet(enum)
			choices = slices.DeleteFunc(choices, func(choice []byte) bool { return !listed.Has(choice) })
		}
		// Validators refuse an empty enum, and with it the whole list of tools.
		if len(choices) > 0 {
			schema = rawjson.Set(schema, "enum", rawjson.List(choices))
		} else {
			schema = rawjson.Delete(schema, "enum")
			inWords = true
		}
	}
	if a.match != nil {
		if source, err := a.match.source(c); err == nil && !goOnlySyntax.MatchString(source) && rawjson.At(schema, "pattern") == nil {
			schema = rawjson.Set(schema, "pattern", rawjson.Quote(source))
		} else {
			inWords = true
		}
	}
	schema = a.max.tighten(a.min.tighten(schema, "minimum", 1), "maximum", -1)
	if inWords {
		return a.describeInWords(c, schema)
	}
	return schema
}

func (a *argument) describeInWords(c *Caller, object []byte) []byte {
	description, _ := rawjson.Text(rawjson.At(object, "description"))
	description = strings.TrimSpace(description)
	if description != "" && !strings.ContainsAny(description[len(description)-1:], ".!?") {
		description += "."
	}
	return rawjson.Set(object, "description", rawjson.Quote(strings.TrimSpace(description+" Must be "+a.expectation(c)+".")))
}

// tighten sets key unless the schema has a stricter bound, which compares as sign.
func (b *bound) tighten(schema []byte, key string, sign int) []byte {
	if b == nil {
		return schema
	}
	if listed := rawjson.Rational(rawjson.At(schema, key)); listed != nil && listed.Cmp(b.value) == sign {
		return schema
	}
	return rawjson.Set(schema, key, []byte(b.text))
}

// confinePrompt does for a prompt's list of arguments what confineTool does for a schema.
func confinePrompt(c *Caller, entries []*confinement, prompt []byte) []byte {
	listed := rawjson.At(prompt, "arguments")
	if listed == nil {
		return prompt
	}
	rules := arguments(entries)
	var closed []namedTree
	for _, named := range closers(c, entries) {
		closed = append(closed, named)
	}
	return rawjson.Set(prompt, "arguments", rawjson.MapElements(listed, func(item []byte) []byte {
		name, _ := rawjson.Text(rawjson.At(item, "name"))
		for _, named := range closed {
			if _, ok := named[name]; !ok {
				return nil
			}
		}
		for _, a := range rules {
			if a.name != name {
				continue
			}
			if a.pin != nil || a.forbid {
				return nil
			}
			if a.checked() {
				item = a.describeInWords(c, item)
			}
			if a.required() {
				item = rawjson.Set(item, "required", []byte("true"))
			}
		}
		return item
	}))
}
