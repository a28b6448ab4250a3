package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/sse"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
)

const (
	// progressBacklog is how many progress notifications wait for a slow client. Later ones are dropped.
	progressBacklog = 64
	// maxProgressBytes bounds one of them. A larger one is dropped.
	maxProgressBytes = 16 << 10
)

var errCancelled = errors.New("the client cancelled the call")

// A flight is a bridged call that the server is working on. It runs on a
// goroutine of its own, because a legacy client that hangs up has not cancelled.
type flight struct {
	*bridged
	cancel   context.CancelCauseFunc
	progress chan []byte
	done     chan struct{}
	// These are set before done is closed.
	status int
	answer []byte
	err    error
}

// flights finds the calls that a cancellation may mean.
type flights struct {
	mu    sync.Mutex
	byKey map[string][]*flight

	abandoned limit.Slots // by tenant
}

func (b *bridged) callKey(id []byte) string {
	return string(seal.AppendFields(nil, b.upstream.name, b.caller.Issuer, b.caller.Subject, b.caller.Tenant, string(id)))
}

func (all *flights) add(key string, f *flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey = map[string][]*flight{}
	}
	all.byKey[key] = append(all.byKey[key], f)
}

func (all *flights) remove(key string, f *flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[key] = slices.DeleteFunc(all.byKey[key], func(other *flight) bool { return other == f }); len(all.byKey[key]) == 0 {
		delete(all.byKey, key)
	}
}

// cancel does nothing if two of a caller's clients use the same id, since it could hit the wrong one.
func (all *flights) cancel(key string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if matching := all.byKey[key]; len(matching) == 1 {
		matching[0].cancel(errCancelled)
	}
}

// call answers with JSON, unless progress comes before the response.
func (b *bridged) call(ctx context.Context) (*Response, error) {
	f := &flight{bridged: b, progress: make(chan []byte, progressBacklog), done: make(chan struct{})}
	detached, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	f.cancel = cancel
	calls, key := &b.upstream.pool.calls, b.callKey(b.message.ID)
	calls.add(key, f)
	go func() {
		f.status, f.answer, f.err = b.reply(f.run(detached))
		calls.remove(key, f)
		close(f.done)
	}()

	body := &flightBody{flight: f, ctx: ctx, closed: make(chan struct{})}
	event, last, err := body.next()
	switch {
	case err != nil:
		_ = body.Close()
		return nil, err
	case last:
		return answerWith(f.status, event), nil
	}
	body.pending = sse.Message(event)
	return &Response{Status: http.StatusOK, ContentType: mcp.TypeEvents, Length: -1, Body: body}, nil
}

// run makes the call. It tries a new session only if the old one surely did not run it.
func (f *flight) run(ctx context.Context) (response jsonrpc.Message, s *session, err error) {
	sessions := &f.upstream.pool.sessions
	for attempt := 0; ; attempt++ {
		if s, err = sessions.acquire(ctx, f.upstream, f.caller); err != nil {
			return response, nil, err
		}
		id := s.nextID()
		response, err = s.link.call(ctx, f.route(), f.outbound(id), f.relayProgress)
		if ctx.Err() != nil && err != nil {
			err = context.Cause(ctx)
		}
		if errors.Is(err, errCancelled) || errors.Is(err, ErrTimeout) {
			go func() { // the caller need not wait for this
				defer sessions.release(s)
				notice := jsonrpc.Request(nil, "notifications/cancelled", rawjson.Set(nil, "requestId", id))
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
				defer cancel()
				_ = s.link.notify(ctx, f.route(), notice)
			}()
			return response, s, err
		}
		forgotten := errors.Is(err, errForgotten)
		if forgotten {
			sessions.retire(s)
		}
		sessions.release(s)
		if !forgotten || attempt > 0 {
			return response, s, err
		}
	}
}

func (f *flight) route() via { return via{f.upstream, f.caller, f.RequestID} }

// relayProgress never blocks: other callers may be waiting on the same reader.
func (f *flight) relayProgress(params []byte) (taken bool) {
	return f.token != nil && len(params) <= maxProgressBytes && offer(f.progress, jsonrpc.Request(nil, "notifications/progress", rawjson.Set(params, "progressToken", f.token)).Raw)
}

// A flightBody is a flight as an SSE stream.
type flightBody struct {
	*flight
	ctx     context.Context
	pending []byte
	ended   bool
	closed  chan struct{}
	closing sync.Once
}

func (b *flightBody) next() (message []byte, last bool, err error) {
	select {
	case message = <-b.progress:
		return message, false, nil
	case <-b.done:
		if len(b.progress) > 0 {
			return <-b.progress, false, nil
		}
		return b.answer, true, b.err
	case <-b.ctx.Done():
		return nil, false, b.ctx.Err()
	case <-b.closed:
		return nil, false, http.ErrBodyReadAfterClose
	}
}

func (b *flightBody) Read(p []byte) (int, error) {
	if len(b.pending) == 0 {
		if b.ended {
			return 0, io.EOF
		}
		message, last, err := b.next()
		if err != nil {
			return 0, err
		}
		b.pending, b.ended = sse.Message(message), last
	}
	n := copy(p, b.pending)
	b.pending = b.pending[n:]
	return n, nil
}

// Close is a hang-up, which in the modern era cancels a call that is not done.
func (b *flightBody) Close() error {
	b.closing.Do(func() {
		close(b.closed)
		select {
		case <-b.done:
		default:
			b.abandon()
		}
	})
	return nil
}

// maxAbandoned bounds a tenant's calls that run on after their client has hung
// up. They no longer count against its calls in flight, so more are cancelled.
const maxAbandoned = 32

func (f *flight) abandon() {
	abandoned := &f.upstream.pool.calls.abandoned
	if f.modern || !abandoned.Take(f.caller.Tenant, maxAbandoned) {
		f.cancel(errCancelled)
		return
	}
	go func() {
		<-f.done
		abandoned.Release(f.caller.Tenant)
	}()
}
