// Package schemagen makes random tool schemas, rules and calls, to test the
// schemas that the policy lists against real validators.
//
// All three are drawn from a few names and values, so that many calls pass both
// the rules and the schema.
package schemagen

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"mcp-gateway/authn"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/rawjson"
)

// A Case is one tool under one confine entry.
type Case struct {
	Rules string `json:"rules"`
	// Server is the server's own schema, and Listed is what the caller sees of it.
	Server json.RawMessage `json:"server"`
	Listed json.RawMessage `json:"listed"`
	// Calls leave the pinned arguments out, and the policy accepts them.
	Calls []Call `json:"calls"`
	// Pinned holds the paths of the pinned arguments.
	Pinned []string `json:"-"`
}

// A Call is the arguments that a caller sends, and those that the server gets.
type Call struct {
	Sent      json.RawMessage `json:"sent"`
	Forwarded json.RawMessage `json:"forwarded"`
}

type object = map[string]any

const file = `version: 1
auth: {issuers: {url: "https://corp.example"}}
tenants: {acme: {}}
upstreams: {app: {url: "http://app.test/mcp"}}
routes: {path: /mcp, upstream: app, allow: {tools: t}, confine: {tools: t, %s}}
`

// New returns the case of a seed. It has no calls if its rules contradict each other.
func New(seed uint64) (*Case, error) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // a test must be repeatable
	c := &Case{Server: encode(g.document())}
	c.Rules, c.Pinned = g.rules()
	f, err := config.Load("gateway.yaml", config.Options{Content: fmt.Appendf(nil, file, c.Rules)})
	if err != nil {
		return c, nil //nolint:nilerr // random rules need not load
	}
	caller, _ := f.Policy.Settle(&authn.Identity{Issuer: "https://corp.example", Subject: "dev", Tenants: []string{"acme"}, Claims: []byte("{}")}, "")
	route := f.Policy.Route("/mcp")
	list, err := route.Decide(caller, "tools/list", nil).Filter.Result(encode(object{"tools": []object{{"name": "t", "inputSchema": c.Server}}}))
	if err != nil {
		return nil, err
	}
	c.Listed = rawjson.At(slices.Collect(rawjson.Elements(rawjson.At(list, "tools")))[0], "inputSchema")
	seen := map[string]bool{}
	for range 60 {
		sent := encode(g.arguments("", c.Pinned))
		d := route.Decide(caller, "tools/call", encode(object{"name": "t", "arguments": sent}))
		if !d.Allowed || seen[string(sent)] {
			continue
		}
		seen[string(sent)] = true
		call := Call{sent, sent}
		if d.Params != nil {
			call.Forwarded = rawjson.At(d.Params, "arguments")
		}
		c.Calls = append(c.Calls, call)
	}
	return c, nil
}

func encode(value any) json.RawMessage {
	text, _ := json.Marshal(value) // the generator makes only JSON's types
	return text
}

