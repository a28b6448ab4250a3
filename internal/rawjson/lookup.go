package rawjson

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An AmbiguousError says that an object has a key which some parsers would
// take for Key, and others would not.
type AmbiguousError struct{ Key string }

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("a key differs from %q only by case, or repeats it", e.Key)
}

// Get returns the value of key, or nil. It fails with an *AmbiguousError if
// the object has a case variant of key, with or without key itself.
func Get(object []byte, key string) ([]byte, error) {
	var value [1][]byte
	err := Fields(object, []string{key}, value[:])
	return value[0], err
}

// Fields is Get for several keys in one pass: it sets values[i] for keys[i].
func Fields(object []byte, keys []string, values [][]byte) error {
	for key, value := range Members(object) {
		if err := setField(keys, values, key, value); err != nil {
			return err
		}
	}
	return nil
}

func setField(keys []string, values [][]byte, key, value []byte) error {
	for i, want := range keys {
		if string(key) == want && values[i] == nil {
			values[i] = value
			break
		}
		if SameKey(key, want) {
			return &AmbiguousError{Key: strings.Clone(want)}
		}
	}
	return nil
}

// At returns the value at a path of exact keys, or nil. It is for JSON that no
// decision rests on; Get is for the rest.
func At(value []byte, path ...string) []byte {
	for _, want := range path {
		var found []byte
		for key, member := range Members(value) {
			if string(key) == want {
				found = member
				break
			}
		}
		value = found
	}
	return value
}

// SameKey reports whether any known parser takes key for want: those that
// ignore case (with ſ, K, İ and ı folded to ASCII) and those that stop at a NUL.
func SameKey(key []byte, want string) bool {
	for _, w := range want {
		r, size := utf8.DecodeRune(key)
		if size == 0 || (r != w && FoldRune(r) != FoldRune(w)) {
			return false
		}
		key = key[size:]
	}
	return len(key) == 0 || key[0] == 0
}

// FoldRune maps all cases of a letter to one.
func FoldRune(r rune) rune {
	switch {
	case 'A' <= r && r <= 'Z':
		return r + 'a' - 'A'
	case r < utf8.RuneSelf:
		return r
	}
	return unicode.ToLower(unicode.ToUpper(r))
}
