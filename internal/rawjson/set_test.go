package rawjson

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func pick(r *rand.Rand, texts ...string) string { return texts[r.IntN(len(texts))] }

// randomNumber spells few values in many ways, some of them too long to compare.
func randomNumber(r *rand.Rand) string {
	return pick(r, "", "-") + pick(r, "0", "1", "10", "100") + pick(r, "", "", ".0", ".1", ".10", ".01", "."+strings.Repeat("0", 99)) +
		pick(r, "", "", "e0", "E1", "e+01", "e-1", "e-0002", "e1000")
}

func randomValue(r *rand.Rand, depth int) string {
	switch n := r.IntN(6); {
	case depth == 0 || n < 2:
		return pick(r, "1", "1.0", "2", "null", "true", "false", `"1"`, `"\u0031"`, `""`, "[]", "{ }")
	case n == 2:
		return randomNumber(r)
	case n == 3:
		return "[" + randomValue(r, depth-1) + pick(r, "", ", 1", ",[]") + "]"
	}
	members := []string{pick(r, `"a":`, `"\u0061" : `) + randomValue(r, depth-1), pick(r, `"b":1`, `"":1`)}
	if r.IntN(2) == 0 {
		slices.Reverse(members)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestNumbersCompareAsRationalsDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		a, b := []byte(randomNumber(r)), []byte(randomNumber(r))
		x, y := Rational(a), Rational(b)
		if order, ok := CompareNumbers(a, b); ok != (x != nil && y != nil) || (ok && order != x.Cmp(y)) {
			t.Fatalf("%s and %s: order %d, ok %v", a, b, order, ok)
		}
	}
}

func TestKeysAgreeWithEqual(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 60_000 {
		a, b := []byte(randomValue(r, 2)), []byte(randomValue(r, 2))
		if i%2 == 0 {
			a, b = []byte(randomNumber(r)), []byte(randomNumber(r))
		}
		keyA, _ := appendKey(nil, a, math.MaxInt)
		keyB, _ := appendKey(nil, b, math.MaxInt)
		if slices.Equal(keyA, keyB) != Equal(a, b) {
			t.Fatalf("%s and %s: keys %q and %q", a, b, keyA, keyB)
		}
	}
}

func TestValueSetEqualsPlainSearch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		values := make([][]byte, r.IntN(30))
		for i := range values {
			values[i] = []byte(randomValue(r, 2))
		}
		set := NewValueSet(values)
		for range 20 {
			value := []byte(randomValue(r, 2))
			if want := slices.ContainsFunc(values, func(other []byte) bool { return Equal(value, other) }); set.Has(value) != want {
				t.Fatalf("%s in %s: want %v", value, values, want)
			}
		}
	}
}
