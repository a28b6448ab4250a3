package process

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A Home is a folder that lasts as long as one process.
//
// It lies inside a folder of its own, which the gateway keeps locked. The kernel
// releases the lock when the gateway dies. That is how [SweepHomes] tells a home
// that a crash left behind from one that another gateway is using.
type Home struct {
	// Path is the folder for the process to use.
	Path string
	lock *os.File
}

// NewHome makes an empty Home under parent.
func NewHome(parent string) (*Home, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// This lock keeps a sweep from finding the new folder before it is locked.
	making, err := lockFolder(parent, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer closeAll(making)
	outer := filepath.Join(parent, rand.Text())
	h := &Home{Path: filepath.Join(outer, "home")}
	if err = os.MkdirAll(h.Path, 0o700); err == nil {
		h.lock, err = lockFolder(outer, syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(outer))
	}
	return h, nil
}

// Remove deletes h and all that is in it. It follows no link. If it fails, a later sweep tries again.
func (h *Home) Remove() error {
	defer closeAll(h.lock)
	return removeTree(h.lock.Name())
}

// SweepHomes removes the homes under parent that no running gateway holds, and counts them.
func SweepHomes(parent string) (removed int, err error) {
	all, err := lockFolder(parent, syscall.LOCK_EX)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	entries, err := all.ReadDir(-1)
	closeAll(all) // each home that was listed is either locked by now, or abandoned
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		lock, problem := lockFolder(filepath.Join(parent, entry.Name()), syscall.LOCK_EX|syscall.LOCK_NB)
		if problem == nil {
			problem = (&Home{lock: lock}).Remove()
		}
		if problem == nil {
			removed++
		} else if !errors.Is(problem, syscall.EWOULDBLOCK) && !errors.Is(problem, fs.ErrNotExist) {
			err = errors.Join(err, problem)
		}
	}
	return removed, err
}

// lockFolder takes a lock on a folder, which lasts until the file is closed.
func lockFolder(path string, how int) (*os.File, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0) //nolint:gosec // the path is under state_dir
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(folder.Fd()), how) //nolint:gosec // a descriptor fits an int
	}
	if err != nil {
		closeAll(folder)
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return folder, nil
}

// maxDepth bounds how many folders are open at once while a tree is removed.
const maxDepth = 16

// removeTree is os.RemoveAll for a tree that a server has filled. By itself,
// RemoveAll fails on a read-only folder, such as those of Go's module cache,
// and holds a descriptor for each level of a tree, however deep.
func removeTree(path string) error {
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	tree := treeRemoval{root: root, pending: []string{"."}}
	for i := 0; i < len(tree.pending); i++ {
		err = cmp.Or(err, tree.prepare(tree.pending[i], 0))
	}
	_ = root.Close()
	if problem := os.RemoveAll(path); problem != nil {
		return errors.Join(problem, err)
	}
	return nil
}

// A treeRemoval prepares a tree of folders for removal. All access goes
// through root, so not even a folder that is swapped for a link leads outside.
type treeRemoval struct {
	root *os.Root
	// pending is the folders at the top of the tree that prepare must visit.
	pending []string
}

// prepare makes a folder and those beneath it writable. It moves a folder that
// lies deeper than maxDepth to the top. It goes on after an error, and returns the first.
func (t *treeRemoval) prepare(path string, depth int) (first error) {
	if err := t.root.Chmod(path, 0o700); err != nil {
		return err
	}
	if depth == maxDepth {
		moved := rand.Text()
		if err := t.root.Rename(path, moved); err != nil {
			return err
		}
		t.pending = append(t.pending, moved)
		return nil
	}
	folder, err := t.root.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer closeAll(folder)
	for {
		entries, err := folder.ReadDir(256)
		for _, entry := range entries {
			if entry.IsDir() { // a link to a folder is not one
				first = cmp.Or(first, t.prepare(filepath.Join(path, entry.Name()), depth+1))
			}
		}
		if errors.Is(err, io.EOF) {
			return first
		} else if err != nil {
			return cmp.Or(first, err)
		}
	}
}
