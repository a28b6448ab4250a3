package inspect

import (
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// Bounds on the walk through one tool's schema, whose references may loop.
const (
	maxFieldDepth = 6
	maxFields     = 5000
)

// A field is an argument that a schema declares, by its path in the policy's spelling.
type field struct {
	path, name string
	kinds      []string // its JSON types, if the schema says
	// open says that it may hold keys that the schema does not list.
	open bool
	// odd says that a key on its path cannot be written in a rule as it is.
	odd bool
	// unread says that the walk gave up inside it.
	unread bool
}

func fieldsOf(schema []byte) []field {
	w := &schemaWalk{root: schema}
	w.children(schema, field{}, 0)
	return w.fields
}

type schemaWalk struct {
	root   []byte
	fields []field
	steps  int
	top    int // the index of the argument that the walk is in
}

// branches returns schema with its alternatives and the targets of its local references.
func (w *schemaWalk) branches(schema []byte) [][]byte {
	all := [][]byte{schema}
	for i := 0; i < len(all) && len(all) < 64; i++ {
		if ref, _ := rawjson.Text(rawjson.At(all[i], "$ref")); strings.HasPrefix(ref, "#/") {
			all = append(all, rawjson.At(w.root, strings.Split(ref[2:], "/")...))
		}
		for _, key := range []string{"anyOf", "oneOf", "allOf"} {
			all = slices.AppendSeq(all, rawjson.Elements(rawjson.At(all[i], key)))
		}
	}
	return all
}

func (w *schemaWalk) children(schema []byte, parent field, depth int) {
	for _, branch := range w.branches(schema) {
		for key, property := range rawjson.Members(rawjson.At(branch, "properties")) {
			path := string(key)
			if depth > 0 {
				path = parent.path + "." + path
			}
			w.add(property, field{path: path, name: string(key), odd: parent.odd || !plainKey.Match(key)}, depth+1)
		}
		if items := rawjson.At(branch, "items"); items != nil && depth > 0 {
			w.add(items, field{path: parent.path + "[]", name: parent.name, odd: parent.odd}, depth+1)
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
	f.open = true
	for _, branch := range w.branches(schema) {
		types := rawjson.At(branch, "type")
		for _, raw := range append(slices.Collect(rawjson.Elements(types)), types) {
			if kind, ok := rawjson.Text(raw); ok && kind != "null" {
				f.kinds = append(f.kinds, kind)
			}
		}
		if rawjson.At(branch, "properties") != nil || rawjson.At(branch, "items") != nil {
			f.open = depth >= maxFieldDepth || string(rawjson.At(branch, "additionalProperties")) == "true"
		}
	}
	f.open = f.open && (f.kinds == nil || f.is("object") || f.is("array"))
	if w.fields = append(w.fields, f); depth < maxFieldDepth {
		w.children(schema, f, depth)
	}
}

func (f field) is(kind string) bool { return slices.Contains(f.kinds, kind) }

// inside reports whether path is outer or lies within it.
func inside(path, outer string) bool {
	return path == outer || strings.HasPrefix(path, outer+".") || strings.HasPrefix(path, outer+"[]")
}

func declares(fields []field, path string) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.path == path || (f.open && inside(path, f.path)) })
}

// A risk is what an argument looks like, by its name.
type risk string

const (
	riskTenant     risk = "a tenant"
	riskNamespace  risk = "a namespace"
	riskRepository risk = "a repository"
	riskCredential risk = "an identity"
	riskUser       risk = "a user's identity"
	riskPath       risk = "a path"
	riskUnread     risk = "too large a schema to check"
)

var (
	word        = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	acronym     = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)
	runTogether = regexp.MustCompile(`(?i)(\w)(ids?|names?|slug|path|payload)\b`)
	riskyWords  = []struct {
		risk  risk
		words string
	}{
		{riskPath, "path paths file files dir dirs directory directories folder folders root cwd workdir source destination"},
		{riskCredential, "jwt claims credentials impersonate"},
		{riskTenant, "tenant tenants org orgs organization organisation account accounts customer customers company team project"},
		{riskNamespace, "namespace namespaces ns"},
		{riskRepository, "repo repos repository repositories"},
		{riskUser, "user users uid owner principal identity actor agent sub"},
	}
)

// risk is empty for a field that looks harmless. A list is judged by its elements.
func (f field) risk() risk {
	if f.unread {
		return riskUnread
	}
	if f.kinds != nil && !slices.ContainsFunc(f.kinds, func(kind string) bool { return kind != "boolean" && (kind != "array" || f.open) }) {
		return ""
	}
	name := strings.Join(word.FindAllString(acronym.ReplaceAllString(f.name, "$1 $2"), -1), " ")
	words := strings.Fields(strings.ToLower(name + " " + runTogether.ReplaceAllString(name, "$1 $2")))
	for _, candidate := range riskyWords {
		named := slices.ContainsFunc(strings.Fields(candidate.words), func(w string) bool { return slices.Contains(words, w) })
		if named && (candidate.risk != riskPath || words[len(words)-1] != "id") { // a file_id is no path
			return candidate.risk
		}
	}
	return ""
}
