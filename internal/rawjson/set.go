package rawjson

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// Up to this many values, of this many bytes each, are quicker to go through than to index.
const (
	fewValues  = 8
	shortValue = 256
)

// A ValueSet holds values as [Equal] compares them. The cost of a lookup does
// not grow with their number. The zero ValueSet is empty.
type ValueSet struct {
	few     [][]byte
	keys    map[string]struct{} // canonical keys, unless the values are few and short
	longest int                 // the length of the longest key
}

// NewValueSet returns the set of values. It may keep the slice.
func NewValueSet(values [][]byte) ValueSet {
	if len(values) <= fewValues && !slices.ContainsFunc(values, func(value []byte) bool { return len(value) > shortValue }) {
		return ValueSet{few: values}
	}
	s := ValueSet{keys: make(map[string]struct{}, len(values))}
	var key []byte
	for _, value := range values {
		key, _ = appendKey(key[:0], value, math.MaxInt)
		s.keys[string(key)] = struct{}{}
		s.longest = max(s.longest, len(key))
	}
	return s
}

// Has reports whether value equals one of the set's values.
func (s ValueSet) Has(value []byte) bool {
	if s.keys == nil {
		return slices.ContainsFunc(s.few, func(member []byte) bool { return Equal(value, member) })
	}
	var key []byte
	if KindOf(value) < Array {
		key = appendScalarKey(make([]byte, 0, 128), value)
	} else if whole, ok := appendKey(nil, value, s.longest); ok {
		key = whole
	}
	_, found := s.keys[string(key)]
	return found
}

// appendKey appends the canonical key of value: two values have the same key
// exactly if they are Equal. It gives up once the result is longer than limit.
func appendKey(dst, value []byte, limit int) (key []byte, ok bool) {
	kind := KindOf(value)
	if kind < Array {
		dst = appendScalarKey(dst, value)
		return dst, len(dst) <= limit
	}
	var children []item
	items(value, kind, func(it item) bool {
		children = append(children, it)
		return len(children) <= limit
	})
	if kind == Object {
		slices.SortFunc(children, func(a, b item) int { return bytes.Compare(a.key, b.key) })
	}
	dst = binary.AppendUvarint(append(dst, byte(kind)), uint64(len(children)))
	for _, child := range children {
		dst, ok = appendKey(appendSized(dst, child.key), value[child.from:child.to], limit)
		if !ok {
			return nil, false
		}
	}
	return dst, len(dst) <= limit
}

func appendScalarKey(dst, value []byte) []byte {
	const decimalTag = 'd' // differs from every Kind
	switch kind := KindOf(value); {
	case kind == String:
		return appendSized(append(dst, byte(kind)), unquote(value))
	case !boundedNumber(value):
		return appendSized(append(dst, byte(kind)), value)
	}
	d := newDecimal(make([]byte, 0, maxNumberLength), value)
	dst = binary.AppendVarint(append(dst, decimalTag), int64(d.sign))
	return appendSized(binary.AppendVarint(dst, int64(d.exponent)), d.digits)
}

func appendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}
