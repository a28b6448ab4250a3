package sse

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// relay reads a stream to its end, and returns what would be passed on and the data that a filter would see.
func relay(t *testing.T, source io.Reader) (raw string, data []string) {
	t.Helper()
	for reader := NewReader(source, 1<<20); ; {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return raw, data
		} else if err != nil {
			t.Fatal(err)
		}
		if raw += string(event.Raw); len(event.Data) > 0 {
			data = append(data, string(event.Data))
		}
	}
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// dispatched is the data that a client acts on, by the HTML standard.
func dispatched(stream string) (data []string) {
	var lines []string
	for _, line := range append(lineEnd.Split(strings.TrimPrefix(stream, "\ufeff"), -1), "") {
		if name, value, _ := strings.Cut(line, ":"); name == "data" {
			lines = append(lines, strings.TrimPrefix(value, " "))
		} else if line == "" {
			if text := strings.Join(lines, "\n"); text != "" {
				data = append(data, text)
			}
			lines = nil
		}
	}
	return data
}

var wellFormed = []string{
	"id: 1\ndata:\n\n: ping\nevent: message\nretry: 5\ndata: a\n: x\ndata:  b\n\n",
	"event: message\r\ndata: a\r\n\r\n: ping\r\n\r\ndata: b\r\n\r\n",
	"data: a\rdata: b\r\rdata: c\r\r",
	"data: a\r\n\ndata: b",
}

func TestAStreamSurvivesWhereverItIsCut(t *testing.T) {
	for _, stream := range wellFormed {
		for cut := range len(stream) {
			raw, data := relay(t, io.MultiReader(strings.NewReader(stream[:cut]), strings.NewReader(stream[cut:])))
			if raw != stream || !slices.Equal(data, dispatched(stream)) {
				t.Errorf("%q cut at %d: passed on %q with data %q", stream, cut, raw, data)
			}
		}
	}
}

func TestAnEventArrivesWithoutWaitingForMore(t *testing.T) {
	for _, stream := range []string{"data: a\n\n", "data: a\r\r", "data: a\r\n\r"} {
		source := io.MultiReader(strings.NewReader(stream), iotest.ErrReader(errors.New("read past the event")))
		if event, err := NewReader(source, 99).Next(); err != nil || string(event.Data) != "a" {
			t.Errorf("%q: %q, %v", stream, event.Data, err)
		}
	}
}

func TestLinesThatNoFilterSeesAreDropped(t *testing.T) {
	if raw, _ := relay(t, strings.NewReader("{\"tools\":1}\nData: x\n data: x\ndata: a\n\n")); raw != "data: a\n\n" {
		t.Errorf("passed on %q", raw)
	}
}

func TestAnEventHasALimit(t *testing.T) {
	for _, piece := range []string{"x", "data: x\n", "junk\n"} {
		if _, err := NewReader(strings.NewReader(strings.Repeat(piece, 101)), 100).Next(); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%q: %v", piece, err)
		}
	}
}

func TestWithDataKeepsTheOtherFields(t *testing.T) {
	event := Event{Raw: []byte("id: 1\r\ndata: old\rdata\r\nevent: message\r\n\r\n")}
	for data, want := range map[string]string{"": "id: 1\nevent: message\n\n", "a\rid: 2": "id: 1\nevent: message\ndata: a\ndata: id: 2\n\n"} {
		if got := string(event.WithData([]byte(data))); got != want {
			t.Errorf("%q: got %q", data, got)
		}
	}
}

func FuzzAClientActsOnlyOnTheDataThatWeSaw(f *testing.F) {
	for _, seed := range append(wellFormed, "\ufeffdata: a\n\n", "\ufeff\ufeffdata: a\n\n", "data: a\rjunk\n\ndata: b\n\n", "data: a\njunk\r\ndata: b\n\n") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			raw, data := relay(t, source)
			if !slices.Equal(data, dispatched(stream)) || !slices.Equal(data, dispatched(raw)) {
				t.Fatalf("we saw %q of %q, and passed on %q", data, dispatched(stream), raw)
			}
		}
	})
}
