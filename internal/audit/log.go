package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// flushDelay is how long a line waits for others to share its write.
	flushDelay = 20 * time.Millisecond
	retryDelay = time.Second
	// stallTimeout is how long a write may hang, as on a pipe that nobody reads, before it counts as failing.
	stallTimeout = 5 * time.Second
	// reopenTimeout is short, since a reload waits for it.
	reopenTimeout = time.Second
	// MaxBacklog is how many bytes of lines are held while they cannot be written.
	MaxBacklog = 16 << 20
)

// A Log writes records in the background, so that no call waits for the disk.
// While writes fail it holds up to MaxBacklog bytes and retries; lines past
// that are dropped and counted.
type Log struct {
	logger    *slog.Logger
	path      string // empty when out is not ours to reopen
	dropped   atomic.Uint64
	failing   atomic.Bool
	reopening atomic.Bool

	mu      sync.Mutex  // guards pending, taken, timer and closed
	pending []byte      // whole lines
	taken   int         // the bytes that a flush is writing
	timer   *time.Timer // nil unless a flush is due
	closed  bool

	writing sync.Mutex // guards out, torn and spare; taken before mu
	out     io.Writer
	torn    int // how much of the first pending line out already has
	spare   []byte
}

// New returns a Log that writes to out.
func New(out io.Writer, logger *slog.Logger) *Log { return &Log{out: out, logger: logger} }

// Open returns a Log that appends to the file at path.
func Open(path string, logger *slog.Logger) (*Log, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return &Log{out: endLastLine(file), path: path, logger: logger}, nil
}

func openFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("audit.path: %w", err)
	}
	return file, nil
}

// A mendingFile ends the half line that a full disk or a crash left in it, before it takes more.
type mendingFile struct {
	*os.File
	torn bool
}

func endLastLine(file *os.File) *mendingFile {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return &mendingFile{File: file}
	}
	last := []byte{'\n'}
	if reader, err := os.Open(file.Name()); err == nil {
		_, _ = reader.ReadAt(last, info.Size()-1) // a file that cannot be read counts as whole
		_ = reader.Close()
	}
	return &mendingFile{File: file, torn: last[0] != '\n'}
}

func (f *mendingFile) Write(lines []byte) (int, error) {
	if f.torn {
		if _, err := f.WriteString("\n"); err != nil {
			return 0, err
		}
		f.torn = false
	}
	return f.File.Write(lines)
}

// Write queues a line for r.
func (l *Log) Write(r *Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending)+l.taken >= MaxBacklog || l.closed {
		l.dropped.Add(1)
		l.failing.Store(true)
		return
	}
	l.pending = r.appendLine(l.pending)
	l.schedule(flushDelay)
}

func (l *Log) schedule(delay time.Duration) {
	if l.timer == nil && !l.closed {
		l.timer = time.AfterFunc(delay, func() { _ = l.Flush() })
	}
}

// Flush writes all queued lines now.
func (l *Log) Flush() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	lines := l.pending
	l.pending, l.spare, l.taken = l.spare[:0], nil, len(lines)
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	if len(lines) == 0 {
		return nil
	}

	n, err := l.watchedWrite(lines[l.torn:])
	l.settle(lines, l.torn+n, err == nil)
	switch wasFailing := l.failing.Swap(err != nil); {
	case err == nil && wasFailing:
		l.logger.Warn("the audit log is written again", "lines_dropped", l.dropped.Load())
	case err != nil && !wasFailing:
		l.logger.Error("cannot write the audit log; holding lines in memory", "error", err)
	}
	return err
}

// watchedWrite marks the log as failing if the write hangs.
func (l *Log) watchedWrite(lines []byte) (int, error) {
	marked := make(chan struct{})
	stall := time.AfterFunc(stallTimeout, func() {
		defer close(marked)
		if !l.failing.Swap(true) {
			l.logger.Error("cannot write the audit log; holding lines in memory", "error", "a write has hung for "+stallTimeout.String())
		}
	})
	n, err := l.out.Write(lines)
	if !stall.Stop() {
		<-marked // or the mark could come after the caller has cleared it
	}
	return n, err
}

// settle puts back the lines that were not written to their end.
func (l *Log) settle(lines []byte, written int, whole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.taken, l.torn = 0, 0
	if whole {
		if cap(lines) <= 1<<20 {
			l.spare = lines
		}
		return
	}
	start := bytes.LastIndexByte(lines[:written], '\n') + 1
	l.pending, l.torn = append(lines[start:], l.pending...), written-start
	l.schedule(retryDelay)
}

// Reopen starts a new file at the same path, after the old one was moved away.
// If that hangs, it goes on in the background.
func (l *Log) Reopen() error {
	if l.path == "" {
		return nil
	}
	if l.reopening.Swap(true) {
		return errors.New("the last attempt has not ended")
	}
	return within(reopenTimeout, "it is put off", func() error {
		defer l.reopening.Store(false)
		return l.replaceFile()
	})
}

// within stops waiting for work after limit, and then fails with outcome.
func within(limit time.Duration, outcome string, work func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(limit):
		return fmt.Errorf("%s: the audit's output has not responded in %s", outcome, limit)
	}
}

func (l *Log) replaceFile() error {
	file, err := openFile(l.path)
	if err != nil {
		return err
	}
	_ = l.Flush() // what the old file does not take goes to the new one
	l.writing.Lock()
	defer l.writing.Unlock()
	old := l.out.(io.Closer)
	l.out, l.torn = endLastLine(file), 0
	return old.Close()
}

// Failing reports whether lines are being held back or dropped.
func (l *Log) Failing() bool { return l.failing.Load() }

// Dropped counts the lines that were lost.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close writes what is queued and closes the file, unless that hangs.
func (l *Log) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return within(stallTimeout, "the last audit lines may be lost", l.finish)
}

func (l *Log) finish() error {
	err := l.Flush()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err != nil {
		err = fmt.Errorf("%d audit lines were not written: %w", bytes.Count(l.pending, []byte("\n")), err)
	}
	if l.path != "" {
		err = errors.Join(err, l.out.(io.Closer).Close())
	}
	return err
}
