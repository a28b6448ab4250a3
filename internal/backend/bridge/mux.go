package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/panics"
	"mcp-gateway/internal/rawjson"
)

// probeID is the id of the ping that asks whether a server hangs. Calls have numbers.
const probeID = "probe"

// A mux matches calls with their responses, where all of a session's messages
// arrive on one stream: a process's stdout, or the old SSE transport. It also
// notices when the server has stopped answering.
type mux struct {
	// peer is what errors and logs call the server.
	peer   string
	logger *slog.Logger
	clock  clock.Clock
	hooks
	// stopPeer, unless nil, ends a server that has failed.
	stopPeer func()

	// These belong to the reader of the stream. reading holds the message that is being read.
	reading       *limit.Reservation
	stray, logged tally

	replies chan []byte // the responses to the server's own requests, and the probe
	workers sync.WaitGroup

	mu        sync.Mutex         // guards waiting, heard, stopProbe and cause
	waiting   map[string]*waiter // by idKey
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

func newMux(peer string, reading *limit.Reservation, logger *slog.Logger, clock clock.Clock, on hooks) *mux {
	l := &mux{
		peer: peer, logger: logger, clock: clock, hooks: on, reading: reading,
		replies: make(chan []byte, 16), waiting: map[string]*waiter{},
	}
	l.over, l.end = context.WithCancel(context.Background())
	return l
}

// startWorker runs one of the goroutines that serve the stream. The link cannot
// go on without it, so a panic there ends the server and fails its calls.
func (l *mux) startWorker(work func()) {
	l.workers.Go(func() {
		if err := panics.Catch(l.logger, work); err != nil {
			l.kill(err)
		}
	})
}

// fail ends the link and every call in it. The pool hears of it first, so that
// a caller who tries again at once gets a new session.
func (l *mux) fail(cause error) {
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

func (l *mux) kill(cause error) {
	l.fail(cause)
	if l.stopPeer != nil {
		l.stopPeer()
	}
}

// exchange registers a call under id, and runs sendAndAwait for it.
func (l *mux) exchange(from sender, id []byte, progress func([]byte) bool, sendAndAwait func(*waiter) (jsonrpc.Message, error)) (jsonrpc.Message, error) {
	w := &waiter{id: idKey(id), timeout: from.bridge.Timeout, progress: progress, reservation: from.reservation, outcome: make(chan outcome, 1)}
	l.addWaiter(w)
	response, err := sendAndAwait(w)
	if hung := l.removeWaiter(w, err); hung {
		l.kill(fmt.Errorf("the %s hangs: %w", l.peer, err))
	}
	return response, err
}

func (l *mux) addWaiter(w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restartTimer(w)
	l.waiting[w.id], w.heardBefore = w, l.heard
}

// restartTimer starts anew the wait that ends in ErrTimeout. A wait during which
// the gateway had no room to read says nothing of the server, so it is repeated. l.mu must be held.
func (l *mux) restartTimer(w *waiter) {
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
// the server hangs: it answered nobody in all that time, and nobody else is waiting.
func (l *mux) removeWaiter(w *waiter, err error) (hung bool) {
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

// probe pings a server that left a call unanswered, and kills it if it then
// says nothing for timeout. Without it, callers who overlap, or who give up
// early, would keep a hung server for ever. l.mu is held.
func (l *mux) probe(timeout time.Duration) {
	if l.stopProbe == nil && l.cause == nil {
		waited := l.reading.WatchWaits()
		l.stopProbe = l.clock.AfterFunc(timeout, func() {
			if !waited() {
				l.kill(fmt.Errorf("the %s hangs: %w", l.peer, backend.ErrTimeout))
				return
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.endProbe() // the server had output for which the gateway had no room, so it is alive
		})
		offer(l.replies, jsonrpc.Request(rawjson.Quote(probeID), mcp.Ping, nil).Raw)
	}
}

func (l *mux) endProbe() {
	if l.stopProbe != nil {
		l.stopProbe()
		l.stopProbe = nil
	}
}

// await sends request to input, and waits for the outcome. input is nil if the request has been sent already.
func (l *mux) await(ctx context.Context, w *waiter, input chan<- []byte, request []byte) (none jsonrpc.Message, _ error) {
	for {
		select {
		case input <- request:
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

// hear notes that the server has sent a message about id, and returns the call that waits for it, if any.
func (l *mux) hear(id string) *waiter {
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
