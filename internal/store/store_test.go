package store

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/seal"
)

var oldSecret, newSecret = bytes.Repeat([]byte("o"), 32), bytes.Repeat([]byte("n"), 32)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is one test's view of a store.
type fixture struct {
	*testing.T
	Store
	now *clock.Fake
}

func (f fixture) table(secrets ...[]byte) Table[string] {
	return Table[string]{Name: f.Name(), Store: f.Store, Box: seal.Secrets(secrets).Box("test"), Now: f.now.Now}
}

func (f fixture) put(table Table[string], id, value string) {
	must(table.Update(f.Context(), id, func(*string) (*string, time.Time, error) { return &value, f.now.Now().Add(time.Hour), nil }))
}

// want takes "" for no record.
func (f fixture) want(table Table[string], id, want string) {
	f.Helper()
	if got := must(table.Get(f.Context(), id)); (got == nil) != (want == "") || (got != nil && *got != want) {
		f.Errorf("record %s: got %v, want %q", id, got, want)
	}
}

var behaviours = map[string]func(fixture){
	"a table is encrypted anew, page after page": func(f fixture) {
		old, next := seal.NewSecret(), seal.NewSecret()
		other := f.table(old)
		other.Name += "-other"
		f.put(other, "0", "untouched")
		f.put(f.table(next), "current", "value")
		const count = keysPerPage + 1
		for i := range count {
			f.put(f.table(old), strconv.Itoa(i), "value")
		}
		if changed := must(f.table(next, old).Reencrypt(f.Context())); changed != count {
			f.Errorf("%d records were changed, want %d", changed, count)
		}
		for i := range count {
			f.want(f.table(next), strconv.Itoa(i), "value")
		}
		f.want(other, "0", "untouched")
		f.now.Advance(time.Hour)
		f.want(f.table(next), "0", "")

		keys := map[string]bool{}
		f.put(other, "0", "again")
		if err := f.Keys(f.Context(), "", func(key string) error { keys[key] = true; return nil }); err != nil || !keys[other.key("0")] {
			f.Errorf("all keys lack one: %v", err)
		}
	},
	"a swap needs the old value": func(f fixture) {
		binary := []byte("\x00\xff\r\n")
		for i, step := range []struct {
			old, value, then []byte
			swapped          bool
		}{
			{binary, []byte("a"), nil, false},
			{nil, binary, binary, true},
			{nil, []byte("a"), binary, false},
			{[]byte("a"), nil, binary, false},
			{binary, []byte("a"), []byte("a"), true},
			{[]byte("a"), nil, nil, true},
		} {
			swapped := must(f.Swap(f.Context(), "key", step.old, step.value, time.Hour))
			if got := must(f.Get(f.Context(), "key")); swapped != step.swapped || !bytes.Equal(got, step.then) {
				f.Errorf("step %d: swapped is %v and the value %q", i, swapped, got)
			}
		}
	},
	"records expire and can be deleted": func(f fixture) {
		table := f.table(oldSecret)
		f.put(table, "a", "one")
		f.put(table, "b", "two")
		if err := errors.Join(table.Delete(f.Context(), "b"), table.Delete(f.Context(), "absent")); err != nil {
			f.Fatal(err)
		}
		f.want(table, "b", "")
		f.now.Advance(time.Hour - time.Millisecond)
		f.want(table, "a", "one")
		f.now.Advance(time.Millisecond)
		f.want(table, "a", "")
		f.put(table, "a", "again")
		f.want(table, "a", "again")
	},
	"no update is lost in a race": func(f fixture) {
		table := f.table(oldSecret)
		f.put(table, "a", "x")
		var writers sync.WaitGroup
		for range 16 {
			writers.Go(func() {
				must(table.Update(f.Context(), "a", func(old *string) (*string, time.Time, error) {
					return new(*old + "x"), f.now.Now().Add(time.Hour), nil
				}))
			})
		}
		writers.Wait()
		f.want(table, "a", strings.Repeat("x", 17))
	},
	"an edit that fails changes nothing": func(f fixture) {
		table := f.table(oldSecret)
		f.put(table, "a", "one")
		for _, failure := range []error{ErrKeep, os.ErrInvalid} {
			_, err := table.Update(f.Context(), "a", func(*string) (*string, time.Time, error) { return nil, time.Time{}, failure })
			if (err == nil) != errors.Is(failure, ErrKeep) {
				f.Errorf("an edit that gave %v: got %v", failure, err)
			}
			f.want(table, "a", "one")
		}
	},
	"a record is of no use to a reader, or under another id": func(f fixture) {
		table := f.table(oldSecret)
		f.put(table, "cookie-of-dev-1", "refresh-token")
		stored := must(f.Get(f.Context(), table.key("cookie-of-dev-1")))
		if stored == nil || bytes.Contains(stored, []byte("refresh-token")) || strings.Contains(table.key("cookie-of-dev-1"), "dev-1") {
			f.Errorf("stored as %q", stored)
		}
		must(f.Swap(f.Context(), table.key("other"), nil, stored, time.Hour))
		f.want(table, "other", "")
	},
	"records follow the secret's rotation": func(f fixture) {
		f.put(f.table(oldSecret), "idle", "one")
		f.want(f.table(newSecret, oldSecret), "idle", "one")
		f.put(f.table(newSecret, oldSecret), "used", "two")
		f.want(f.table(newSecret), "used", "two")
		f.want(f.table(newSecret), "idle", "")
	},
	"a record of a later format is an outage, and is kept": func(f fixture) {
		table := f.table(oldSecret)
		must(f.Swap(f.Context(), table.key("a"), nil, []byte{FormatVersion + 1, 0}, time.Hour))
		err := table.Delete(f.Context(), "a")
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "format 2") || must(f.Get(f.Context(), table.key("a"))) == nil {
			f.Errorf("got %v", err)
		}
	},
}

