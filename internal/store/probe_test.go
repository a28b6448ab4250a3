package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestProbingTheEmbeddedStoreMakesNoneAndSparesOneInUse(t *testing.T) {
	dir := t.TempDir()
	if err := ProbeEmbedded(dir); err != nil {
		t.Errorf("an empty folder: %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 0 {
		t.Errorf("the probe left %v", left)
	}
	s, err := OpenEmbedded(dir, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	if err := ProbeEmbedded(dir); err != nil {
		t.Errorf("a store in use: %v", err)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if err := ProbeEmbedded(dir); err != nil {
		t.Errorf("a store at rest: %v", err)
	}
	path := filepath.Join(dir, "store.db")
	if err := os.WriteFile(path, []byte("not a database"), 0o600); err != nil {
		t.Fatal(err)
	}
	if ProbeEmbedded(dir) == nil || ProbeEmbedded(path) == nil {
		t.Error("a damaged store, or a state_dir that is a file, passed")
	}
}
