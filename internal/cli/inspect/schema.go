package inspect

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"mcp-gateway/internal/rawjson"
)

// Bounds on the walk through one tool's schema, whose references may loop.
const (
	maxFieldDepth = 6
	maxFields     = 5000
	maxBranches   = 64
)

// A field is an argument that a schema declares, by its path in the policy's
// spelling. A path that several alternatives declare has a field for each.
type field struct {
	path, name string
	kinds      []string // its JSON types other than null, if the schema says
	branches   []subschema
	// description is its own, or else that of the list that holds it.
	description string
	// open says that it may hold keys that the schema does not list.
	open bool
	// odd says that a key on its path cannot be written in a rule as it is.
	odd bool
	// unread says that the walk gave up inside it.
	unread bool

	// required says that the schema requires every key on the path, and optional
	// that it never requires one of them. Neither is set if that depends on an alternative.
	required, optional bool
	// wanted says that the object that holds it may require it, whether or not that object is itself required.
	wanted bool
}

// A subschema is a schema, or a part that the schema brings in by $ref, allOf, anyOf or oneOf.
type subschema struct {
	schema []byte
	// alternative says that a value may fit another branch in place of this one.
	alternative bool
}

func fieldsOf(schema []byte) []field {
	w := &schemaWalk{root: schema}
	w.children(field{branches: w.branches(schema), required: true}, 0)
	return w.fields
}

type schemaWalk struct {
	root   []byte
	fields []field
	steps  int
	top    int // the index of the argument that the walk is in
}

// branches returns schema with its alternatives and the targets of its local references.
func (w *schemaWalk) branches(schema []byte) []subschema {
	all := []subschema{{schema: schema}}
	for i := 0; i < len(all) && len(all) < maxBranches; i++ {
		b := all[i]
		if ref := b.text("$ref"); strings.HasPrefix(ref, "#/") {
			all = append(all, subschema{rawjson.At(w.root, strings.Split(ref[2:], "/")...), b.alternative})
		}
		for _, key := range []string{"anyOf", "oneOf", "allOf"} {
			for part := range rawjson.Elements(rawjson.At(b.schema, key)) {
				all = append(all, subschema{part, b.alternative || key != "allOf"})
			}
		}
	}
	return all
}

// requiredKeys returns the keys that an object may have to hold. The value is true for those that it always must.
func requiredKeys(branches []subschema) map[string]bool {
	keys := map[string]bool{}
	add := func(list []byte, always bool) {
		for _, key := range texts(list) {
			keys[key] = keys[key] || always
		}
	}
	for _, b := range branches {
		add(rawjson.At(b.schema, "required"), !b.alternative)
		add(rawjson.At(b.schema, "then", "required"), false)
		add(rawjson.At(b.schema, "else", "required"), false)
		for _, keyword := range []string{"dependentRequired", "dependencies"} {
			for _, list := range rawjson.Members(rawjson.At(b.schema, keyword)) {
				add(list, false)
			}
		}
	}
	return keys
}

func (w *schemaWalk) children(parent field, depth int) {
	required := requiredKeys(parent.branches)
	for _, b := range parent.branches {
		for key, property := range rawjson.Members(rawjson.At(b.schema, "properties")) {
			always, wanted := required[string(key)]
			child := field{
				path: string(key), name: string(key), odd: parent.odd || !plainKey.Match(key),
				required: parent.required && always, optional: parent.optional || !wanted, wanted: wanted,
			}
			if depth > 0 {
				child.path = parent.path + "." + child.path
			}
			w.add(property, child, depth+1)
		}
		if items := rawjson.At(b.schema, "items"); items != nil && depth > 0 {
			element := parent
			element.path, element.kinds, element.required = parent.path+"[]", nil, parent.required && !b.alternative
			w.add(items, element, depth+1)
		}
	}
}

func (w *schemaWalk) add(schema []byte, f field, depth int) {
	// A large argument must not hide those that follow it.
	if w.steps++; depth == 1 {
		w.top = len(w.fields)
	} else if w.steps > maxFields {
		w.fields[w.top].unread = true
		return
	}
	f.open, f.branches = true, w.branches(schema)
	for _, b := range f.branches {
		f.kinds = append(f.kinds, slices.DeleteFunc(b.types(), func(kind string) bool { return kind == "null" })...)
		if description := b.text("description"); description != "" {
			f.description = description
		}
		if rawjson.At(b.schema, "properties") != nil || rawjson.At(b.schema, "items") != nil {
			f.open = depth >= maxFieldDepth || string(rawjson.At(b.schema, "additionalProperties")) == "true"
		}
	}
	f.open = f.open && (len(f.kinds) == 0 || f.is("object") || f.is("array"))
	if w.fields = append(w.fields, f); depth < maxFieldDepth {
		w.children(f, depth)
	}
}

