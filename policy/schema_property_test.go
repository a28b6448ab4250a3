package policy_test

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/test/schemagen"
)

// validator compiles a schema with a real validator, and returns its verdict on JSON text.
func validator(schema []byte) (func(value []byte) error, error) {
	var parsed jsonschema.Schema
	if err := json.Unmarshal(schema, &parsed); err != nil {
		return nil, err
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil, err
	}
	return func(text []byte) error {
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			return err
		}
		return resolved.Validate(value)
	}, nil
}

// mentions reports whether a schema, or another that it applies to the same value, names the property at path.
func mentions(schema []byte, path []string) bool {
	quoted := string(rawjson.Quote(path[0]))
	for key, value := range rawjson.Members(schema) {
		var same [][]byte
		switch string(key) {
		case "properties":
			inner := rawjson.At(value, strings.TrimSuffix(path[0], "[]"))
			if strings.HasSuffix(path[0], "[]") {
				inner = rawjson.At(inner, "items")
			}
			if inner != nil && (len(path) == 1 || mentions(inner, path[1:])) {
				return true
			}
		case "required", "dependentRequired", "propertyNames":
			if len(path) == 1 && strings.Contains(string(value), quoted) {
				return true
			}
		case "allOf", "anyOf", "oneOf":
			same = slices.Collect(rawjson.Elements(value))
		case "not", "if", "then", "else":
			same = [][]byte{value}
		case "dependentSchemas":
			for _, dependent := range rawjson.Members(value) {
				same = append(same, dependent)
			}
		}
		if slices.ContainsFunc(same, func(other []byte) bool { return mentions(other, path) }) {
			return true
		}
	}
	return false
}

// checkListedSchema returns how many calls of a seed's case put the listed schema to the test.
func checkListedSchema(t *testing.T, seed uint64) (tested int) {
	t.Helper()
	c, err := schemagen.New(seed)
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	server, err := validator(c.Server)
	if c.Listed == nil || err != nil {
		return 0 // a later keyword may have replaced the target of a reference
	}
	fail := func(problem ...any) {
		t.Helper()
		t.Fatalf("seed %d: %v\n rules: %s\nserver: %s\nlisted: %s", seed, problem, c.Rules, c.Server, c.Listed)
	}
	listed, err := validator(c.Listed)
	if err != nil || rawjson.Check(c.Listed) != nil {
		fail("it does not compile:", err)
	}
	for _, path := range c.Pinned {
		if mentions(c.Listed, strings.Split(path, ".")) {
			fail(path, "is pinned, and shown")
		}
	}
	for _, call := range c.Calls {
		if server(call.Forwarded) != nil {
			continue
		}
		tested++
		if err := listed(call.Sent); err != nil {
			fail("it refuses", string(call.Sent), err)
		}
	}
	return tested
}

var schemaSeeds = flag.Int("schema.seeds", 500, "how many random schemas to list")

func TestAListedSchemaAcceptsEveryCallThatWouldWork(t *testing.T) {
	tested := 0
	for seed := range uint64(*schemaSeeds) {
		tested += checkListedSchema(t, seed)
	}
	if t.Log(tested, "calls"); tested < 3*(*schemaSeeds) {
		t.Error("too few calls passed the policy and the server's schema to prove much")
	}
}

func FuzzListedSchemas(f *testing.F) {
	f.Add(uint64(1 << 32))
	f.Fuzz(func(t *testing.T, seed uint64) { checkListedSchema(t, seed) })
}
