package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var quiet = slog.New(slog.DiscardHandler)

func TestALineHasItsFields(t *testing.T) {
	r := Record{
		Time: time.Unix(0, 0).In(time.FixedZone("", 3600)), RequestID: "r", ClientIP: "::1", Issuer: "static", Subject: "dev-1", Tenant: "acme",
		Route: "/mcp", Method: "tools/call", Name: "t", Allowed: true, Reason: "allowed", Rule: "f:1", Upstream: "u", Status: 200,
		Duration: 1500 * time.Microsecond, WouldDeny: "denied", WouldRule: "f:2",
	}
	const want = `{"time":"1970-01-01T00:00:00Z","request_id":"r","client_ip":"::1","issuer":"static","subject":"dev-1","tenant":"acme",` +
		`"route":"/mcp","method":"tools/call","name":"t","decision":"allow","reason":"allowed","rule":"f:1","upstream":"u","status":200,` +
		`"duration_ms":1.5,"would_deny":"denied","would_deny_rule":"f:2"}` + "\n"
	if got := string(r.appendLine(nil)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestACallersTextCannotForgeOrSwellALine(t *testing.T) {
	line := (&Record{Name: "\"}\n{\xff" + strings.Repeat("é", 1<<20)}).appendLine(nil)
	var read struct{ Decision string }
	if err := json.Unmarshal(line, &read); err != nil || read.Decision != "deny" || bytes.Count(line, []byte("\n")) != 1 || len(line) > 2*MaxText {
		t.Errorf("%v: %.2000s", err, line)
	}
}

// A disk takes as many bytes as it has room for.
type disk struct {
	sync.Mutex
	data []byte
	room int
}

func (d *disk) Write(p []byte) (int, error) {
	d.Lock()
	defer d.Unlock()
	n := min(len(p), d.room)
	if d.data, d.room = append(d.data, p[:n]...), d.room-n; n < len(p) {
		return n, errors.New("the disk is full")
	}
	return n, nil
}

func TestLinesOutlastAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &disk{room: 10}
		log, a, b := New(out, quiet), &Record{Name: "a"}, &Record{Name: "b"}
		log.Write(a)
		time.Sleep(2 * flushDelay) // on the bubble's clock
		if !log.Failing() {
			t.Error("the failure is not reported")
		}
		log.Write(b)
		out.Lock()
		out.room = 1 << 20
		out.Unlock()
		time.Sleep(2 * retryDelay)
		synctest.Wait()
		if log.Failing() || !bytes.Equal(out.data, b.appendLine(a.appendLine(nil))) {
			t.Errorf("failing %v, with %s", log.Failing(), out.data)
		}
	})
}

func TestTheBacklogIsBoundedAndLossIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, r := New(&disk{}, quiet), &Record{Name: strings.Repeat("x", MaxText)}
		for range MaxBacklog/len(r.appendLine(nil)) + 4 {
			log.Write(r)
		}
		if err := log.Close(); log.Dropped() < 3 || log.Dropped() > 4 || err == nil {
			t.Errorf("dropped %d, %v", log.Dropped(), err)
		}
	})
}

func TestReopenStartsANewFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	log, err := Open(path, quiet)
	if err != nil {
		t.Fatal(err)
	}
	before, after := &Record{Name: "before"}, &Record{Name: "after"}
	log.Write(before)
	err = errors.Join(os.Rename(path, path+".1"), log.Reopen())
	log.Write(after)
	if err = errors.Join(err, log.Close()); err != nil {
		t.Fatal(err)
	}
	for name, r := range map[string]*Record{path + ".1": before, path: after} {
		if got, _ := os.ReadFile(name); !bytes.Equal(got, r.appendLine(nil)) {
			t.Errorf("%s holds %s", name, got)
		}
	}
}

func TestCloseGivesUpOnAReaderThatHasStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, out := io.Pipe()
		defer unread.Close()
		log := New(out, quiet)
		log.Write(&Record{Name: "a"})
		if err := log.Close(); err == nil || !strings.Contains(err.Error(), "1 audit lines were not written") {
			t.Errorf("got %v", err)
		}
	})
}
