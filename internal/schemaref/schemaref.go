// Package schemaref follows the local references of a JSON Schema, and keeps
// them true when the schema is edited.
//
// [Parse] reads a schema as a [Document], in which every local reference is a
// JSON pointer. [Document.Target] follows one. After an edit, [Document.Repair]
// makes each reference mean what it meant before. The package fetches nothing,
// and leaves references to other documents alone.
package schemaref

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// A Document is a whole schema. It is not safe for concurrent use.
type Document struct{ root Schema }

// A Schema is a part of a Document. Equal pointers mean the same place.
type Schema struct {
	Raw      []byte
	children map[string]*Schema // filled in on first use, so that many lookups read Raw once
}

// Parse reads schema, which must be valid JSON.
func Parse(schema []byte) *Document {
	return &Document{Schema{Raw: withPointers(schema)}}
}

// Root returns the schema. Its anchors and inner ids are gone, so that any part of it can be copied.
func (d *Document) Root() []byte { return d.root.Raw }

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// Target returns what ref, the JSON value of a $ref, leads to. It returns nil
// if ref is absent, is not local, or leads nowhere.
func (d *Document) Target(ref []byte) *Schema {
	text, _ := rawjson.Text(ref)
	pointer, local := strings.CutPrefix(text, "#")
	if !local || (pointer != "" && pointer[0] != '/') {
		return nil
	}
	if decoded, err := url.PathUnescape(pointer); err == nil {
		pointer = decoded
	}
	s := &d.root
	for _, token := range strings.Split(pointer, "/")[1:] {
		if s = s.child(pointerEscapes.Replace(token)); s == nil {
			return nil
		}
	}
	return s
}

func (s *Schema) child(key string) *Schema {
	if s.children == nil {
		s.children = map[string]*Schema{}
		for name, value := range rawjson.Members(s.Raw) {
			s.children[string(name)] = &Schema{Raw: value}
		}
		for value := range rawjson.Elements(s.Raw) {
			s.children[strconv.Itoa(len(s.children))] = &Schema{Raw: value}
		}
	}
	return s.children[key]
}

// Copy returns s in a form that can stand elsewhere in its document. It lacks
// the keywords that belong to a root, and x-mcp-header, whose value must be unique.
func (s *Schema) Copy() []byte {
	return withoutHeaders(rawjson.MapMembers(s.Raw, func(key, value []byte) []byte {
		switch string(key) {
		case "$schema", "$id", "$defs", "definitions":
			return nil
		}
		return value
	}))
}

func withoutHeaders(schema []byte) []byte {
	if !bytes.Contains(schema, []byte("x-mcp-header")) {
		return schema
	}
	return mapSubschemas(rawjson.Delete(schema, "x-mcp-header"), func(subschema []byte, _ ...string) []byte { return withoutHeaders(subschema) })
}

// Repair returns edited, an edited form of d's root, with references that mean
// what they did in d. A target that was changed or removed is added as a
// definition. Once these copies exceed budget bytes, the rest accept any value.
func (d *Document) Repair(edited []byte, budget int) []byte {
	if !bytes.Contains(edited, []byte(`"$ref"`)) {
		return edited
	}
	r := repair{original: d, edited: Document{Schema{Raw: edited}}, container: "$defs", refs: map[*Schema][]byte{}}
	// Some validators refuse a schema that has both keywords.
	if r.edited.root.child("definitions") != nil && r.edited.root.child("$defs") == nil {
		r.container = "definitions"
	}
	edited = r.repoint(edited)
	if r.moved == nil {
		return edited
	}
	added := []byte("{")
	for i := 0; i < len(r.moved); i++ { // repoint may append to moved
		definition := []byte("{}")
		if budget -= len(r.moved[i].target.Raw); budget >= 0 {
			definition = r.repoint(r.moved[i].target.Copy())
		}
		added = append(append(append(rawjson.AppendQuote(added, r.moved[i].name), ':'), definition...), ',')
	}
	added[len(added)-1] = '}'
	return rawjson.Set(edited, r.container, rawjson.Merge(rawjson.At(edited, r.container), added))
}

type repair struct {
	original  *Document
	edited    Document
	container string             // the keyword that holds definitions
	refs      map[*Schema][]byte // the new reference to each target; nil if the old ones still hold
	moved     []definition
	lastName  int
}

type definition struct {
	name   string
	target *Schema
}

func (r *repair) repoint(schema []byte) []byte {
	if rawjson.KindOf(schema) != rawjson.Object {
		return schema
	}
	schema = mapSubschemas(schema, func(subschema []byte, _ ...string) []byte { return r.repoint(subschema) })
	ref := rawjson.At(schema, "$ref")
	target := r.original.Target(ref)
	if target == nil {
		return schema
	}
	if _, seen := r.refs[target]; !seen {
		r.refs[target] = nil
		if now := r.edited.Target(ref); now == nil || !rawjson.Same(now.Raw, target.Raw) {
			name := r.newName()
			r.refs[target] = rawjson.Quote("#/" + r.container + "/" + name)
			r.moved = append(r.moved, definition{name, target})
		}
	}
	if r.refs[target] == nil {
		return schema
	}
	return rawjson.Set(schema, "$ref", r.refs[target])
}

// newName returns an unused name for a definition. The target's own name could be that of a hidden argument.
func (r *repair) newName() string {
	for {
		r.lastName++
		name := "shared" + strconv.Itoa(r.lastName)
		if taken := r.edited.root.child(r.container); taken == nil || taken.child(name) == nil {
			return name
		}
	}
}

// mapSubschemas replaces each schema directly inside schema by what edit returns
// for it. edit also gets the keys or indexes that lead to the subschema.
func mapSubschemas(schema []byte, edit func(subschema []byte, keys ...string) []byte) []byte {
	return rawjson.MapMembers(schema, func(key, value []byte) []byte {
		switch keyword := string(key); keyword {
		case "default", "examples", "example", "enum", "const", "required":
			return value // data, in which "$ref" means nothing
		case "properties", "patternProperties", "dependentSchemas", "dependentRequired", "dependencies", "$defs", "definitions":
			return rawjson.MapMembers(value, func(name, subschema []byte) []byte { return edit(subschema, keyword, string(name)) })
		default:
			// An unknown keyword may hold schemas too, as OpenAPI's components does.
			if rawjson.KindOf(value) == rawjson.Object {
				return edit(value, keyword)
			}
			index := -1
			return rawjson.MapElements(value, func(subschema []byte) []byte {
				index++
				return edit(subschema, keyword, strconv.Itoa(index))
			})
		}
	})
}
