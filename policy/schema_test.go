package policy_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/rawjson"
)

// listedSchema returns what the caller sees of the input schema of the tool t.
func (s session) listedSchema(t testing.TB, schema string) string {
	t.Helper()
	result := filtered(t, s.decide("tools/list", "").Filter, `{"tools":[{"name":"t","inputSchema":`+schema+`}]}`)
	return string(rawjson.At(slices.Collect(rawjson.Elements(rawjson.At([]byte(result), "tools")))[0], "inputSchema"))
}

func TestSchemasThatRealLibrariesWrite(t *testing.T) {
	const pinOrg = `arguments: {org: {pin: "{tenant}"}}`
	for _, c := range []struct {
		name, rules, server, listed string
		accepts, refuses            []string
	}{
		{
			name: "a reference to a pinned argument", rules: pinOrg,
			server:  `{"properties":{"org":{"type":"string"},"note":{"$ref":"#/properties/org"}},"required":["org"]}`,
			listed:  `{"properties":{"note":{"$ref":"#/$defs/shared1"}},"$defs":{"shared1":{"type":"string"}}}`,
			accepts: list(`{}`, `{"note":"x"}`), refuses: list(`{"note":1}`),
		},
		{
			name: "a reference to a narrowed argument", rules: `arguments: {repo: {one_of: x}}`,
			server:  `{"properties":{"repo":{"type":"string"},"note":{"$ref":"#/properties/repo"}}}`,
			listed:  `{"properties":{"repo":{"type":"string","enum":["x"]},"note":{"$ref":"#/$defs/shared1"}},"required":["repo"],"$defs":{"shared1":{"type":"string"}}}`,
			accepts: list(`{"repo":"x","note":"y"}`), refuses: list(`{"repo":"y"}`),
		},
		{
			name: "no other arguments, over anyOf", rules: `arguments: {a: {optional: true}, b: {optional: true}}, other_arguments: forbid`,
			server:  `{"properties":{"a":{},"b":{},"c":{}},"anyOf":[{"required":["a"]},{"required":["b"]},{"required":["c"]}]}`,
			listed:  `{"properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}],"additionalProperties":false}`,
			accepts: list(`{"a":1}`, `{"b":1}`), refuses: list(`{}`, `{"a":1,"c":1}`),
		},
		{
			name: "no other arguments, over allOf", rules: `arguments: {a: {optional: true}, b: {optional: true}}, other_arguments: forbid`,
			server:  `{"allOf":[{"properties":{"a":{"type":"integer"}}},{"properties":{"b":{},"c":{}}}]}`,
			listed:  `{"allOf":[{"properties":{"a":{"type":"integer"}}},{"properties":{"b":{}}}],"properties":{"a":{},"b":{}},"additionalProperties":false}`,
			accepts: list(`{"a":1,"b":1}`), refuses: list(`{"a":"x"}`, `{"c":1}`),
		},
		{
			name: "a pin under allOf", rules: pinOrg,
			server:  `{"allOf":[{"properties":{"org":{},"a":{}}},{"required":["org","a"]}],"required":["org"]}`,
			listed:  `{"allOf":[{"properties":{"a":{}}},{"required":["a"]}]}`,
			accepts: list(`{"a":1}`), refuses: list(`{}`),
		},
		{
			name: "a pin in dependentRequired", rules: pinOrg,
			server:  `{"dependentRequired":{"a":["org","b"],"c":["org"],"org":["d"]}}`,
			listed:  `{"dependentRequired":{"a":["b"]},"required":["d"]}`,
			accepts: list(`{"a":1,"b":1,"d":1}`, `{"c":1,"d":1}`), refuses: list(`{"a":1,"d":1}`, `{}`),
		},
		{
			name: "an optional choice whose default is null", rules: `arguments: {a: {one_of: [x, z], optional: true}}`,
			server:  `{"properties":{"a":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null}}}`,
			listed:  `{"properties":{"a":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null,"enum":["x","z",null]}}}`,
			accepts: list(`{}`, `{"a":null}`, `{"a":"x"}`), refuses: list(`{"a":"w"}`),
		},
		{
			name: "an optional choice whose default is refused", rules: `arguments: {a: {one_of: x, optional: true}}`,
			server:  `{"properties":{"a":{"type":"string","default":"w","examples":["w","x"]}}}`,
			listed:  `{"properties":{"a":{"type":"string","examples":["x"],"enum":["x"]}}}`,
			accepts: list(`{}`, `{"a":"x"}`), refuses: list(`{"a":"w"}`),
		},
		{
			name: "an escape that only Go knows", rules: `arguments: {a: {match: 'x\_\d'}}`,
			server:  `{"properties":{"a":{}}}`,
			listed:  `{"properties":{"a":{"pattern":"^(?:x_\\d)$"}},"required":["a"]}`,
			accepts: list(`{"a":"x_1"}`), refuses: list(`{"a":"x-1"}`),
		},
		{
			name: "a regexp without a counterpart", rules: `arguments: {a: {match: '(?i)x'}}`,
			server:  `{"properties":{"a":{}}}`,
			listed:  `{"properties":{"a":{"description":"Must be a string that matches ^(?:(?i)x)$."}},"required":["a"]}`,
			accepts: list(`{"a":"X"}`), refuses: list(`{}`),
		},
		{
			name: "a relative path where the server wants an absolute one", rules: `arguments: {a: {within: "/w/{tenant}"}}`,
			server:  `{"properties":{"a":{"type":"string","pattern":"^/"}}}`,
			listed:  `{"properties":{"a":{"type":"string","description":"Must be a path within /w/acme."}},"required":["a"]}`,
			accepts: list(`{"a":"src"}`), refuses: list(`{"a":1}`),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := asAcme(t, withRoute(allowAll+"confine: {tools: t, "+c.rules+"}"))
			listed := s.listedSchema(t, c.server)
			expect(t, "the schema", listed, c.listed)
			validate, err := validator([]byte(listed))
			if err != nil {
				t.Fatal(err)
			}
			for _, call := range c.accepts {
				if err, d := validate([]byte(call)), s.call("t", call); err != nil || !d.Allowed {
					t.Errorf("%s: the schema says %v, and the policy %s", call, err, d.Reason)
				}
			}
			for _, call := range c.refuses {
				if validate([]byte(call)) == nil {
					t.Errorf("the schema accepts %s", call)
				}
			}
		})
	}
}

