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
	// flushDelay is how long a line is held, so that several lines go out in one write.
	flushDelay = 20 * time.Millisecond
	// retryDelay is the pause after a failed write.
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
	path      string // empty unless the Log opened out itself, and may reopen and close it
	dropped   atomic.Uint64
	failing   atomic.Bool
	unwritten atomic.Int64  // how many queued lines out does not have yet
	reopens   atomic.Int64  // how many calls of Reopen are not served yet
	progress  chan struct{} // signalled after each write, so that Close waits for a slow reader

	mu       sync.Mutex  // guards pending, inFlight, timer and closed
	pending  []byte      // whole lines that wait for the next flush
	inFlight int         // how many bytes the current flush is writing
	timer    *time.Timer // nil unless a flush is due
	closed   bool

	writing sync.Mutex // guards out, partial and spare; locked before mu
	out     io.Writer
	partial int    // how many bytes of the first pending line out already has
	spare   []byte // the buffer of the last flush, kept for reuse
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
	l := New(newAppendFile(file), logger)
	l.path = path
	return l, nil
}

// Write queues a line for r.
func (l *Log) Write(r *Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending)+l.inFlight >= MaxBacklog || l.closed {
		l.dropped.Add(1)
		l.failing.Store(true)
		return
	}
	l.pending = r.appendLine(l.pending)
	l.unwritten.Add(1)
	l.schedule(flushDelay)
}

// schedule arranges a flush after delay, unless one is due. l.mu must be held.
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
	l.pending, l.spare, l.inFlight = l.spare[:0], nil, len(lines)
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	if len(lines) == 0 {
		return nil
	}

	n, err := l.writeLines(lines[l.partial:])
	l.finishFlush(lines, l.partial+n, err == nil)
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

// pipePiece is the largest write to a pipe that Linux keeps atomic. No other
// writer, such as stderr, can get into the middle of a piece of this size.
const pipePiece = 4096

// writeLines writes to a regular file in one call, and to any other output in
// small pieces of whole lines. A slow reader then shows progress, and is not
// taken for one that has stalled. A write that hangs marks the log as failing.
func (l *Log) writeLines(lines []byte) (written int, err error) {
	regular := isRegular(l.out)
	for written < len(lines) && err == nil {
		piece := lines[written:]
		if !regular && len(piece) > pipePiece {
			// Cut after the last line that fits, or after the first line if none does.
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

// finishFlush keeps the buffer for reuse after a successful flush. After a failed
// one, it queues again each line that was not written to its end, and schedules a retry.
func (l *Log) finishFlush(lines []byte, written int, succeeded bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight, l.partial = 0, 0
	if succeeded {
		if cap(lines) <= 1<<20 {
			l.spare = lines
		}
		return
	}
	start := bytes.LastIndexByte(lines[:written], '\n') + 1
	l.pending, l.partial = append(lines[start:], l.pending...), written-start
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
