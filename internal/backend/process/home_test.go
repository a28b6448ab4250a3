package process

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newTestHome(t *testing.T, parent string) *Home {
	t.Helper()
	h, err := NewHome(parent)
	succeed(t, err)
	return h
}

func wantEntries(t *testing.T, folder string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(folder); err != nil || len(entries) != want {
		t.Errorf("%s holds %v (%v), want %d entries", folder, entries, err, want)
	}
}

// rerunWithoutRoot runs the test again as another user, and reports whether it
// did so. Root ignores permissions, so a test of them would show nothing.
func rerunWithoutRoot(t *testing.T) bool {
	t.Helper()
	if os.Geteuid() != 0 {
		return false
	}
	dir := t.TempDir()
	self, err := os.Executable()
	succeed(t, err)
	program, err := os.ReadFile(self)
	succeed(t, err, os.Chmod(filepath.Dir(dir), 0o711), os.Chmod(dir, 0o777), os.WriteFile(filepath.Join(dir, "test"), program, 0o755))
	command := exec.Command(filepath.Join(dir, "test"), "-test.v", "-test.run=^"+t.Name()+"$")
	command.Dir, command.Env = dir, []string{"TMPDIR=" + dir}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("as another user: %v\n%s", err, output)
	}
	return true
}

func TestAHomeIsRemovedWhateverTheServerLeftInIt(t *testing.T) {
	if rerunWithoutRoot(t) {
		return
	}
	parent, outside := t.TempDir(), t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(outside, "kept"), nil, 0o400), os.Chmod(outside, 0o500))
	defer func() { succeed(t, os.Chmod(outside, 0o700)) }()

	h := newTestHome(t, parent)
	deep := filepath.Join(h.Path, strings.Repeat("d/", 300))
	succeed(t, os.MkdirAll(deep, 0o700), syscall.Mkfifo(filepath.Join(h.Path, "pipe"), 0o600))
	for dir := deep; dir != filepath.Dir(h.Path); dir = filepath.Dir(dir) {
		succeed(t, os.Symlink(outside, filepath.Join(dir, "link")), os.Chmod(dir, 0))
	}
	// The tree is deeper than there are descriptors.
	var files syscall.Rlimit
	succeed(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: files.Max}))
	succeed(t, h.Remove(), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files))

	replaced := newTestHome(t, parent)
	succeed(t, os.Remove(replaced.Path), os.Symlink(outside, replaced.Path), replaced.Remove())

	wantEntries(t, parent, 0)
	wantEntries(t, outside, 1)
	if info, err := os.Stat(outside); err != nil || info.Mode().Perm() != 0o500 {
		t.Errorf("the folder outside is now %v (%v)", info, err)
	}
}

func TestASweepRemovesOnlyAbandonedHomes(t *testing.T) {
	parent, outside := filepath.Join(t.TempDir(), "homes"), t.TempDir()
	if removed, err := SweepHomes(parent); removed != 0 || err != nil {
		t.Errorf("with no folder: %d, %v", removed, err)
	}
	inUse, abandoned := newTestHome(t, parent), newTestHome(t, parent)
	succeed(t, abandoned.lock.Close(), os.Mkdir(filepath.Join(outside, "kept"), 0o700), os.Symlink(outside, filepath.Join(parent, "link")))
	if removed, err := SweepHomes(parent); removed != 1 || err != nil {
		t.Errorf("removed %d (%v), want 1", removed, err)
	}
	wantEntries(t, inUse.Path, 0)
	wantEntries(t, outside, 1)
	succeed(t, inUse.Remove())
	wantEntries(t, parent, 1)
}

func TestASweepNeverTakesAHomeThatIsBeingMade(t *testing.T) {
	parent := t.TempDir()
	var sweeps sync.WaitGroup
	defer sweeps.Wait()
	sweeps.Go(func() {
		for range 2000 {
			if _, err := SweepHomes(parent); err != nil {
				t.Error(err)
			}
		}
	})
	for range 200 {
		h := newTestHome(t, parent)
		wantEntries(t, h.Path, 0)
		succeed(t, h.Remove())
	}
}
