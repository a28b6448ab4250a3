package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/mcp/jsonrpc"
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

	input   chan []byte // unbuffered: what was not taken from it was not sent
	replies chan []byte // to the server's own requests, and the probe
	workers sync.WaitGroup

	mu        sync.Mutex
	waiting   map[string]*waiter // by id
	heard     int                // counts the messages that a call had use for
	stopProbe func() bool        // nil unless a probe is unanswered
	cause     error
	over      chan struct{}
}

type waiter struct {
	progress func([]byte) bool
	// silence restarts the wait that ends in ErrTimeout. The mutex of the link guards it.
	silence func()
	outcome chan outcome
}

type outcome struct {
	response jsonrpc.Message
	err      error
}

func newStdioLink(child *process.Process, maxLine int, logger *slog.Logger, clock clock.Clock, died func(error)) *stdioLink {
	l := &stdioLink{
		child: child, logger: logger, clock: clock, died: died,
		input: make(chan []byte), replies: make(chan []byte, 16), waiting: map[string]*waiter{}, over: make(chan struct{}),
	}
	l.workers.Go(l.write)
	l.workers.Go(l.logStderr)
	l.workers.Go(func() {
		defer func() { _ = child.Stdout.Close() }()
		if err := l.read(maxLine); err != nil {
			l.kill(err)
		} else {
			l.fail(fmt.Errorf("the process ended (%s)", child.Stop()))
		}
	})
	return l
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
		close(l.over)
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
		case <-l.over:
			return
		}
		message = rawjson.Compact(message)
		if _, err := l.child.Stdin.Write(append(message[:len(message):len(message)], '\n')); err != nil {
			l.child.Stop() // the reader then reports how it ended
			return
		}
	}
}

func (l *stdioLink) notify(ctx context.Context, _ via, m jsonrpc.Message) error {
	select {
	case l.input <- m.Raw:
		return nil
	case <-l.over:
		return l.cause
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *stdioLink) call(ctx context.Context, v via, m jsonrpc.Message, progress func([]byte) bool) (jsonrpc.Message, error) {
	w := &waiter{progress: progress, outcome: make(chan outcome, 1)}
	stopTimer := func() bool { return false }
	w.silence = func() {
		stopTimer()
		stopTimer = l.clock.AfterFunc(v.upstream.timeout, func() { offer(w.outcome, outcome{err: ErrTimeout}) })
	}
	l.mu.Lock()
	w.silence()
	l.waiting[string(m.ID)] = w
	heard := l.heard
	l.mu.Unlock()
	response, err := l.await(ctx, m, w)

	l.mu.Lock()
	stopTimer()
	delete(l.waiting, string(m.ID))
	hung := errors.Is(err, ErrTimeout) && l.heard == heard && len(l.waiting) == 0
	if !hung && (errors.Is(err, ErrTimeout) || errors.Is(err, errCancelled)) {
		l.probe(v.upstream.timeout)
	}
	l.mu.Unlock()
	if hung { // it has answered nobody in all that time, and nobody else is waiting
		l.kill(fmt.Errorf("the process hangs: %w", err))
	}
	return response, err
}

// probe pings a process that left a call unanswered, and kills it if it then
// says nothing for timeout. Without it, callers who overlap, or who give up
// early, would keep a hung process for ever. l.mu is held.
func (l *stdioLink) probe(timeout time.Duration) {
	if l.stopProbe == nil && l.cause == nil {
		l.stopProbe = l.clock.AfterFunc(timeout, func() { l.kill(fmt.Errorf("the process hangs: %w", ErrTimeout)) })
		offer(l.replies, jsonrpc.Request([]byte(probeID), "ping", nil).Raw)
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
		case <-l.over:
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

// deliver hands a line to the call that it belongs to, and reports whether there is one.
// Any other notification is dropped: nothing says whose it is.
func (l *stdioLink) deliver(line []byte) (used bool, junk error) {
	m, problem := jsonrpc.Parse(line)
	id := m.ID
	switch {
	case problem != nil:
		junk = problem
		if rawjson.At(line, "method") != nil {
			return false, junk
		}
	case m.IsRequest():
		offer(l.replies, answerServer(m).Raw)
		return false, nil
	case m.Method == "notifications/progress":
		id = rawjson.At(m.Params, "progressToken")
	case m.Method != "":
		return false, nil
	}
	l.mu.Lock()
	w := l.waiting[string(id)]
	if w != nil || string(id) == probeID {
		l.heard++
		l.endProbe()
	}
	if w != nil {
		w.silence()
	}
	l.mu.Unlock()
	if w == nil {
		return false, junk
	}
	if m.Method != "" {
		return w.progress(m.Params), nil
	}
	return offer(w.outcome, outcome{m, junk}), nil
}

func offer[T any](to chan<- T, value T) (taken bool) {
	select {
	case to <- value:
		return true
	default:
		return false
	}
}
