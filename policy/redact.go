package policy

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

var (
	redacted      = []byte(`"[redacted]"`)
	withheldText  = []byte(`"[withheld: only JSON can be checked for redacted fields]"`)
	withheldBlock = slices.Concat([]byte(`{"type":"text","text":`), withheldText, []byte("}"))
)

// maxEmbedding bounds JSON inside a string inside JSON. Each level is read
// again, and doubles the backslashes of those below when it is written back.
const maxEmbedding = 8

// A redactor hides the values of its keys.
type redactor struct {
	keys      []string
	meter     *meter
	embedding int // how many strings deep it is
}

func (r redactor) hides(key []byte) bool {
	return slices.ContainsFunc(r.keys, func(hidden string) bool { return rawjson.SameKey(key, hidden) })
}

// result redacts a tool's or prompt's result, or a task that holds one. The
// lists of a listed result are left alone: "arguments" there is no payload.
func (r redactor) result(result []byte, listed bool) []byte {
	if rawjson.KindOf(result) != rawjson.Object {
		return r.value(result)
	}
	return rawjson.MapMembers(result, func(key, value []byte) []byte {
		switch name := string(key); name {
		case "content":
			return r.content(value)
		case "messages":
			if rawjson.KindOf(value) == rawjson.Array {
				return rawjson.MapElements(value, func(message []byte) []byte { return r.result(message, false) })
			}
		case "result":
			if rawjson.KindOf(value) == rawjson.Object {
				return r.result(value, false)
			}
		case "error":
			return r.failure(value)
		case "structuredContent":
			if rawjson.KindOf(value) == rawjson.String {
				return r.text(value)
			}
		case "inputRequests", "requestState", "resultType", "isError", "role", "taskId", "status", "cacheScope", "nextCursor":
			return value
		case "tools", "prompts", "resources", "resourceTemplates", "contents":
			if listed {
				return value
			}
		}
		return r.member(key, value)
	})
}

func (r redactor) member(key, value []byte) []byte {
	if r.hides(key) {
		return redacted
	}
	return r.value(value)
}

func (r redactor) content(content []byte) []byte {
	if rawjson.KindOf(content) == rawjson.Array {
		return rawjson.MapElements(content, r.block)
	}
	if rawjson.Unset(content) {
		return content
	}
	return r.block(content)
}

func (r redactor) block(block []byte) []byte {
	var fields [2][]byte
	if rawjson.Fields(block, []string{"type", "text"}, fields[:]) != nil || !rawjson.Equal(fields[0], []byte(`"text"`)) {
		return withheldBlock
	}
	return rawjson.MapMembers(block, func(key, value []byte) []byte {
		switch string(key) {
		case "type":
			return value
		case "text":
			return r.text(value)
		}
		return r.member(key, value)
	})
}

// text redacts a string that holds a JSON object or list, and withholds any other.
func (r redactor) text(quoted []byte) []byte {
	if edited, ok := r.embedded(quoted); ok {
		return edited
	}
	return withheldText
}

func (r redactor) embedded(quoted []byte) (edited []byte, ok bool) {
	text, _ := rawjson.Text(quoted)
	inner := []byte(text)
	if r.embedding++; r.embedding > maxEmbedding || rawjson.KindOf(inner) < rawjson.Array || rawjson.Check(inner) != nil {
		return quoted, false
	}
	if edited := r.value(inner); !rawjson.Same(edited, inner) {
		return rawjson.Quote(string(edited)), true
	}
	return quoted, true
}

// failure keeps an error's code and message, which clients need.
func (r redactor) failure(object []byte) []byte {
	if rawjson.KindOf(object) != rawjson.Object {
		return r.value(object)
	}
	return rawjson.MapMembers(object, func(key, value []byte) []byte {
		if name := string(key); name == "code" || name == "message" || name == "data" {
			return r.value(value)
		}
		return r.member(key, value)
	})
}

func (r redactor) notification(method string, params []byte) []byte {
	if method != mcp.LogMessage || rawjson.KindOf(params) != rawjson.Object {
		return r.result(params, false)
	}
	return rawjson.MapMembers(params, func(key, value []byte) []byte {
		if string(key) == "data" && rawjson.KindOf(value) == rawjson.String {
			return r.text(value)
		}
		return r.value(value)
	})
}

// value redacts at any depth in one pass, also inside strings that hold JSON.
func (r redactor) value(value []byte) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	var out []byte
	copied := 0
	replace := func(old, replacement []byte) {
		end := int(decoder.InputOffset())
		out = append(append(out, value[copied:end-len(old)]...), replacement...)
		copied = end
	}
	for decoder.PeekKind() != jsontext.KindInvalid {
		if !r.meter.spend(elementCost) {
			return redacted
		}
		if decoder.PeekKind() != jsontext.KindString {
			if _, err := decoder.ReadToken(); err != nil {
				return redacted
			}
			continue
		}
		container, read := decoder.StackIndex(decoder.StackDepth())
		quoted, err := decoder.ReadValue()
		if err != nil {
			return redacted
		}
		if container == jsontext.KindBeginObject && read%2 == 0 {
			if key, _ := rawjson.Text(quoted); r.hides([]byte(key)) {
				hidden, _ := decoder.ReadValue()
				replace(hidden, redacted)
			}
		} else if bytes.IndexByte(quoted, '\\') >= 0 { // JSON with a key cannot be quoted without escapes
			if edited := r.nested(quoted); !rawjson.Same(edited, quoted) {
				replace(quoted, edited)
			}
		}
	}
	if out == nil {
		return value
	}
	return append(out, value[copied:]...)
}

// nested redacts a string inside JSON. Plain words stay; JSON that is too
// deep or repeats a key cannot be checked, and goes.
func (r redactor) nested(quoted []byte) []byte {
	edited, ok := r.embedded(quoted)
	if text, _ := rawjson.Text(quoted); !ok && rawjson.KindOf([]byte(text)) >= rawjson.Array &&
		jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return withheldText
	}
	return edited
}
