package audit

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

func (d *disk) Close() error { return nil }

func TestALineTornByAFullDiskIsWholeInTheNextFile(t *testing.T) {
	r := &Record{Name: "a"}
	for _, left := range []string{"", `{"time":"19`} {
		path := filepath.Join(t.TempDir(), "audit")
		log := &Log{out: &disk{room: 10}, path: path, logger: quiet}
		log.Write(r)
		if err := errors.Join(os.WriteFile(path, []byte(left), 0o600), log.Reopen(), log.Close()); err != nil {
			t.Fatal(err)
		}
		want := strings.TrimPrefix(left+"\n", "\n") + string(r.appendLine(nil))
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLinesInAWriteThatHangsCountTowardsTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, r := New(writer, quiet), &Record{Name: strings.Repeat("x", MaxText)}
		for range MaxBacklog/len(r.appendLine(nil)) + 1 {
			log.Write(r)
		}
		time.Sleep(2 * flushDelay) // on the bubble's clock
		if log.Write(r); log.Dropped() != 1 || !log.Failing() {
			t.Errorf("dropped %d, failing %v", log.Dropped(), log.Failing())
		}
		go io.Copy(&bytes.Buffer{}, reader)
		synctest.Wait()
		if err := errors.Join(log.Close(), writer.Close()); err != nil || log.Failing() {
			t.Errorf("%v, failing %v", err, log.Failing())
		}
	})
}

func TestRecentKeepsTheNewestAndCutsTheirText(t *testing.T) {
	var recent Recent
	for i := range maxRecent + 5 {
		recent.Add(&Record{RequestID: strconv.Itoa(i), Name: "x" + strings.Repeat("é", MaxText)})
	}
	list := recent.List()
	if len(list) != maxRecent || list[0].RequestID != strconv.Itoa(maxRecent+4) || list[maxRecent-1].RequestID != "5" {
		t.Errorf("%d records, from %s", len(list), list[0].RequestID)
	}
	if name := list[0].Name; len(name) > MaxText+len("…") || !utf8.ValidString(name) {
		t.Errorf("the name is %q", name)
	}
}

func TestAWriteThatHangsCountsAsFailingUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer writer.Close()
		log := New(writer, quiet)
		log.Write(&Record{})
		time.Sleep(stallTimeout) // on the bubble's clock
		early := log.Failing()
		time.Sleep(2 * flushDelay)
		stalled := log.Failing()
		go io.Copy(io.Discard, reader)
		if synctest.Wait(); early || !stalled || log.Failing() {
			t.Errorf("failing before the limit: %v; after it: %v; once read: %v", early, stalled, log.Failing())
		}
	})
}

func TestReopenDoesNotWaitForAWriteThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, r := &Log{out: writer, path: filepath.Join(t.TempDir(), "audit"), logger: quiet}, &Record{Name: "a"}
		log.Write(r)
		for _, want := range []string{"it is put off", "the last attempt has not ended"} {
			if err := log.Reopen(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		old, _ := io.ReadAll(reader) // to its end, which the reopening brings
		synctest.Wait()
		log.Write(r)
		err := errors.Join(log.Reopen(), log.Close())
		if current, _ := os.ReadFile(log.path); err != nil || !bytes.Equal(old, r.appendLine(nil)) || !bytes.Equal(current, old) {
			t.Errorf("%v; the old output has %s, and the file %s", err, old, current)
		}
	})
}