// testStore is what every kind of store must do.
func testStore(t *testing.T, open func(t *testing.T, now func() time.Time) Store) {
	for name, behaviour := range behaviours {
		t.Run(name, func(t *testing.T) {
			now := clock.NewFake(time.Date(2026, 9, 1, 12, 0, 0, 0, time.UTC))
			s := open(t, now.Now)
			behaviour(fixture{t, s, now})
			if err := s.Close(); err != nil {
				t.Error(err)
			}
			if _, err := s.Get(t.Context(), "key"); !errors.Is(err, ErrUnavailable) {
				t.Errorf("a closed store gave %v", err)
			}
		})
	}
}

func TestTheEmbeddedStore(t *testing.T) {
	testStore(t, func(t *testing.T, now func() time.Time) Store { return must(OpenEmbedded(t.TempDir(), now)) })
}

func TestWritesSweepOutWhatHasExpired(t *testing.T) {
	now := clock.NewFake(time.Unix(1e9, 0))
	s := must(OpenEmbedded(t.TempDir(), now.Now)).(*boltStore)
	defer s.Close()
	must(s.Swap(t.Context(), "old", nil, []byte("x"), time.Minute))
	must(s.Swap(t.Context(), "lasting", nil, []byte("x"), time.Hour))
	now.Advance(sweepInterval)
	must(s.Swap(t.Context(), "new", nil, []byte("x"), time.Hour))
	tx := must(s.db.Begin(false))
	defer func() { _ = tx.Rollback() }()
	if records := tx.Bucket(recordsBucket); records.Get([]byte("old")) != nil || records.Stats().KeyN != 2 {
		t.Errorf("%d records are left, want the two that have not expired", records.Stats().KeyN)
	}
}

func TestAFileOfALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "store.db")
	s := must(OpenEmbedded(dir, time.Now)).(*boltStore)
	if err := errors.Join(s.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) }), s.Close()); err != nil {
		t.Fatal(err)
	}
	before := must(os.ReadFile(path))
	if _, err := OpenEmbedded(dir, time.Now); err == nil || !strings.Contains(err.Error(), `store.db: it has format "2", and this release reads 1; upgrade`) {
		t.Errorf("got %v", err)
	}
	if !bytes.Equal(before, must(os.ReadFile(path))) {
		t.Error("the file was changed")
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("the file has mode %v", mode)
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{"", "host:6379", "http://:hunter2@host", "redis://:hunter2@host/x", "redis://:hunter2@ho st"} {
		if _, err := OpenShared(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestACallerNeedNotOutwaitAServerThatNeverGreets(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s := must(OpenShared("redis://" + listener.Addr().String()))
	defer s.Close()
	defer listener.Close()
	ctx, giveUp := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := s.Get(ctx, "key")
		failed <- err
	}()
	defer must(listener.Accept()).Close()
	giveUp()
	if err := <-failed; !errors.Is(err, context.Canceled) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
