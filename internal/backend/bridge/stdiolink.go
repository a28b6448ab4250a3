package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/panics"
	"mcp-gateway/internal/rawjson"
)

// probeID is the id of the ping that asks whether a process hangs. Calls have numbers.
const probeID = `"probe"`

// A stdioLink is a session with a process, whose one pair of pipes all calls share.
type stdioLink struct {
	child  *process.Process
	logger *slog.Logger
	clock  clock.Clock
	died   func(error)
	// reading holds the line that is being read.
	reading *limit.Reservation

	input   chan []byte // the calls' messages; it is unbuffered, so a message that was not taken was not sent
	replies chan []byte // the responses to the server's own requests, and the probe
	workers sync.WaitGroup

	mu        sync.Mutex         // guards waiting, heard, stopProbe and cause
	waiting   map[string]*waiter // by id
	heard     int                // counts the messages that a call had use for
	stopProbe func() bool        // nil unless a probe is unanswered
	cause     error              // why the link ended

	// over ends when the link does.
	over context.Context
	end  context.CancelFunc
}

// A waiter is a call that waits for its response.
type waiter struct {
	id       string
	timeout  time.Duration
	progress func([]byte) bool
	outcome  chan outcome
	// reservation takes over the memory of the response.
	reservation *limit.Reservation

	// The link's mutex guards these.
	stopTimer   func() bool
	heardBefore int // the link's count when the wait began
}

type outcome struct {
	response jsonrpc.Message
	err      error
}

func newStdioLink(child *process.Process, maxLine int, reading *limit.Reservation, logger *slog.Logger, clock clock.Clock, died func(error)) *stdioLink {
	l := &stdioLink{
		child: child, logger: logger, clock: clock, died: died, reading: reading,
		input: make(chan []byte), replies: make(chan []byte, 16), waiting: map[string]*waiter{},
	}
	l.over, l.end = context.WithCancel(context.Background())
	l.startWorker(l.write)
	l.startWorker(l.logStderr)
	l.startWorker(func() {
		defer func() { _ = child.Stdout.Close() }()
		defer reading.Release()
		if err := l.read(maxLine); err != nil {
			l.kill(err)
		} else {
			l.fail(fmt.Errorf("the process ended (%s)", child.Stop()))
		}
	})
	return l
}

// startWorker runs one of the goroutines that serve the pipes. The link cannot
// go on without it, so a panic there kills the process and fails its calls.
func (l *stdioLink) startWorker(work func()) {
	l.workers.Go(func() {
		if err := panics.Catch(l.logger, work); err != nil {
			l.kill(err)
		}
	})
}

// fail ends the link and every call in it. The pool hears of it first, so that
// a caller who tries again at once gets a new process.
func (l *stdioLink) fail(cause error) {
	l.mu.Lock()
	first := l.cause == nil
	if first {
		l.cause = cause
		l.endProbe()
	}
	l.mu.Unlock()
	if first {
		l.died(cause)
		l.end()
	}
}

func (l *stdioLink) kill(cause error) {
	l.fail(cause)
	l.child.Kill()
}

func (l *stdioLink) close() {
	l.fail(errors.New("the process was stopped"))
	status := l.child.Stop()
	l.workers.Wait()
	l.logger.Info("a process has ended", "status", status)
}

func (l *stdioLink) write() {
	for {
		var message []byte
		select {
		case message = <-l.input:
		case message = <-l.replies:
		case <-l.over.Done():
			return
		}
		message = rawjson.Compact(message)
		if _, err := l.child.Stdin.Write(append(message[:len(message):len(message)], '\n')); err != nil {
			l.child.Stop() // the reader then reports how it ended
			return
		}
	}
}