type generator struct {
	*rand.Rand
	// targets holds references to the subschemas that are finished. A new
	// reference leads to one of them, so that no validator loops.
	targets []string
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// Each object has the same names. In the arguments themselves, spec is an object and rows is a list of objects.
var (
	scalarNames = []string{"a", "b", "org"}
	topNames    = []string{"a", "b", "org", "spec", "rows"}
)

func (g *generator) rules() (rules string, pinned []string) {
	arguments := map[string]string{}
	for range 1 + g.IntN(3) {
		arguments[pick(g, "", "", "", "spec.", "spec.", "rows[].")+pick(g, scalarNames...)] = pick(g,
			`pin: "{tenant}"`, `pin: "{tenant}"`, `pin: x`, `forbid: true`, `optional: true`, `optional: true`,
			`one_of: [x, acme, x]`, `one_of: [x, 1], optional: true`, `match: '[\w-.]\_?', optional: true`, `match: 'x|.\S+'`,
			`within: "/w/{tenant}"`, `within: "/w/{tenant}", optional: true`, `within: "/w", match: '/w/[a-z]+'`, `min: 1, max: 2, optional: true`)
	}
	var entries []string
	for _, path := range slices.Sorted(maps.Keys(arguments)) {
		entries = append(entries, `"`+path+`": {`+arguments[path]+"}")
		if strings.HasPrefix(arguments[path], "pin") {
			pinned = append(pinned, path)
		}
	}
	return "arguments: {" + strings.Join(entries, ", ") + "}" + pick(g, "", "", ", other_arguments: forbid"), pinned
}

// arguments returns an object of a call. prefix is its path in a rule's spelling.
func (g *generator) arguments(prefix string, pinned []string) object {
	o := object{}
	for _, name := range scalarNames {
		if g.oneIn(2) && !slices.Contains(pinned, prefix+name) {
			o[name] = pick[any](g, "x", "x", "x", "acme", "/w/acme/x", "y_", 1, 2, nil)
		}
	}
	if prefix == "" && g.oneIn(2) {
		o["spec"] = pick[any](g, g.arguments("spec.", pinned), g.arguments("spec.", pinned), nil)
	}
	if prefix == "" && g.oneIn(3) {
		o["rows"] = []object{g.arguments("rows[].", pinned), g.arguments("rows[].", pinned)}[:g.IntN(3)]
	}
	return o
}

func (g *generator) document() object {
	definitions := object{"Text": g.scalar(), "a/b c": g.object("", scalarNames, 1), "Named": object{"$anchor": "named", "type": "string"}}
	g.targets = append(g.targets, "#/$defs/Text", "#named")
	root := g.object("#", topNames, 0)
	if g.oneIn(8) {
		root = object{"$ref": "#/$defs/Arguments"}
		g.targets = []string{"#/$defs/Text"}
		definitions["Arguments"] = g.object("#/$defs/Arguments", topNames, 0)
	}
	root["type"], root["$defs"] = "object", definitions
	return root
}

// object returns a schema for an object. pointer is its place, or empty if nothing may refer to it.
func (g *generator) object(pointer string, names []string, depth int) object {
	below := func(keys string) string {
		if pointer == "" {
			return ""
		}
		return pointer + "/" + keys
	}
	some := func() []string {
		return slices.Compact([]string{pick(g, names...), pick(g, names...)}[:1+g.IntN(2)])
	}
	s := object{}
	if !g.oneIn(4) {
		properties := object{}
		for _, i := range g.Perm(len(names)) {
			if depth == 0 || g.oneIn(2) {
				properties[names[i]] = g.property(below("properties/"+names[i]), names[i], depth)
			}
		}
		s["properties"] = properties
	}
	for range g.IntN(3) {
		keyword := pick(g, "type", "required", "required", "additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames",
			"minProperties", "maxProperties", "dependentRequired", "dependentSchemas", "allOf", "anyOf", "oneOf", "oneOf", "not", "if", "enum")
		branch := func() object { return g.object("", names, depth+1) }
		if depth > 1 {
			branch = func() object { return object{"required": some()} }
		}
		switch keyword {
		case "type":
			s[keyword] = "object"
		case "required":
			s[keyword] = some()
		case "additionalProperties", "unevaluatedProperties":
			s[keyword] = pick[any](g, false, g.scalar())
		case "patternProperties":
			s[keyword] = object{"^[ao]": g.scalar()}
		case "propertyNames":
			s[keyword] = object{"enum": names}
		case "minProperties", "maxProperties":
			s[keyword] = 1 + g.IntN(2)
		case "dependentRequired":
			s[keyword] = object{pick(g, names...): some()}
		case "dependentSchemas":
			s[keyword] = object{pick(g, names...): branch()}
		case "allOf", "anyOf", "oneOf":
			s[keyword] = []object{branch(), pick(g, branch(), object{"required": some()})}
		case "not":
			s[keyword] = pick(g, branch(), object{"required": some()})
		case "if":
			s[keyword], s["then"], s["else"] = branch(), branch(), branch()
		case "enum":
			s[keyword] = []object{{"org": "acme"}, {"a": "x"}, {"a": "x", "b": "acme"}, {"a": "/w/acme/x"}}
		}
	}
	return s
}

func (g *generator) property(pointer, name string, depth int) any {
	nested := func(pointer string) any {
		if g.oneIn(4) {
			return pick(g, object{"$ref": "#/$defs/a~1b%20c"}, object{"$ref": "#/$defs/a~1b%20c", "required": []string{"org"}}, object{"$ref": "#"})
		}
		s := g.object(pointer, scalarNames, depth+1)
		if g.oneIn(2) {
			s["type"] = "object"
		}
		return s
	}
	switch {
	case name == "spec" && g.oneIn(3):
		return object{"anyOf": []any{nested(""), object{"type": "null"}}, "default": nil}
	case name == "spec":
		return nested(pointer)
	case name == "rows":
		return pick(g, object{"type": "array", "items": nested("")}, object{"prefixItems": []any{nested("")}}, object{"contains": nested(""), "maxContains": 1})
	}
	s := g.scalar()
	if pointer != "" {
		g.targets = append(g.targets, pointer)
	}
	return s
}

func (g *generator) scalar() any {
	if len(g.targets) > 0 && g.oneIn(3) {
		return object{"$ref": pick(g, g.targets...)}
	}
	return pick[any](g, true, object{}, object{"type": "string"}, object{"type": "string", "default": "y_"}, object{"type": []string{"string", "integer", "null"}},
		object{"anyOf": []object{{"type": "string"}, {"type": "null"}}, "default": nil}, object{"enum": []any{"x", "acme", "/w/acme/x", nil}},
		object{"const": "acme"}, object{"pattern": "^[/a]", "minLength": 2}, object{"minimum": 2}, object{"not": object{"const": "x"}},
		object{"oneOf": []object{{"pattern": "^/"}, {"maxLength": 1}}})
}
