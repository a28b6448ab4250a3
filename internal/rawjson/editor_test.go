package rawjson

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func unhurried(int) bool { return true }

// Long strings put every kind of escape and character across the end of a stride.
func TestEditorReadsAndWritesStringsAsTextAndQuoteDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var quoted strings.Builder
		quoted.WriteString(`"` + strings.Repeat("a", r.IntN(3*stride)))
		for range r.IntN(stride) {
			quoted.WriteString(pick(r, "a", "é", "😀", `\"`, `\\`, `\/`, `\b\f\n\r\t`, `\u00e9`, `\ud83d\ude00`, `\u0000`))
		}
		quoted.WriteString(`"`)
		want, _ := Text([]byte(quoted.String()))
		e := NewEditor([]byte("[ "+quoted.String()+" ,1]"), unhurried)
		e.Elements(func() {
			if old := e.Skip(); KindOf(old) == String {
				e.ReplaceWithText(old, Unquote(old, unhurried))
			}
		})
		if got := string(e.Result()); got != "[ "+string(Quote(want))+" ,1]" {
			t.Fatalf("%s became %s", quoted.String(), got)
		}
	}
}

func TestValidAgreesWithCheckOnLongTexts(t *testing.T) {
	for text, parseable := range map[string]bool{
		`{"a":1} `: true, nested(MaxDepth): true, nested(MaxDepth + 1): true, `{"a":1,"\u0061":2}`: true, "[\"\xff\"]": true,
		``: false, `[1,]`: false, `[1`: false, `{} {}`: false, `{}x`: false, `{"a"}`: false,
	} {
		for _, padding := range []int{0, stride} {
			data := []byte(strings.Repeat(" ", padding) + text)
			if Valid(data, unhurried) != (Check(data) == nil) || Parseable(data, unhurried) != parseable {
				t.Errorf("%q after %d spaces", text, padding)
			}
		}
	}
}

func TestEditorSurvivesGarbageAndStops(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var data string
		for range r.IntN(12) {
			data += pick(r, "{", "}", "[", "]", `"`, `"a"`, `\`, `\u`, ":", ",", " ", "1")
		}
		left := r.IntN(20)
		pace := func(int) bool { left--; return left > 0 }
		e := NewEditor([]byte(data), pace)
		walk := func() {
			mark := e.Mark()
			e.Walk(func([]byte) { e.Replace(e.Skip(), []byte("0")) }, func(old []byte) { e.ReplaceWithText(old, Unquote(old, pace)) })
			e.ReplaceFrom(mark, []byte("0"))
		}
		for range e.Members() {
			walk()
		}
		e.Elements(walk)
		e.Result()
	}
}

func TestMergeKeepsPlacesAndAddsInOrder(t *testing.T) {
	for _, c := range [][3]string{
		{`{"a":{"x":1},"b":2 }`, `{"d":4,"a":{"y":2},"c":3}`, `{"a":{"x":1,"y":2},"b":2,"d":4,"c":3 }`},
		{`{ }`, `{"a":1,"b":2}`, `{"a":1,"b":2 }`},
	} {
		if got := string(Merge([]byte(c[0]), []byte(c[1]))); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}
