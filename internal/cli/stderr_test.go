package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestLinesThatAStalledReaderMissedAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, out := io.Pipe()
		w, lines := &lossyWriter{out: out}, bufio.NewScanner(reader)
		for _, line := range []string{"late", "dropped", "dropped"} {
			fmt.Fprintln(w, line)
		}
		if lines.Scan(); lines.Text() != "late" {
			t.Errorf("got %q", lines.Text())
		}
		if lines.Scan(); !strings.HasSuffix(lines.Text(), "count=2") {
			t.Errorf("got %q", lines.Text())
		}
		go func() {
			fmt.Fprintln(w, "next")
			fmt.Fprintln(w, "last")
			out.Close()
		}()
		if rest, _ := io.ReadAll(reader); string(rest) != "next\nlast\n" {
			t.Errorf("got %q", rest)
		}
	})
}
