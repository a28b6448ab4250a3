package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

func isWhole(text []byte, pieceSize int) bool {
	var e Extent
	for piece := range slices.Chunk(text, pieceSize) {
		e.Add(piece)
	}
	return e.Whole()
}

var extents = map[string]bool{
	`{}`: true, "\t {\"a\":[1,{}]}\r\n": true, `{"a":"}"}`: true, `{"a":"\"}"}`: true, `{"a":"\\"}`: true, `{"a":"\\\\\"{"}`: true,
	``: false, `{`: false, `{"a":"}`: false, `{"a":"\"}`: false, `{}{}`: false, `{}x`: false, `{}}`: false, `[]`: false, `"{}"`: false, `x{}`: false,
}

func TestAnExtentDoesNotDependOnWhereTheTextIsSplit(t *testing.T) {
	for text, want := range extents {
		for size := 1; size <= len(text)+1; size++ {
			if got := isWhole([]byte(text), size); got != want {
				t.Errorf("%q in pieces of %d: whole is %v", text, size, got)
			}
		}
	}
}

func FuzzAnObjectIsWholeAndNoPartOfItIs(f *testing.F) {
	for text := range extents {
		f.Add([]byte(text), uint8(0), uint16(3))
	}
	f.Fuzz(func(t *testing.T, text []byte, size uint8, cut uint16) {
		whole := isWhole(text, int(size)+1)
		if whole != isWhole(text, len(text)+1) {
			t.Fatal("the size of the pieces changes the result")
		}
		if !json.Valid(text) {
			return
		}
		text = bytes.TrimSpace(text)
		if whole != (text[0] == '{') || isWhole(text[:int(cut)%len(text)], int(size)+1) {
			t.Fatalf("whole is %v, or a part of it counts as whole", whole)
		}
	})
}

func TestAnOutlineLeavesOutWhatIsNested(t *testing.T) {
	const text, want = ` { "result": {"id": 2, "a": ["}"]}, "b": [1], "c": "x \" y", "id": 1 }`, `{"result":{},"b":[],"c":"x \" y","id":1}`
	for size := 1; size <= len(text); size++ {
		e := Extent{KeepOutline: true}
		for piece := range slices.Chunk([]byte(text), size) {
			e.Add(piece)
		}
		if string(e.Outline()) != want {
			t.Errorf("in pieces of %d: got %s", size, e.Outline())
		}
	}
}
