package claims

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const maxDepth = 32

// Check returns an error unless claims is one JSON object that no two parsers
// could read differently: valid UTF-8, no repeated key, at most 32 levels deep.
func Check(claims []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(claims))
	if decoder.PeekKind() != '{' {
		return errors.New("not a JSON object")
	}
	for {
		_, err := decoder.ReadToken()
		switch depth := decoder.StackDepth(); {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return errors.New("a key is repeated")
		case err != nil:
			return errors.New("not valid JSON in UTF-8")
		case depth > maxDepth:
			return fmt.Errorf("nested more than %d deep", maxDepth)
		case depth == 0:
			if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
				return errors.New("data follows the JSON object")
			}
			return nil
		}
	}
}

// Lookup returns the JSON value at p, as a slice of claims. Keys match in
// exact case, and null counts as absent. The claims must have passed Check:
// reading stops at the first match.
func (p Path) Lookup(claims []byte) (raw []byte, ok bool) {
	if p.literal {
		if raw, ok = Member(claims, p.text); ok {
			return raw, true
		}
	}
	raw = claims
	for _, key := range p.keys {
		if raw, ok = Member(raw, key); !ok {
			return nil, false
		}
	}
	return raw, ok
}

// Obstructed reports whether a parent of p is present but is not an object, as
// in {"a": 1} for the path a.b. Lookup finds nothing then, but the claim is
// malformed rather than absent.
func (p Path) Obstructed(claims []byte) bool {
	parent := claims
	for _, key := range p.keys {
		if jsontext.Value(parent).Kind() != '{' {
			return true
		}
		child, ok := Member(parent, key)
		if !ok {
			break
		}
		parent = child
	}
	return false
}

// Member returns the value of one key of a JSON object. Null counts as absent.
func Member(object []byte, key string) (raw []byte, ok bool) {
	r := newReader(object)
	defer r.release()
	if !r.enter('{') {
		return nil, false
	}
	for r.decoder.PeekKind() == '"' {
		name, okName := r.value()
		value, okValue := r.value()
		if !okName || !okValue {
			break
		}
		if !spells(name, key) {
			continue
		}
		if value[0] == 'n' {
			break
		}
		return value, true
	}
	return nil, false
}

// Strings returns a scalar, or a list of scalars, as text. Numbers and
// booleans keep their spelling. Null, objects and nested lists are not ok.
func Strings(raw []byte) (values []string, ok bool) {
	r := newReader(raw)
	defer r.release()
	if r.decoder.PeekKind() != '[' {
		text, ok := r.scalar()
		if !ok {
			return nil, false
		}
		return []string{text}, true
	}
	r.enter('[')
	for r.decoder.PeekKind() != ']' {
		text, ok := r.scalar()
		if !ok {
			return nil, false
		}
		values = append(values, text)
	}
	return values, true
}

// spells reports whether the JSON string quoted holds exactly text.
func spells(quoted []byte, text string) bool {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1:len(quoted)-1]) == text
	}
	unquoted, err := jsontext.AppendUnquote(nil, quoted)
	return err == nil && string(unquoted) == text
}

// A reader is a pooled decoder. Given a bytes.Buffer, jsontext reads in place.
type reader struct {
	input   []byte
	buffer  bytes.Buffer
	decoder jsontext.Decoder
}

var (
	readers = sync.Pool{New: func() any { return new(reader) }}

	// Check has already refused repeated keys, so lookups need not look for them.
	skipRepeatCheck = []jsontext.Options{jsontext.AllowDuplicateNames(true)}
)

func newReader(input []byte) *reader {
	r := readers.Get().(*reader)
	r.input = input
	r.buffer = *bytes.NewBuffer(input[:len(input):len(input)])
	r.decoder.Reset(&r.buffer, skipRepeatCheck...)
	return r
}

func (r *reader) release() {
	r.input, r.buffer = nil, bytes.Buffer{}
	readers.Put(r)
}

// enter steps into an object or a list.
func (r *reader) enter(kind jsontext.Kind) bool {
	token, err := r.decoder.ReadToken()
	return err == nil && token.Kind() == kind
}

// value returns the next value as a slice of the input, which outlives r.
func (r *reader) value() ([]byte, bool) {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil, false
	}
	end := int(r.decoder.InputOffset())
	return r.input[end-len(value) : end : end], true
}

func (r *reader) scalar() (string, bool) {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return "", false
	}
	switch token.Kind() {
	case '"', '0', 't', 'f':
		return token.String(), true
	}
	return "", false
}
