package jsonrpc

import (
	"bytes"
	"testing"
)

func TestSameIDComparesValues(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{`7`, `7`}: true, {`7.0`, `7`}: true, {`"7"`, `7`}: true, {`"\u0061"`, `"a"`}: true,
		{`8`, `7`}: false, {`"07"`, `7`}: false, {`7`, `"7"`}: false, {``, `7`}: false, {`7x`, `7`}: false,
		{`9007199254740992`, `9007199254740993`}: false,
	} {
		if got := SameID([]byte(pair[0]), []byte(pair[1])); got != want {
			t.Errorf("%s for %s: got %v", pair[0], pair[1], got)
		}
	}
}

func TestResponseIDIsKnownOnlyOnceItHasEnded(t *testing.T) {
	for head, want := range map[string]string{
		`{"id":12,"result":{"a":"xx`: `12`, `{"error":{},"id":"a"}`: `"a"`, "{\"result\":{},\"id\":12\n": `12`,
		`{"result":{},"id":12`: ``, `{"result":{"id":12,`: ``, `{"id":12,"method":"ping"}`: ``, `{"id":null,"error":{}}`: ``, `{"id":`: ``, `{"id":2,"error":null,"method":"ping"}`: ``,
	} {
		if got := ResponseID([]byte(head)); string(got) != want {
			t.Errorf("%s: got %s, want %s", head, got, want)
		}
	}
}

// Split and ResponseID take text that nothing has validated. Where Parse accepts it, all three must agree.
func FuzzAServersMessageIsReadAsACallersIs(f *testing.F) {
	for _, c := range messages {
		f.Add([]byte(c.text), uint16(30))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		loose, err := Split(data)
		early := ResponseID(data[:min(int(cut), len(data))])
		SameID(loose.ID, []byte("1"))
		strict, problem := Parse(data)
		if problem != nil || string(strict.Error) == "null" {
			return
		}
		if err != nil || loose.Method != strict.Method || !bytes.Equal(loose.ID, strict.ID) || !bytes.Equal(loose.Result, strict.Result) {
			t.Fatalf("Split reads %+v, %v", loose, err)
		}
		if early != nil && (strict.Method != "" || !bytes.Equal(early, strict.ID)) {
			t.Fatalf("its start has the id %s", early)
		}
	})
}
