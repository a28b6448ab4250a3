package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ProbeShared reports whether a gateway could use the server at rawURL. A read
// alone would pass on a read-only replica, so it writes a key that lasts a second.
func ProbeShared(ctx context.Context, rawURL string) error {
	s, err := OpenShared(rawURL)
	if err != nil {
		return err
	}
	_, err = s.Swap(ctx, "probe:"+rand.Text(), nil, []byte("1"), time.Second)
	return errors.Join(err, s.Close())
}

// ProbeEmbedded reports whether a gateway could open the store in dir. It makes
// no store and changes no record. A store that a running gateway holds passes.
func ProbeEmbedded(dir string) error {
	path := filepath.Join(dir, "store.db")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return probeFolder(dir)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Millisecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	tx, err := db.Begin(true)
	if err == nil {
		err = errors.Join(prepare(tx), tx.Rollback())
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// probeFolder reports whether a file can be made in dir.
func probeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
