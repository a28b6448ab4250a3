package sse

import (
	"bytes"
	"slices"
	"testing"
)

// withoutSpace is how a Scanner and a Reader may differ: in the spaces after colons, and the line ends between data lines.
func withoutSpace(data []byte) string {
	return string(slices.DeleteFunc(bytes.Clone(data), func(c byte) bool { return c == ' ' || c == '\n' }))
}

func FuzzAScannerFindsTheDataThatAReaderDoes(f *testing.F) {
	for _, stream := range []string{
		"data: a\n\n", "\ufeffdata:a\r\ndata: b\r\n\r\ndata: c", "event: message\rdata: a:b\r\r: data: no\n\ndatax: no\ndata\n\n", "id: 1\n:\ndata: a\n\n",
	} {
		for _, size := range []uint8{0, 2, 200} {
			f.Add([]byte(stream), size)
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		if bytes.Contains(stream[min(1, len(stream)):], []byte("\ufeff")) {
			return // a Scanner forgives a byte order mark on any line, and so finds more
		}
		var want []string
		events := NewReader(bytes.NewReader(stream), len(stream)+1)
		for event, err := events.Next(); err == nil; event, err = events.Next() {
			want = append(want, withoutSpace(event.Data))
		}
		var scanner Scanner
		got := []string{""}
		for piece := range slices.Chunk(stream, int(size)+1) {
			for len(piece) > 0 {
				data, ended, rest := scanner.Next(piece)
				got[len(got)-1] += withoutSpace(data)
				if ended {
					got = append(got, "")
				}
				piece = rest
			}
		}
		isEmpty := func(data string) bool { return data == "" }
		if got, want := slices.DeleteFunc(got, isEmpty), slices.DeleteFunc(want, isEmpty); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