func (l *stdioLink) notify(ctx context.Context, _ sender, m jsonrpc.Message) error {
	select {
	case l.input <- m.Raw:
		return nil
	case <-l.over.Done():
		return l.cause
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *stdioLink) call(ctx context.Context, from sender, m jsonrpc.Message, progress func([]byte) bool) (jsonrpc.Message, error) {
	w := &waiter{id: string(m.ID), timeout: from.bridge.Timeout, progress: progress, reservation: from.reservation, outcome: make(chan outcome, 1)}
	l.addWaiter(w)
	response, err := l.await(ctx, m, w)
	if hung := l.removeWaiter(w, err); hung {
		l.kill(fmt.Errorf("the process hangs: %w", err))
	}
	return response, err
}

func (l *stdioLink) addWaiter(w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restartTimer(w)
	l.waiting[w.id], w.heardBefore = w, l.heard
}

// restartTimer starts anew the wait that ends in ErrTimeout. A wait during which
// the gateway had no room to read says nothing of the process, so it is repeated. l.mu must be held.
func (l *stdioLink) restartTimer(w *waiter) {
	if w.stopTimer != nil {
		w.stopTimer()
	}
	waited := l.reading.WatchWaits()
	w.stopTimer = l.clock.AfterFunc(w.timeout, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !waited() {
			offer(w.outcome, outcome{err: backend.ErrTimeout})
		} else if l.waiting[w.id] == w {
			l.restartTimer(w)
		}
	})
}

// removeWaiter ends the wait of a call that returned err. It reports whether
// the process hangs: it answered nobody in all that time, and nobody else is waiting.
func (l *stdioLink) removeWaiter(w *waiter, err error) (hung bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.stopTimer()
	delete(l.waiting, w.id)
	timedOut := errors.Is(err, backend.ErrTimeout)
	hung = timedOut && l.heard == w.heardBefore && len(l.waiting) == 0
	if !hung && (timedOut || errors.Is(err, errCancelled)) {
		l.probe(w.timeout)
	}
	return hung
}

// probe pings a process that left a call unanswered, and kills it if it then
// says nothing for timeout. Without it, callers who overlap, or who give up
// early, would keep a hung process for ever. l.mu is held.
func (l *stdioLink) probe(timeout time.Duration) {
	if l.stopProbe == nil && l.cause == nil {
		waited := l.reading.WatchWaits()
		l.stopProbe = l.clock.AfterFunc(timeout, func() {
			if !waited() {
				l.kill(fmt.Errorf("the process hangs: %w", backend.ErrTimeout))
				return
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.endProbe() // the process had output for which the gateway had no room, so it is alive
		})
		offer(l.replies, jsonrpc.Request([]byte(probeID), mcp.Ping, nil).Raw)
	}
}

func (l *stdioLink) endProbe() {
	if l.stopProbe != nil {
		l.stopProbe()
		l.stopProbe = nil
	}
}

func (l *stdioLink) await(ctx context.Context, m jsonrpc.Message, w *waiter) (none jsonrpc.Message, _ error) {
	for input := l.input; ; {
		select {
		case input <- m.Raw:
			input = nil
		case o := <-w.outcome:
			return o.response, o.err
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case <-l.over.Done():
			if len(w.outcome) > 0 {
				continue
			}
			if input != nil {
				return none, fmt.Errorf("%w: %w", errForgotten, l.cause)
			}
			return none, l.cause
		}
	}
}

// deliver hands a line to the call that it belongs to, and reports whether there
// is one. junk says why the line is not JSON-RPC. Notifications other than
// progress are dropped, because nothing says whose they are.
func (l *stdioLink) deliver(line []byte) (used bool, junk error) {
	turn, err := l.reading.Turn(l.over, len(line))
	defer turn.End()
	if err != nil {
		return false, nil // the link has ended
	}
	m, problem := jsonrpc.Parse(line)
	id := m.ID
	switch {
	case problem != nil:
		junk = problem
		if rawjson.At(line, "method") != nil {
			return false, junk
		}
	case m.IsRequest():
		offer(l.replies, backend.AnswerServer(m).Raw)
		return false, nil
	case m.Method == mcp.Progress:
		id = rawjson.At(m.Params, "progressToken")
	case m.Method != "":
		return false, nil
	}
	w := l.hear(string(id))
	if w == nil {
		return false, junk
	}
	if m.Method != "" {
		return w.progress(m.Params), nil
	}
	l.reading.MoveAnswer(w.reservation)
	return offer(w.outcome, outcome{m, junk}), nil
}

// hear notes that the process has sent a message about id, and returns the call that waits for it, if any.
func (l *stdioLink) hear(id string) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.waiting[id]
	if w != nil || id == probeID {
		l.heard++
		l.endProbe()
	}
	if w != nil {
		l.restartTimer(w)
	}
	return w
}

// offer sends value unless that would block.
func offer[T any](to chan<- T, value T) (taken bool) {
	select {
	case to <- value:
		return true
	default:
		return false
	}
}
