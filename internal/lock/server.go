// Package lock reads, writes and compares lock files.
//
// A lock records what each upstream offers, as somebody has reviewed it. A
// [File] holds a [Server] for each upstream. The gateway shows clients the
// Server's text in place of the upstream's own, and uses [Compare] to find out
// how the upstream has changed since.
package lock

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// maxEntries bounds each of a server's lists.
const maxEntries = 10_000

// A Kind is one of the lists that a lock records.
type Kind int

// The kinds.
const (
	Tools Kind = iota
	Prompts
	Templates
	// Kinds is how many kinds there are.
	Kinds
)

var kinds = [Kinds]struct{ word, method string }{
	Tools:     {"tool", mcp.ListTools},
	Prompts:   {"prompt", mcp.ListPrompts},
	Templates: {"resource template", mcp.ListTemplates},
}

// KindOf returns the kind that method lists, if a lock records that list.
func KindOf(method string) (_ Kind, ok bool) {
	for k := range Kinds {
		if kinds[k].method == method {
			return k, true
		}
	}
	return 0, false
}

// Method returns the method that lists k.
func (k Kind) Method() string { return kinds[k].method }

func (k Kind) key() string { return mcp.Lookup(k.Method()).ListKey }

func (k Kind) nameKey() string { return mcp.Lookup(k.Method()).EntryKey }

// A Server is what one upstream offers. All of its JSON is canonical, so equal
// values have equal bytes. Once it is built, it is safe for concurrent use.
type Server struct {
	// Profile has no Version, since the gateway answers a handshake in the client's.
	Profile mcp.Profile
	entries [Kinds]map[string][]byte // by name
	lists   [Kinds]func() []byte
}

// NewServer returns a Server that has no entries yet. The JSON of profile must be valid.
func NewServer(profile mcp.Profile) *Server {
	s := &Server{}
	if rawjson.KindOf(profile.Info) == rawjson.Object {
		s.Profile.Info = canonical(profile.Info)
	}
	if rawjson.KindOf(profile.Capabilities) == rawjson.Object {
		s.Profile.Capabilities = canonical(profile.Capabilities)
	}
	s.Profile.Instructions = profile.Instructions
	for k := range Kinds {
		s.entries[k] = map[string][]byte{}
		s.lists[k] = sync.OnceValue(func() []byte {
			var sorted [][]byte
			for _, name := range s.Names(k) {
				sorted = append(sorted, s.entries[k][name])
			}
			return rawjson.List(sorted)
		})
	}
	return s
}

// Add records a copy of one entry of a list, which must be valid JSON. It skips
// an entry without a name, since no rule could allow that.
func (s *Server) Add(k Kind, entry []byte) error {
	name, _ := rawjson.Text(rawjson.At(entry, k.nameKey()))
	if name == "" {
		return nil
	}
	entry = canonical(entry)
	switch earlier, listed := s.entries[k][name]; {
	case listed && !bytes.Equal(earlier, entry):
		return fmt.Errorf("it lists two different %ss as %s", kinds[k].word, quoted(name))
	case !listed && len(s.entries[k]) == maxEntries:
		return fmt.Errorf("it lists more than %d %ss", maxEntries, kinds[k].word)
	}
	s.entries[k][name] = entry
	return nil
}

// CopyAllButTools gives s, which is still being built, the other entries of from in place of its own.
func (s *Server) CopyAllButTools(from *Server) {
	s.entries[Prompts], s.entries[Templates] = from.entries[Prompts], from.entries[Templates]
}

// Names returns the names of the entries of kind k, sorted.
func (s *Server) Names(k Kind) []string { return slices.Sorted(maps.Keys(s.entries[k])) }

// Entry returns the definition of one entry, or nil.
func (s *Server) Entry(k Kind, name string) []byte { return s.entries[k][name] }

// List returns all entries of kind k as a JSON list, sorted by name. It is shared, and must not be changed.
func (s *Server) List(k Kind) []byte { return s.lists[k]() }

// Annotations returns the hints of a tool's definition, with the defaults of the
// MCP specification. A read-only tool is never destructive.
func Annotations(tool []byte) map[string]bool {
	hints := map[string]bool{"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true}
	for hint := range hints {
		if value := rawjson.At(tool, "annotations", hint); rawjson.KindOf(value) == rawjson.Bool {
			hints[hint] = string(value) == "true"
		}
	}
	if hints["readOnlyHint"] {
		hints["destructiveHint"] = false
	}
	return hints
}

// decode returns valid JSON as maps and slices, in which numbers keep their spelling.
func decode(data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // an absent value stays nil
	return value
}

// encode returns what decode has given as JSON, with sorted keys.
func encode(value any, indent string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // it came from JSON
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func canonical(data []byte) []byte { return encode(decode(data), "") }
