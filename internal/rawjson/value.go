package rawjson

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Text returns the content of a JSON string; ok is false for any other value.
func Text(value []byte) (text string, ok bool) {
	if len(value) == 0 || value[0] != '"' {
		return "", false
	}
	return string(unquote(value)), true
}

func unquote(quoted []byte) []byte {
	if len(quoted) < 2 {
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // Check has seen it
	return text
}

// AppendQuote appends text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendQuote(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // the error only reports the replacement
	return dst
}

// Quote returns text as a JSON string.
func Quote(text string) []byte { return AppendQuote(make([]byte, 0, len(text)+2), text) }

// Integer returns n as a JSON number.
func Integer(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

// QuoteAll returns texts as a JSON array.
func QuoteAll(texts []string) []byte {
	values := make([][]byte, len(texts))
	for i, text := range texts {
		values[i] = Quote(text)
	}
	return List(values)
}

// Compact returns value on one line.
func Compact(value []byte) []byte {
	if bytes.IndexByte(value, '\n') < 0 && bytes.IndexByte(value, '\r') < 0 {
		return value
	}
	// Valid JSON has line breaks only between tokens.
	return slices.DeleteFunc(bytes.Clone(value), func(c byte) bool { return c == '\n' || c == '\r' })
}

// Equal reports whether a and b are the same value, however they are spelled.
// It indexes b, so a value of unknown size should be passed as a.
func Equal(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if KindOf(a) != KindOf(b) {
		return false
	}
	switch KindOf(a) {
	case String:
		return bytes.Equal(unquote(a), unquote(b))
	case Number:
		order, ok := CompareNumbers(a, b)
		return ok && order == 0
	case Array:
		return equalArrays(a, b)
	case Object:
		return equalObjects(a, b)
	}
	return false
}

func equalArrays(a, b []byte) bool {
	unmatched := slices.Collect(Elements(b))
	for element := range Elements(a) {
		if len(unmatched) == 0 || !Equal(element, unmatched[0]) {
			return false
		}
		unmatched = unmatched[1:]
	}
	return len(unmatched) == 0
}

func equalObjects(a, b []byte) bool {
	unmatched := map[string][]byte{}
	for key, value := range Members(b) {
		unmatched[string(key)] = value
	}
	for key, value := range Members(a) {
		if other, ok := unmatched[string(key)]; !ok || !Equal(value, other) {
			return false
		}
		delete(unmatched, string(key))
	}
	return len(unmatched) == 0
}
