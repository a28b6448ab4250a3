package bridge

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/panics"
)

// This file keeps the GET stream of an HTTP session open. Servers say there that
// their lists have changed. Some also ping there, and end a session that does not answer.

const (
	// listenWait is how long a session's first call waits for the stream to open. A
	// server may ping as soon as it has that call, but may also hold back the stream's headers.
	listenWait = 250 * time.Millisecond
	// A stream that has ended is opened again after a pause, which doubles up to maxBackOff while that fails or the stream ends at once.
	firstListenPause = time.Second
)

var errNoStream = errors.New("the server offers no GET stream")

// startListening opens the stream, unless the limits on standing streams are reached.
func (l *httpLink) startListening(from sender) {
	pool, tenant := from.bridge.pool, from.caller.Tenant
	if !pool.listeners.Take(tenant, pool.standing.PerTenant) {
		return
	}
	if pool.listeners.Total() > pool.standing.Total {
		pool.listeners.Release(tenant)
		return
	}
	tried := make(chan struct{})
	l.listener.Go(func() {
		defer pool.listeners.Release(tenant)
		_ = panics.Catch(pool.logger, func() { l.listen(pool, sync.OnceFunc(func() { close(tried) })) }) // Catch has logged it
	})
	select {
	case <-tried:
	case <-time.After(listenWait):
	}
}

// listen runs until the link ends, or the server refuses the stream. It calls tried after each attempt to open it.
func (l *httpLink) listen(pool *Pool, tried func()) {
	for pause := firstListenPause; ; pause = min(2*pause, maxBackOff) {
		stream, err := l.openStream(l.ctx, l.listeningSender(), "")
		tried()
		if err == nil {
			opened := pool.clock.Now()
			l.answerRequests(stream)
			if pool.clock.Now().Sub(opened) >= pause {
				pause = firstListenPause
			}
		}
		if errors.Is(err, errNoStream) || pool.sleep(l.ctx, pause) != nil {
			return
		}
	}
}

// listeningSender returns the session's last caller, with the link's own reservation.
func (l *httpLink) listeningSender() sender {
	l.mu.Lock()
	defer l.mu.Unlock()
	return sender{bridge: l.last.bridge, caller: l.last.caller, requestID: sessionRequestID, reservation: l.reading}
}

// answerRequests reads a stream until it ends, or floods.
func (l *httpLink) answerRequests(stream mcp.Stream) {
	defer l.reading.ShrinkAnswer(0)
	defer stream.Close()
	var events tally
	for events.lines <= maxStrayLines && events.bytes <= maxStrayBytes {
		event, err := stream.Next()
		if err != nil {
			return
		}
		from := l.listeningSender()
		events.add(from.bridge.pool.clock.Now(), len(event.Frame))
		if event.Message.IsRequest() {
			_ = l.notify(l.ctx, from, backend.AnswerServer(event.Message)) // if it is lost, the server may end the session, which is then renewed
		} else {
			l.notified(event.Message.Method)
		}
	}
}

// openStream makes a GET in the session. With a lastEventID, it resumes the stream which that event was on.
func (l *httpLink) openStream(ctx context.Context, from sender, lastEventID string) (mcp.Stream, error) {
	request := l.newRequest(from, mcp.OpenStream, jsonrpc.Message{})
	if lastEventID == "" {
		request.Endless = true
	} else {
		request.Header = append(request.Header, mcp.Header{Name: mcp.HeaderLastEventID, Value: lastEventID})
	}
	response, err := l.roundTrip(ctx, from, request)
	if err != nil {
		return nil, err
	}
	switch status := response.Status; {
	case status >= http.StatusInternalServerError, status == http.StatusConflict, status == http.StatusTooManyRequests:
		// These failures may be temporary. A 409 says that the server has not yet noticed the end of the last stream.
		err = response.StatusError()
	case status == http.StatusUnauthorized && attached.Of(from.caller) != nil:
		// The next call brings a fresh token. This is not backend.ErrUnauthorized, since a call whose answer is resumed must not be sent again.
		err = errors.New("the upstream refused the credential for a stream")
	case status != http.StatusOK || !mcp.IsType(response.ContentType, mcp.TypeEvents):
		err = errNoStream
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	response.Length = -1 // so that even an empty body is read as a stream
	answer, err := (&backend.HTTP{Limits: from.bridge.Limits}).Read(ctx, request, response)
	if err != nil {
		return nil, err
	}
	return answer.Stream, nil
}
