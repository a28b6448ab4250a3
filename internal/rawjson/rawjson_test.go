package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestCheckAcceptsOnlyWhatAllParsersReadAlike(t *testing.T) {
	for _, text := range []string{` {"a":1,"A":2} `, `1e400`, nested(MaxDepth), `["\\","` + strings.Repeat("[", 99) + `"]`} {
		if err := Check([]byte(text)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	for text, isSyntax := range map[string]bool{
		``: true, `{"hush"`: true, `{} {"hush":1}`: true, "\"hush\xff\"": true, `"\ud800"`: true, "\ufeff{}": true, `[1,]`: true, `NaN`: true, `01`: true,
		`[{"hush":1,"\u0068ush":2}]`: false, nested(MaxDepth + 1): false,
	} {
		if err := Check([]byte(text)); err == nil || errors.Is(err, ErrSyntax) != isSyntax || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestGetRefusesEverySpellingThatSomeParserTakesForTheKey(t *testing.T) {
	for _, key := range []string{"Kids", "\u212aids", "kidſ", "kİds", "kıds", `kids\u0000x`, `\u004bids`} {
		for _, object := range []string{`{"` + key + `":1}`, `{"kids":1,"` + key + `":1}`} {
			if value, err := Get([]byte(object), "kids"); err == nil {
				t.Errorf("%s: got %s", object, value)
			}
		}
	}
	if value, err := Get([]byte(`{"kid":1,"kidss":{"Kids":2},"k\u0069ds" : [3] }`), "kids"); err != nil || string(value) != "[3]" {
		t.Errorf("got %s, %v", value, err)
	}
}

func TestEditsKeepTheOtherBytes(t *testing.T) {
	object, nine := []byte(`{ "a" : 1.0 , "\u0062":"}" }`), []byte("9")
	for want, got := range map[string][]byte{
		`{ "a" : 9 , "\u0062":"}" }`:          Set(object, "a", nine),
		`{ "a" : 1.0 , "\u0062":9 }`:          Set(object, "b", nine),
		`{ "a" : 1.0 , "\u0062":"}","\"":9 }`: Set(object, `"`, nine),
		`{ "\u0062":"}" }`:                    Delete(object, "a"),
		`{ "a" : 1.0 }`:                       Delete(object, "b"),
		`{"x":{"y":9}}`:                       SetAt([]byte("null"), nine, "x", "y"),
		`{"a":{"b":1,"c":3},"d":[5]}`:         Merge([]byte(`{"a":{"b":1,"c":2},"d":[4]}`), []byte(`{"a":{"c":3},"d":[5]}`)),
		`{"a": "\n"}`:                         Compact([]byte("{\r\n\"a\": \"\\n\"\n}")),
	} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEqualIgnoresSpellingOnly(t *testing.T) {
	deep := func(leaf string) string { return strings.Repeat(`{"a":`, 60) + leaf + strings.Repeat("}", 60) }
	for pair, want := range map[[2]string]bool{
		{`"a"`, `"\u0061"`}: true, {`100`, `1.0e2`}: true, {`{"a":1,"b":[2]}`, `{"b":[ 2 ],"a":1}`}: true,
		{deep("1"), deep("1.0")}: true, // comparing both ways at each level would take 2^60 steps
		{`1`, `"1"`}:             false, {`9007199254740993`, `9007199254740992`}: false, {`[1,2]`, `[2,1]`}: false,
		{`{"a":1}`, `{"a":1,"b":null}`}: false, {`true`, `false`}: false, {`null`, ``}: false, {`1e99999`, `2e99999`}: false,
	} {
		if a, b := []byte(pair[0]), []byte(pair[1]); Equal(a, b) != want || Equal(b, a) != want {
			t.Errorf("%s and %s: want %v", a, b, want)
		}
	}
}

func FuzzReadingAndEditingAgreeWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{}`, ` { "a" : [1, {"b":"\\"}] , "\"":null } `, `{"\u0061":1e9}`, `[ "]", 2 ]`, `{"a"`, `{"a":"\`, `{,`, `{"`, nested(70)} {
		f.Add([]byte(seed), "a")
	}
	f.Fuzz(func(t *testing.T, data []byte, key string) {
		key = strings.ToValidUTF8(key, "")
		original := bytes.Clone(data)
		set, deleted, elements := Set(data, key, []byte("7")), Delete(data, key), slices.Collect(Elements(data))
		if !Equal(data, data) || !bytes.Equal(data, original) {
			t.Fatal("the input changed")
		}
		if Check(data) != nil {
			return
		}
		if !json.Valid(data) {
			t.Fatal("encoding/json refuses it")
		}
		same := func(a json.RawMessage, b []byte) bool { return bytes.Equal(a, b) }
		var array []json.RawMessage
		if json.Unmarshal(data, &array) == nil && !slices.EqualFunc(array, elements, same) {
			t.Fatalf("elements %s, want %s", elements, array)
		}
		var want map[string]json.RawMessage
		if json.Unmarshal(data, &want) != nil || want == nil {
			return
		}
		holdsWant := func(object []byte) {
			got := map[string][]byte{}
			for name, value := range Members(object) {
				got[string(name)] = value
			}
			if Check(object) != nil || !maps.EqualFunc(want, got, same) {
				t.Fatalf("%s does not hold %s", object, want)
			}
		}
		holdsWant(data)
		want[key] = []byte("7")
		holdsWant(set)
		old := At(data, key)
		for _, old := range [][]byte{old, bytes.Clone(old), nil} { // a slice of data, and two that do not tell the place
			if updated := Update(data, key, old, []byte("7")); !bytes.Equal(updated, set) {
				t.Fatalf("Update gives %s, and Set %s", updated, set)
			}
		}
		delete(want, key)
		holdsWant(deleted)
	})
}

func TestCompareNumbersAgreesWithExactArithmetic(t *testing.T) {
	var numbers [][]byte
	for _, mantissa := range strings.Fields("0 0.0 1 1.0 10 0.1 0.010 12 1.2 1.19 99 9007199254740993 9007199254740992") {
		for _, exponent := range []string{"", "e0", "E+1", "e-02", "e999", "e-999"} {
			numbers = append(numbers, []byte(mantissa+exponent), []byte("-"+mantissa+exponent))
		}
	}
	for _, a := range numbers {
		exact := Rational(a)
		for _, b := range numbers {
			if got, ok := CompareNumbers(a, b); !ok || got != exact.Cmp(Rational(b)) {
				t.Fatalf("%s against %s: %d, %v", a, b, got, ok)
			}
		}
	}
}
