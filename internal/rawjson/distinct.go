package rawjson

import (
	"math"
	"slices"
)

// Distinct removes from values each one that is [Equal] to an earlier one, and returns the shortened slice.
func Distinct(values [][]byte) [][]byte {
	seen := make(map[string]struct{}, len(values))
	var key []byte
	return slices.DeleteFunc(values, func(value []byte) bool {
		key, _ = appendKey(key[:0], value, math.MaxInt)
		_, repeated := seen[string(key)]
		seen[string(key)] = struct{}{}
		return repeated
	})
}