func (f field) is(kind string) bool { return slices.Contains(f.kinds, kind) }

// mayBe reports whether the schema names one of kinds, or names no type at all.
func (f field) mayBe(kinds ...string) bool {
	return len(f.kinds) == 0 || slices.ContainsFunc(kinds, f.is)
}

func (f field) nullable() bool {
	return slices.ContainsFunc(f.branches, func(b subschema) bool {
		return slices.Contains(b.types(), "null") || string(rawjson.At(b.schema, "nullable")) == "true"
	})
}

// enumerated reports whether the schema lists all the values that f may have.
func (f field) enumerated() bool {
	listed, unlisted := false, false
	for _, b := range f.branches {
		switch {
		case b.choices() != nil && !b.alternative:
			return true
		case b.choices() != nil:
			listed = true
		case b.alternative && slices.ContainsFunc(b.types(), func(kind string) bool { return kind != "null" }):
			unlisted = true
		}
	}
	return listed && !unlisted
}

// accepts reports whether value fits the types, choices, patterns and lengths of
// f. It ignores all other keywords, so only a false answer is certain.
func (f field) accepts(value []byte) bool {
	alternatives, fitting := 0, 0
	for _, b := range f.branches {
		switch {
		case !b.alternative && !b.accepts(value):
			return false
		case !b.alternative || b.onlyRefers():
		case b.accepts(value):
			fitting++
		default:
			alternatives++
		}
	}
	return alternatives == 0 || fitting > 0
}

// onlyRefers reports whether b leaves the type of its value to other branches.
func (b subschema) onlyRefers() bool {
	return b.types() == nil && b.choices() == nil &&
		slices.ContainsFunc([]string{"$ref", "anyOf", "oneOf", "allOf"}, func(key string) bool { return rawjson.At(b.schema, key) != nil })
}

var typeNames = map[rawjson.Kind][]string{
	rawjson.String: {"string"}, rawjson.Number: {"number", "integer"}, rawjson.Bool: {"boolean"},
	rawjson.Array: {"array"}, rawjson.Object: {"object"}, rawjson.Null: {"null"},
}

func (b subschema) accepts(value []byte) bool {
	if types := b.types(); types != nil && len(without(types, typeNames[rawjson.KindOf(value)])) == len(types) {
		return false
	}
	if choices := b.choices(); choices != nil && !slices.ContainsFunc(choices, func(choice []byte) bool { return rawjson.Equal(choice, value) }) {
		return false
	}
	text, isText := rawjson.Text(value)
	if !isText {
		return true
	}
	// A pattern that only JavaScript can compile says nothing here.
	if re, err := regexp.Compile(b.text("pattern")); err == nil && !re.MatchString(text) {
		return false
	}
	length := utf8.RuneCountInString(text)
	shortest, _ := strconv.Atoi(string(rawjson.At(b.schema, "minLength")))
	longest, err := strconv.Atoi(string(rawjson.At(b.schema, "maxLength")))
	return length >= shortest && (err != nil || length <= longest)
}

func (b subschema) text(keyword string) string {
	text, _ := rawjson.Text(rawjson.At(b.schema, keyword))
	return text
}

func (b subschema) types() []string {
	if only := b.text("type"); only != "" {
		return []string{only}
	}
	return texts(rawjson.At(b.schema, "type"))
}

// choices returns the values of enum or const, or nil if b has neither.
func (b subschema) choices() [][]byte {
	if only := rawjson.At(b.schema, "const"); only != nil {
		return [][]byte{only}
	}
	return slices.Collect(rawjson.Elements(rawjson.At(b.schema, "enum")))
}

// texts returns the strings in a JSON list.
func texts(list []byte) (all []string) {
	for element := range rawjson.Elements(list) {
		if text, ok := rawjson.Text(element); ok {
			all = append(all, text)
		}
	}
	return all
}

// inside reports whether path is outer or lies within it.
func inside(path, outer string) bool {
	return path == outer || strings.HasPrefix(path, outer+".") || strings.HasPrefix(path, outer+"[]")
}

func declares(fields []field, path string) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.path == path || (f.open && inside(path, f.path)) })
}
