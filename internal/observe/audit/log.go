package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/stall"
)

const (
	// flushDelay is how long a line waits for others to share its write.
	flushDelay = 20 * time.Millisecond
	retryDelay = time.Second
	// stallTimeout is how long a write may hang, as on a pipe that nobody reads, before it counts as failing.
	stallTimeout = 5 * time.Second
	// MaxBacklog is how many bytes of lines are held while they cannot be written.
	MaxBacklog = 16 << 20
)

var errStalled = fmt.Errorf("a write has hung for %s", stallTimeout)

// A Log writes records in the background, so that no call waits for the disk.
// While writes fail it holds up to MaxBacklog bytes and retries; lines past
// that are dropped and counted.
type Log struct {
	logger    *slog.Logger
	path      string // empty when out is not ours to reopen
	dropped   atomic.Uint64
	failing   atomic.Bool
	unwritten atomic.Int64  // lines
	reopens   atomic.Int64  // those asked for and not yet made
	progress  chan struct{} // gets a value, if it has room, after each write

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
func New(out io.Writer, logger *slog.Logger) *Log {
	return &Log{out: out, logger: logger, progress: make(chan struct{}, 1)}
}

// Open returns a Log that appends to the file at path.
func Open(path string, logger *slog.Logger) (*Log, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	l := New(endLastLine(file), logger)
	l.path = path
	return l, nil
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
	l.unwritten.Add(1)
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

	n, err := l.writeLines(lines[l.torn:])
	l.settle(lines, l.torn+n, err == nil)
	l.noteOutcome(err)
	return err
}

// noteOutcome sets whether the log is failing, and logs a change.
func (l *Log) noteOutcome(err error) {
	switch wasFailing := l.failing.Swap(err != nil); {
	case err == nil && wasFailing:
		l.logger.Warn("the audit log is written again", "lines_dropped", l.dropped.Load())
	case err != nil && !wasFailing:
		l.logger.Error("cannot write the audit log; holding lines in memory", "error", err)
	}
}

// pipePiece is the most that Linux writes to a pipe in one go, so that no other
// writer, such as stderr, can get into the middle.
const pipePiece = 4096

// writeLines gives anything but a regular file whole lines in small pieces.
// A slow reader then shows progress, and is not taken for one that has stalled.
func (l *Log) writeLines(lines []byte) (written int, err error) {
	whole := isRegular(l.out)
	for written < len(lines) && err == nil {
		piece := lines[written:]
		if !whole && len(piece) > pipePiece {
			piece = piece[:1+max(bytes.LastIndexByte(piece[:pipePiece], '\n'), bytes.IndexByte(piece, '\n'))]
		}
		var n int
		if stalled := stall.Run(stallTimeout, nil, func() { n, err = l.out.Write(piece) }); stalled != nil {
			l.noteOutcome(errStalled)
			<-stalled
		}
		written += n
		l.unwritten.Add(-int64(bytes.Count(piece[:n], []byte("\n"))))
		select {
		case l.progress <- struct{}{}:
		default:
		}
	}
	return written, err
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

// Failing reports whether lines are being held back or dropped.
func (l *Log) Failing() bool { return l.failing.Load() }

// Dropped counts the lines that were lost.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close writes what is queued and closes the file. It waits for a slow reader,
// but not for one that has stalled.
func (l *Log) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	var err error
	if stall.Run(stallTimeout, l.progress, func() { err = l.finish() }) != nil {
		return l.lost(errStalled)
	}
	return err
}

func (l *Log) lost(cause error) error {
	return fmt.Errorf("%d audit lines were not written: %w", l.unwritten.Load(), cause)
}

func (l *Log) finish() error {
	err := l.Flush()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err != nil {
		err = l.lost(err)
	}
	if l.path != "" {
		err = errors.Join(err, l.out.(io.Closer).Close())
	}
	return err
}
