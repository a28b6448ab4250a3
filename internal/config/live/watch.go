package live

import (
	"maps"
	"os"
	"slices"
	"time"

	"mcp-gateway/internal/config"
)

// Files are watched by polling and not by notifications, because polling treats
// renames, swapped links, new includes and network mounts all alike.

// settleTime is how long the files must stand still before they are read.
// Half a file can be valid, and allow more than the whole.
const settleTime = time.Second

// inputs is how each file and pattern stood at the last look.
type inputs map[config.Input]state

type state struct {
	info    os.FileInfo // nil if the file is not there
	matches []string
	failed  bool // a pattern's folder cannot be read
}

func look(input config.Input) (s state) {
	if input.Glob {
		matches, err := config.Glob(input.Path)
		s.matches, s.failed = matches, err != nil
	} else {
		s.info, _ = os.Stat(input.Path)
	}
	return s
}

func (in inputs) observe(input config.Input) {
	if _, seen := in[input]; !seen {
		in[input] = look(input)
	}
}

func (s state) equal(other state) bool {
	if s.info == nil || other.info == nil {
		return s.info == nil && other.info == nil && s.failed == other.failed && slices.Equal(s.matches, other.matches)
	}
	return os.SameFile(s.info, other.info) && s.info.Size() == other.info.Size() && s.info.ModTime().Equal(other.info.ModTime()) &&
		s.info.Mode() == other.info.Mode()
}

// A watch is the inputs, and whether they have changed since they were last read.
type watch struct {
	inputs  inputs
	changed time.Time // zero if they have not
	partial bool      // a file was written in place, created or removed, and more may follow
}

// look notes the inputs that have changed. It reads the clock at each change, since looking at many files takes a while.
func (w *watch) look(now func() time.Time) {
	for input, before := range w.inputs {
		if after := look(input); !after.equal(before) {
			w.inputs[input] = after
			w.note(before, after, now())
		}
	}
}

func (w *watch) note(before, after state, now time.Time) {
	replaced := before.info != nil && after.info != nil && !os.SameFile(before.info, after.info)
	w.changed, w.partial = now, w.partial || !replaced
}

// PollInterval is how long to wait between calls of Poll. It grows with the
// number of files, so that looking stays cheap.
func (h *Holder) PollInterval() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return max(200*time.Millisecond, time.Duration(len(h.watch.inputs))*200*time.Microsecond)
}

// Poll reloads if the files have changed and then stood still. An operator who
// has asked for a reload does not wait for files that were replaced whole.
// It reports whether a new snapshot is being served.
func (h *Holder) Poll(asked bool) (reloaded bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.options.Clock.Now
	h.watch.look(now)
	settled := !h.watch.changed.IsZero() && now().Sub(h.watch.changed) >= settleTime
	if !settled && (!asked || h.watch.partial) {
		return false
	}
	stood := maps.Clone(h.watch.inputs)
	f, err := h.read()
	// What changed while it was read, or was not watched before, has not stood still yet.
	h.watch.look(now)
	for input, s := range h.watch.inputs {
		if before, watched := stood[input]; (watched && !before.equal(s)) || (!watched && !asked) {
			h.watch.note(before, s, now())
		}
	}
	return h.watch.changed.IsZero() && h.apply(f, err) == nil // an error is logged, and kept in the status
}
