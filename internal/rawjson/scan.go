// Package rawjson reads and edits JSON without decoding it, so that what is
// not edited keeps its bytes.
//
// Check is the only validator. The other functions expect JSON that passed it;
// on anything else they return garbage, but they do not panic or hang.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is the deepest nesting of objects and arrays that Check accepts.
const MaxDepth = 64

// ErrSyntax marks text that is not JSON at all, as opposed to JSON that is
// ambiguous or too deep.
var ErrSyntax = errors.New("not valid JSON")

// Check accepts exactly one JSON value that every parser reads the same way:
// valid UTF-8, no repeated key, nothing after it, at most MaxDepth deep.
// Its errors never quote the input.
func Check(data []byte) error {
	if tooDeep(data) {
		return fmt.Errorf("JSON is nested more than %d deep", MaxDepth)
	}
	if jsontext.Value(data).IsValid() {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(data))
	_, err := decoder.ReadValue()
	var syntax *jsontext.SyntacticError
	switch {
	case err == nil:
		return fmt.Errorf("%w: more text follows the value", ErrSyntax)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), !errors.As(err, &syntax):
		return fmt.Errorf("%w: it ends too early", ErrSyntax)
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("a key is repeated at byte %d", syntax.ByteOffset)
	}
	return fmt.Errorf("%w: bad syntax or UTF-8 at byte %d", ErrSyntax, syntax.ByteOffset)
}

// Mend returns data with U+FFFD in place of each invalid UTF-8 byte and lone
// surrogate in its strings. It returns nil if data has any other mistake.
func Mend(data []byte) []byte {
	if tooDeep(data) {
		return nil
	}
	mended, err := jsontext.AppendFormat(nil, data, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil
	}
	return mended
}

func tooDeep(data []byte) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= MaxDepth {
		return false
	}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = skipString(data, i) - 1
		case '{', '[':
			if depth++; depth > MaxDepth {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// A Kind is a JSON type.
type Kind byte

// The kinds. Absent is that of an empty slice.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

func (k Kind) String() string {
	return [...]string{"nothing", "null", "a boolean", "a number", "a string", "a list", "an object"}[k]
}

// KindOf tells the type of value.
func KindOf(value []byte) Kind {
	i := skipSpace(value, 0)
	if i == len(value) {
		return Absent
	}
	switch value[i] {
	case '{':
		return Object
	case '[':
		return Array
	case '"':
		return String
	case 't', 'f':
		return Bool
	case 'n':
		return Null
	}
	return Number
}

// Unset reports whether value is absent or null.
func Unset(value []byte) bool { return KindOf(value) <= Null }

// An item locates a member of an object or an element of an array.
type item struct {
	key             []byte // unescaped; nil for an element
	start, from, to int    // the item starts at start; its value is [from:to]
}

// items walks the container, provided that it is of the given kind.
func items(data []byte, kind Kind, yield func(item) bool) {
	if KindOf(data) != kind {
		return
	}
	i := skipSpace(data, 0)
	for {
		i = skipSpace(data, i+1)
		if i == len(data) || data[i] == '}' || data[i] == ']' {
			return
		}
		it := item{start: i}
		if kind == Object {
			end := skipString(data, i)
			it.key = unquote(data[i:end])
			i = skipSpace(data, skipSpace(data, end)+1)
		}
		it.from, it.to = i, skipValue(data, i)
		if !yield(it) {
			return
		}
		if i = skipSpace(data, it.to); i == len(data) || data[i] != ',' {
			return
		}
	}
}

// Members yields an object's unescaped keys and raw values, in order.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		items(object, Object, func(it item) bool { return yield(it.key, object[it.from:it.to:it.to]) })
	}
}

// Elements yields an array's raw values, in order.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		items(array, Array, func(it item) bool { return yield(array[it.from:it.to:it.to]) })
	}
}

// Empty reports whether container is [] or {}.
func Empty(container []byte) bool {
	i := skipSpace(container, skipSpace(container, 0)+1)
	return KindOf(container) >= Array && i < len(container) && (container[i] == ']' || container[i] == '}')
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && data[i] <= ' ' {
		i++
	}
	return min(i, len(data))
}

// skipString returns the index after the string that opens at i.
func skipString(data []byte, i int) int {
	for {
		next := bytes.IndexByte(data[i+1:], '"')
		if next < 0 {
			return len(data)
		}
		before := i
		i += 1 + next
		escapes := 0
		for j := i - 1; j > before && data[j] == '\\'; j-- {
			escapes++
		}
		if escapes%2 == 0 {
			return i + 1
		}
	}
}

// skipValue returns the index after the value that starts at i.
func skipValue(data []byte, i int) int {
	depth := 0
	for i < len(data) {
		switch data[i] {
		case '"':
			if i = skipString(data, i); depth == 0 {
				return i
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			if depth--; depth == 0 {
				return i + 1
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
		i++
	}
	return i
}
