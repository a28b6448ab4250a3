package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/sse"
	"mcp-gateway/internal/rawjson"
)

// maxEndpointBytes bounds the URL that a server names in its endpoint event.
const maxEndpointBytes = 4 << 10

// An sseLink is a session over the HTTP+SSE transport of 2024-11-05. One GET
// stream carries all that the server sends, and the session ends with it. Its
// first event names the endpoint to which messages are posted.
type sseLink struct {
	*mux
	cookies cookieJar
	// endpoint and replica are set before named is closed.
	endpoint, replica string
	named             chan struct{}
	// last is who sent the last message. The server's own requests are answered in their name.
	last atomic.Pointer[sender]
}

// dialSSE opens the stream, and waits for the endpoint. The link takes over the reservation reading, and releases it.
func (b *Bridge) dialSSE(ctx context.Context, from sender, reading *limit.Reservation, on hooks) (link, error) {
	logger := b.pool.logger.With("upstream", b.Name, "tenant", from.caller.Tenant)
	l := &sseLink{mux: newMux("server", reading, logger, b.pool.clock, on), named: make(chan struct{})}
	l.last.Store(&from)
	l.startWorker(l.sendReplies)
	l.startWorker(func() {
		defer reading.Release()
		l.fail(l.read(from))
	})
	select {
	case <-l.named:
		return l, nil
	case <-l.over.Done():
	case <-ctx.Done():
		l.fail(context.Cause(ctx))
	}
	l.close()
	return nil, l.cause
}

// read opens the stream and delivers its messages. It returns why the stream has ended.
func (l *sseLink) read(from sender) error {
	response, err := from.bridge.Server.RoundTrip(l.over, &backend.Request{
		Caller: from.caller, RequestID: from.requestID, Verb: mcp.OpenStream, Endless: true,
		Header: []mcp.Header{{Name: mcp.HeaderAccept, Value: mcp.TypeEvents}},
	})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.Status != http.StatusOK {
		return fmt.Errorf("opening the SSE stream: %w", response.StatusError())
	}
	if !mcp.IsType(response.ContentType, mcp.TypeEvents) {
		return backend.Invalid(fmt.Errorf("the url does not give an SSE stream, but %.64q", response.ContentType))
	}
	l.cookies.keep(response.Cookies, l.clock.Now())
	l.replica = response.Replica

	events := sse.NewReader(response.Body, from.bridge.Limits.Answer)
	events.Reserve = func(size int) error { return l.reading.AwaitAnswer(l.over, (backend.AnswerCopies+1)*size) }
	for {
		event, err := events.Next()
		switch {
		case errors.Is(err, io.EOF):
			err = errors.New("the server closed its SSE stream")
		case errors.Is(err, sse.ErrTooLarge):
			err = backend.Invalid(errors.New("an event is larger than limits.answer"))
		case err != nil:
		case event.Type == "endpoint" && l.endpoint == "":
			err = l.setEndpoint(event.Data)
		case event.IsMessage():
			err = l.receive(event.Data)
		default:
			err = l.receive(nil) // it is no message, but a flood of them still ends the session
		}
		if err != nil {
			return err
		}
	}
}

func (l *sseLink) setEndpoint(data []byte) error {
	l.endpoint = strings.TrimSpace(string(data))
	if l.endpoint == "" || len(l.endpoint) > maxEndpointBytes {
		return backend.Invalid(fmt.Errorf("the server's SSE endpoint is empty, or longer than %d bytes", maxEndpointBytes))
	}
	close(l.named)
	return nil
}

func (l *sseLink) sendReplies() {
	select {
	case <-l.named:
	case <-l.over.Done():
		return
	}
	for {
		select {
		case reply := <-l.replies:
			_, _ = l.post(l.over, *l.last.Load(), jsonrpc.Message{Raw: reply}) // if it is lost, a call times out
		case <-l.over.Done():
			return
		}
	}
}

// post sends m to the endpoint. The status says only whether the server took it.
func (l *sseLink) post(ctx context.Context, from sender, m jsonrpc.Message) (status int, _ error) {
	if l.over.Err() != nil {
		return 0, fmt.Errorf("%w: %w", errForgotten, l.cause)
	}
	l.last.Store(&from)
	ctx, done := within(ctx, l.over)
	defer done()
	response, err := from.bridge.Server.RoundTrip(ctx, &backend.Request{
		Caller: from.caller, RequestID: from.requestID, Verb: mcp.Post, Message: m, Endpoint: l.endpoint, Replica: l.replica,
		Header: l.cookies.appendHeader([]mcp.Header{{Name: mcp.HeaderAccept, Value: mcp.AcceptBoth}}),
	})
	switch {
	case errors.Is(err, backend.ErrReplicaGone):
		return 0, errForgotten
	case err != nil && l.over.Err() != nil:
		return 0, l.cause
	case err != nil:
		return 0, err
	}
	l.cookies.keep(response.Cookies, l.clock.Now())
	backend.Discard(response.Body)
	if response.Status/100 != 2 {
		return response.Status, response.StatusError()
	}
	return response.Status, nil
}

func (l *sseLink) notify(ctx context.Context, from sender, m jsonrpc.Message) error {
	_, err := l.post(ctx, from, m)
	return err
}

func (l *sseLink) call(ctx context.Context, from sender, m jsonrpc.Message, progress func([]byte) bool) (jsonrpc.Message, error) {
	return l.exchange(from, m.ID, progress, func(w *waiter) (none jsonrpc.Message, _ error) {
		status, err := l.post(ctx, from, m)
		if err == nil || len(w.outcome) > 0 {
			return l.await(ctx, w, nil, nil)
		}
		// If a ping is refused in the same way, the fault is the session's and not the call's.
		if mayMeanLostSession(status) {
			if again, _ := l.post(ctx, from, jsonrpc.Request(rawjson.Quote(probeID), mcp.Ping, nil)); again == status {
				return none, fmt.Errorf("%w: %w", errForgotten, err)
			}
		}
		return none, err
	})
}

func (l *sseLink) close() {
	l.fail(errors.New("the session was closed"))
	l.workers.Wait()
}
