package rawjson

import (
	"bytes"
	"cmp"
	"math/big"
	"strconv"
)

// Bounds on a number that is compared, which keep exact arithmetic cheap.
const (
	maxNumberLength   = 100
	maxExponentDigits = 3
)

func boundedNumber(value []byte) bool {
	if KindOf(value) != Number || len(value) > maxNumberLength {
		return false
	}
	_, power := cutExponent(value)
	return len(power) <= maxExponentDigits || len(bytes.TrimLeft(power, "+-0")) <= maxExponentDigits
}

func cutExponent(number []byte) (mantissa, power []byte) {
	for i, c := range number {
		if c == 'e' || c == 'E' {
			return number[:i], number[i+1:]
		}
	}
	return number, nil
}

// Rational returns the exact value of a JSON number, or nil for another kind
// or a number spelled with more than 100 characters or a four-digit exponent.
func Rational(value []byte) *big.Rat {
	if !boundedNumber(value) {
		return nil
	}
	number, _ := new(big.Rat).SetString(string(value))
	return number
}

// CompareNumbers orders a and b exactly, if Rational reads both. It works on
// their spelling, so that 1e999 costs no more than its five bytes.
func CompareNumbers(a, b []byte) (order int, ok bool) {
	if !boundedNumber(a) || !boundedNumber(b) {
		return 0, false
	}
	x, y := newDecimal(make([]byte, 0, maxNumberLength), a), newDecimal(make([]byte, 0, maxNumberLength), b)
	return cmp.Or(cmp.Compare(x.sign, y.sign), x.sign*cmp.Compare(x.exponent, y.exponent), x.sign*bytes.Compare(x.digits, y.digits)), true
}

// A decimal is sign × 0.digits × 10^exponent, with no zero at either end of digits.
type decimal struct {
	sign, exponent int
	digits         []byte
}

// newDecimal reads number. It keeps the digits in buffer, which must be empty.
func newDecimal(buffer, number []byte) decimal {
	text, negative := bytes.CutPrefix(number, []byte("-"))
	mantissa, power := cutExponent(text)
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	digits := bytes.TrimLeft(append(append(buffer, whole...), fraction...), "0")
	if len(digits) == 0 {
		return decimal{}
	}
	d := decimal{sign: 1, exponent: len(digits) - len(fraction), digits: bytes.TrimRight(digits, "0")}
	if len(power) > 0 {
		exponent, _ := strconv.Atoi(string(power)) // Check has seen it
		d.exponent += exponent
	}
	if negative {
		d.sign = -1
	}
	return d
}
