package front

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// connections counts the clients' open connections, and closes a new one that is past the limit.
type connections struct {
	handler *Handler
	open    sync.WaitGroup
	count   atomic.Int64
	// warned is when the limit was last logged, in Unix seconds.
	warned atomic.Int64
	// streams is read-locked by each HTTP/2 request, which can outlast its connection.
	streams sync.RWMutex
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.open.Add(1)
		if limit := c.handler.Current().Limits.Connections; c.count.Add(1) > int64(limit) {
			if now := c.handler.Clock.Now().Unix(); now-c.warned.Load() >= 60 {
				c.warned.Store(now)
				c.handler.Logger.Warn("closing new connections: limits.connections is reached", "limit", limit)
			}
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		c.count.Add(-1)
		c.open.Done()
	}
}

// await returns when no request is left. The server must have been closed.
func (c *connections) await() {
	c.open.Wait()
	c.streams.Lock()
	defer c.streams.Unlock()
}

func (c *connections) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 {
		c.streams.RLock()
		defer c.streams.RUnlock()
		timed := &http2Writer{w, http.NewResponseController(w), c.handler.Current().Limits.WriteTimeout}
		timed.disarm()
		defer timed.arm() // for what is still buffered
		w = timed
	}
	c.handler.ServeHTTP(w, r)
}

// An http2Writer has a deadline only while it writes. Under HTTP/2 one that
// passes resets the stream, even if the gateway is just waiting for an upstream.
type http2Writer struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
}

func (w *http2Writer) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(w.timeout)) }
func (w *http2Writer) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *http2Writer) Write(data []byte) (int, error) {
	w.arm()
	defer w.disarm()
	return w.ResponseWriter.Write(data)
}

func (w *http2Writer) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

// SetWriteDeadline keeps a handler from leaving one behind.
func (w *http2Writer) SetWriteDeadline(time.Time) error { return nil }

func (w *http2Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
