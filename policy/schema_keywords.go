package policy

import (
	"slices"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// keywords holds the members of a schema object in their order, so that many
// edits cost one reading and one copy. A schema that is not edited keeps its bytes.
type keywords struct {
	raw     []byte
	order   []string
	values  map[string][]byte // nil for a member that was removed
	changed bool
}

// parseKeywords reads object. Any other value counts as an empty object.
func parseKeywords(object []byte) *keywords {
	s := &keywords{raw: object, values: map[string][]byte{}}
	for key, value := range rawjson.Members(object) {
		name := string(key)
		s.order, s.values[name] = append(s.order, name), value
	}
	return s
}

func (s *keywords) get(key string) []byte { return s.values[key] }

func (s *keywords) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return s.values[key] != nil })
}

func (s *keywords) set(key string, value []byte) {
	old, known := s.values[key]
	if rawjson.Same(old, value) {
		return
	}
	if !known {
		s.order = append(s.order, key)
	}
	s.values[key], s.changed = value, true
}

func (s *keywords) remove(keys ...string) {
	for _, key := range keys {
		s.set(key, nil)
	}
}

// setUnlessEmpty removes key if an edit has emptied its value. Older drafts refuse an empty list of names.
func (s *keywords) setUnlessEmpty(key string, value []byte) {
	if !rawjson.Same(value, s.get(key)) && rawjson.Empty(value) {
		value = nil
	}
	s.set(key, value)
}

func (s *keywords) bytes() []byte {
	if !s.changed {
		return s.raw
	}
	out := append(make([]byte, 0, len(s.raw)+64), '{')
	for _, key := range s.order {
		if s.values[key] == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(rawjson.AppendQuote(out, key), ':'), s.values[key]...)
	}
	return append(out, '}')
}

// annotations are the keywords that describe a value and do not judge it.
var annotations = []string{"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"}

// merge makes s demand what schema does as well. The annotations of s win.
func (s *keywords) merge(schema []byte) {
	other := parseKeywords(schema)
	clashes := slices.ContainsFunc(other.order, func(key string) bool {
		return s.get(key) != nil && !slices.Contains(annotations, key) && !rawjson.Same(s.get(key), other.get(key))
	})
	if clashes || string(schema) == "false" {
		s.conjoin(schema)
		return
	}
	for _, key := range other.order {
		if s.get(key) == nil {
			s.set(key, other.get(key))
		}
	}
}

// conjoin adds schemas to allOf.
func (s *keywords) conjoin(schemas ...[]byte) {
	if len(schemas) > 0 {
		s.set("allOf", rawjson.List(append(slices.Collect(rawjson.Elements(s.get("allOf"))), schemas...)))
	}
}

// require adds names to required.
func (s *keywords) require(names []string) {
	all := texts(s.get("required"))
	listed, before := make(map[string]bool, len(all)), len(all)
	for _, name := range all {
		listed[name] = true
	}
	for _, name := range names {
		if !listed[name] {
			all, listed[name] = append(all, name), true
		}
	}
	if len(all) > before {
		s.set("required", rawjson.QuoteAll(all))
	}
}

// types returns the types that s names, or nil if it names none.
func (s *keywords) types() []string {
	if name, ok := rawjson.Text(s.get("type")); ok {
		return []string{name}
	}
	return texts(s.get("type"))
}

// admitsType reports whether the keyword type lets name by. It knows OpenAPI's nullable, as some validators do.
func (s *keywords) admitsType(name string) bool {
	types := s.types()
	return types == nil || slices.Contains(types, name) || (name == "null" && string(s.get("nullable")) == "true")
}

// addSentence appends to the description.
func (s *keywords) addSentence(sentence string) {
	description, _ := rawjson.Text(s.get("description"))
	description = strings.TrimSpace(description)
	if description != "" && !strings.ContainsAny(description[len(description)-1:], ".!?") {
		description += "."
	}
	s.set("description", rawjson.Quote(strings.TrimSpace(description+" "+sentence)))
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

// keepTexts filters a JSON list of strings.
func keepTexts(list []byte, keep func(string) bool) []byte {
	return rawjson.MapElements(list, func(element []byte) []byte {
		text, _ := rawjson.Text(element)
		return keepIf(keep(text), element)
	})
}
