package front

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/sse"
)

// keepAliveInterval is how often an open stream gets a comment, so that no ingress takes it for dead.
const keepAliveInterval = 15 * time.Second

// An eventWriter writes an SSE answer. The handler's goroutine writes the
// events, and a timer writes keep-alive comments between them.
type eventWriter struct {
	request *routeRequest

	mu       sync.Mutex // guards the ResponseWriter and position
	position sse.Position

	timerMu   sync.Mutex // guards stopTimer
	stopTimer func() bool
	stopped   bool // written under both mutexes
}

// writeStream sends each event as it comes. It returns why the stream was cut short, or nil.
func (x *routeRequest) writeStream(stream mcp.Stream) *engine.Refusal {
	x.w.Header().Set("Cache-Control", "no-store")
	x.w.Header().Set("X-Accel-Buffering", "no")
	x.begin(http.StatusOK, typeEvents, -1)
	w := &eventWriter{request: x}
	w.scheduleKeepAlive()
	defer w.stop()

	err := w.copy(stream)
	if errors.Is(err, io.EOF) {
		return nil
	}
	refusal := x.call.Fail(x.ctx, err)
	// In the middle of an event, only a broken connection can tell the client.
	x.endedCleanly = w.betweenEvents()
	if request := &x.call.Request; x.endedCleanly && !request.Endless() && request.Message.IsRequest() {
		_ = w.emit(sse.Message(refusal.Response(request).Raw)) // a client that has gone cannot be told
	}
	return refusal
}

// copy returns io.EOF if the stream has ended as it should.
func (w *eventWriter) copy(stream mcp.Stream) error {
	x := w.request
	err := w.emit(nil) // the headers
	if x.call.Request.Endless() {
		x.call.Record(x.ctx, x.status, nil)
	}
	for err == nil {
		var event mcp.Event
		if event, err = stream.Next(); err == nil {
			err = w.emit(event.Bytes())
		}
	}
	return err
}

func (w *eventWriter) betweenEvents() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.position.BetweenEvents()
}

// emit sends data at once.
func (w *eventWriter) emit(data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.position.Advance(data)
	return w.flush(data)
}

// flush leaves no write deadline behind, because under HTTP/2 one would end an idle stream.
func (w *eventWriter) flush(data []byte) error {
	x := w.request
	x.extendWrite()
	control := http.NewResponseController(x.w)
	if x.write(data) != nil || control.Flush() != nil {
		return engine.ErrClientGone
	}
	_ = control.SetWriteDeadline(time.Time{})
	return nil
}

func (w *eventWriter) scheduleKeepAlive() {
	w.timerMu.Lock()
	defer w.timerMu.Unlock()
	if !w.stopped {
		w.stopTimer = w.request.handler.Clock.AfterFunc(keepAliveInterval, func() {
			w.keepAlive()
			w.scheduleKeepAlive()
		})
	}
}

// keepAlive writes a comment, unless the stream is busy or in the middle of a line.
func (w *eventWriter) keepAlive() {
	if !w.mu.TryLock() {
		return
	}
	defer w.mu.Unlock()
	if !w.stopped && w.position.BetweenLines() {
		_ = w.flush([]byte(": keep-alive\n")) // a failure ends the request's context, and with it the stream
	}
}

// stop ends the keep-alives, since the ResponseWriter must not be used once the handler has returned.
func (w *eventWriter) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timerMu.Lock()
	defer w.timerMu.Unlock()
	w.stopped = true
	w.stopTimer()
	w.request.extendWrite() // for the end of the response
}
