package front

import (
	"net/http"
	"time"
)

// withHTTP2 returns h for Serve. It lets c wait for each HTTP/2 request, and gives each an http2Writer.
func (h *Handler) withHTTP2(c *connections) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			c.streams.RLock()
			defer c.streams.RUnlock()
			timed := &http2Writer{w, http.NewResponseController(w), h.Current().Limits.WriteTimeout}
			timed.disarm()
			defer timed.arm() // for what is still buffered
			w = timed
		}
		h.ServeHTTP(w, r)
	})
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
