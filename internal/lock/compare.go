package lock

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"mcp-gateway/internal/rawjson"
)

// A Difference is one fact in which two versions of a server differ.
type Difference struct {
	// Subject is what the fact belongs to, such as "tool search" or "the server".
	Subject string
	// Path leads to the fact within the subject. It is empty if all of the subject is new or gone.
	Path string
	// Before and After are the values as JSON. A value that is absent is nil.
	Before, After []byte
}

// Brief words d without its values, which may be a tenant's text.
func (d Difference) Brief() string {
	what := d.Subject
	if d.Path != "" {
		what += ": " + d.Path
	}
	switch {
	case d.Before == nil:
		return what + " is new"
	case d.After == nil:
		return what + " is gone"
	}
	return what + " has changed"
}

// Compare returns every difference between two versions of a server, in a stable order.
func Compare(before, after *Server) []Difference {
	all := appendDifferences(nil, "the server", "", before.profile(), after.profile())
	for k := range Kinds {
		for _, name := range keysOfEither(before.entries[k], after.entries[k]) {
			subject, was, is := kinds[k].word+" "+quoted(name), before.entries[k][name], after.entries[k][name]
			if was == nil || is == nil {
				all = append(all, Difference{Subject: subject, Before: escaped(was), After: escaped(is)})
			} else if !bytes.Equal(was, is) {
				all = appendDifferences(all, subject, "", decode(was).(map[string]any), decode(is).(map[string]any))
			}
		}
	}
	return all
}

func appendDifferences(all []Difference, subject, path string, before, after map[string]any) []Difference {
	valueIn := func(object map[string]any, key string) []byte {
		if value, ok := object[key]; ok {
			return escaped(encode(value, ""))
		}
		return nil
	}
	for _, key := range keysOfEither(before, after) {
		here := path + quoted(key)
		was, wasObject := before[key].(map[string]any)
		is, isObject := after[key].(map[string]any)
		if wasObject && isObject {
			all = appendDifferences(all, subject, here+".", was, is)
		} else if d := (Difference{subject, here, valueIn(before, key), valueIn(after, key)}); !bytes.Equal(d.Before, d.After) {
			all = append(all, d)
		}
	}
	return all
}

func escaped(value []byte) []byte {
	if value == nil {
		return nil
	}
	return escapeInvisible(value)
}

func keysOfEither[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_$/:.{}-]{1,128}$`)

// quoted keeps a server's name from passing for other text, or from filling the screen.
func quoted(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return fmt.Sprintf("%+.128q", name)
}

// Unsafe returns the tools of locked that must not be called on live, sorted. Each
// takes other input than was reviewed, is no longer read-only, or has become
// destructive. A tool that live lacks is not among them, since nothing is known against it.
func Unsafe(locked, live *Server) (names []string) {
	for _, name := range locked.Names(Tools) {
		was, is := locked.entries[Tools][name], live.entries[Tools][name]
		if is == nil || bytes.Equal(was, is) {
			continue
		}
		before, after := Annotations(was), Annotations(is)
		moreDangerous := (before["readOnlyHint"] && !after["readOnlyHint"]) || (!before["destructiveHint"] && after["destructiveHint"])
		if moreDangerous || !reflect.DeepEqual(inputOf(was), inputOf(is)) {
			names = append(names, name)
		}
	}
	return names
}

func inputOf(tool []byte) any { return withoutWording(decode(rawjson.At(tool, "inputSchema"))) }

// withoutWording removes from a schema, or a list of schemas, what cannot change
// the calls that fit it. It looks only where a keyword holds schemas, so an
// argument named "description" stays, and so does that key inside a default.
func withoutWording(schema any) any {
	if list, ok := schema.([]any); ok {
		for _, item := range list {
			withoutWording(item)
		}
	}
	object, _ := schema.(map[string]any)
	for keyword, value := range object {
		switch keyword {
		case "title", "description", "examples", "$comment":
			delete(object, keyword)
		case "required", "enum": // some servers write these sets in another order each time
			if set, ok := value.([]any); ok {
				members := map[string]bool{}
				for _, member := range set {
					members[string(encode(member, ""))] = true
				}
				object[keyword] = members
			}
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			named, _ := value.(map[string]any)
			for _, each := range named {
				withoutWording(each)
			}
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties",
			"propertyNames", "contentSchema", "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
			withoutWording(value)
		}
	}
	return schema
}