func TestARefusalSaysWhenTheArgumentMayBeLeftOut(t *testing.T) {
	for _, c := range [][3]string{
		{`a: {one_of: x, optional: true}`, `{"a":""}`, `Argument "a" must be one of ["x"]. It is optional, and may be left out.`},
		{`a: {within: /w, optional: true}`, `{"a":""}`, `Argument "a" must be a path within /w. It is optional, and may be left out.`},
		{`a: {min: 1, optional: true}`, `{"a":""}`, `Argument "a" must be a number of at least 1. It is optional, and may be left out.`},
		{`"a[]": {one_of: x, optional: true}`, `{"a":[""]}`, `Argument "a[]" must be one of ["x"]. "a" is optional, and may be left out.`},
		{`"a[]": {one_of: x, optional: true}`, `{"a":""}`, `Argument "a[]" needs "a" to be a list. "a" is optional, and may be left out.`},
		{`a.b: {one_of: x, optional: true}`, `{"a":""}`, `Argument "a.b" needs "a" to be an object. "a" is optional, and may be left out.`},
		{`a.b: {one_of: x, optional: true}, a.c: {min: 1}`, `{"a":""}`, `Argument "a.b" needs "a" to be an object.`},
		{`a: {one_of: x}`, `{"a":""}`, `Argument "a" must be one of ["x"].`},
	} {
		expect(t, c[0], asAcme(t, withArguments(c[0])).call("t", c[1]).Message, c[2])
	}
	s := asAcme(t, withRoute(allowAll+`confine: [{tools: t, arguments: {a: {min: 1, optional: true}}}, {tools: "*", arguments: {a: {max: 2}}}]`))
	if message := s.call("t", `{"a":0}`).Message; strings.Contains(message, "optional") {
		t.Errorf("another entry requires the argument, but the refusal says: %s", message)
	}
}

// doublingSchema has n definitions, of which each refers twice to the next.
// Followed to the end, its references would make 2^n copies.
func doublingSchema(n int) string {
	definitions := make([]string, n)
	for i := range definitions {
		definitions[i] = fmt.Sprintf(`"d%d":{"anyOf":[{"$ref":"#/$defs/d%[2]d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	return fmt.Sprintf(`{"$ref":"#/$defs/d0","$defs":{%s,"d%d":{"properties":{"org":{},"a":{}},"required":["org"]}}}`, strings.Join(definitions, ","), n)
}

func TestReferencesCannotMultiplyAListedSchema(t *testing.T) {
	s := asAcme(t, withArguments(`org: {pin: "{tenant}"}, a: {one_of: [`+repeat(100, "v#")+`]}`))
	for name, server := range map[string]string{
		"doubling":     doublingSchema(20),
		"a long chain": doublingSchema(300),
		"many copies":  `{"anyOf":[` + repeat(500, `{"$ref":"#/$defs/d"}`) + `],"$defs":{"d":{"properties":{"org":{},` + repeat(500, `"p#":{}`) + `}}}}`,
		"many enums":   `{"anyOf":[` + repeat(2000, `{"properties":{"a":{}}}`) + `]}`,
	} {
		listed := s.listedSchema(t, server)
		if limit := 10*len(server) + 80<<10; len(listed) > limit {
			t.Errorf("%s: %d bytes became %d", name, len(server), len(listed))
		}
		if err := rawjson.Check([]byte(`{"result":{"tools":[{"inputSchema":` + listed + `}]}}`)); err != nil {
			t.Errorf("%s: the answer can no longer be read: %v", name, err)
		}
	}
}

func FuzzServerSchemas(f *testing.F) {
	for _, seed := range list(
		doublingSchema(3), `{"$ref":"#"}`, `{"properties":7,"required":{},"allOf":3,"dependencies":[]}`,
		`{"$id":"urn:a","properties":{"a":{"$id":"b","$anchor":"c"},"spec":{"$ref":"b#c"},"rows":{"items":[true,{"$dynamicRef":"#"}]}}}`,
	) {
		f.Add([]byte(seed))
	}
	s := asAcme(f, withRoute(allowAll+`confine: {tools: t, other_arguments: forbid, arguments: {
  org: {pin: "{tenant}"}, a: {one_of: x, optional: true}, spec.org: {pin: x}, spec.n: {min: 1}, "rows[].file": {within: /w, match: ".+"}}}`))
	f.Fuzz(func(t *testing.T, server []byte) {
		if rawjson.Check(server) != nil {
			return
		}
		if listed := s.listedSchema(t, string(server)); !json.Valid([]byte(listed)) {
			t.Errorf("%s is listed as %s", server, listed)
		}
	})
}
