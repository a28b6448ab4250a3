package front

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
)

// These are the only types that a route answers with, because an upstream's
// HTML must not become a page of the gateway's origin. The slices are shared,
// and never written to.
var (
	typeJSON   = []string{mcp.TypeJSON}
	typeEvents = []string{mcp.TypeEvents}
	typeText   = []string{"text/plain; charset=utf-8"}
	noSniff    = []string{"nosniff"}
)

type copyBuffer [mcp.CopyBufferSize]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// writeAnswer returns why the answer was cut short, or nil.
func (x *routeRequest) writeAnswer(a *mcp.Answer) *engine.Refusal {
	x.setHeader(mcp.HeaderSession, a.Session)
	x.setHeader(mcp.HeaderVersion, a.Version)
	x.setHeader("Retry-After", a.RetryAfter)
	x.setHeader("Allow", a.Allow)
	switch {
	case a.Stream != nil:
		return x.writeStream(a.Stream)
	case a.Raw != nil:
		if err := x.writeRaw(int(a.Status), a.Raw); err != nil {
			return x.call.Fail(x.ctx, err)
		}
	case a.Message.Raw != nil:
		x.send(int(a.Status), typeJSON, a.Message.Raw)
	default:
		x.send(int(a.Status), nil, nil)
	}
	return nil
}

func (x *routeRequest) setHeader(name, value string) {
	if value != "" {
		x.w.Header()[name] = []string{value}
	}
}

// writeRaw copies a body in constant memory.
func (x *routeRequest) writeRaw(status int, raw *mcp.Raw) error {
	contentType := typeText
	if raw.JSON {
		contentType = typeJSON
	}
	x.setHeader("Content-Encoding", raw.Encoding)
	x.begin(status, contentType, raw.Length)
	if err := x.write(raw.Head); err != nil || raw.Rest == nil {
		return err
	}
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	for {
		n, err := raw.Rest.Read(buffer[:])
		done := errors.Is(err, io.EOF)
		if err != nil && !done {
			return err
		}
		x.extendWrite()
		if err := x.write(buffer[:n]); err != nil || done {
			return err
		}
	}
}

// send writes a whole answer.
func (x *routeRequest) send(status int, contentType []string, body []byte) {
	x.begin(status, contentType, int64(len(body)))
	if len(body) > 0 {
		_ = x.write(body) // a client that has gone cannot be told
	}
}

// selfMeasured is the size up to which net/http finds the length of an answer by itself, more cheaply.
const selfMeasured = 1 << 10

// begin sends the status and headers. length is -1 if it is not known.
func (x *routeRequest) begin(status int, contentType []string, length int64) {
	h := x.w.Header()
	if contentType != nil {
		h["Content-Type"], h["X-Content-Type-Options"] = contentType, noSniff
	}
	if length > selfMeasured || x.closing {
		h["Content-Length"] = []string{strconv.FormatInt(length, 10)}
	}
	x.status = status
	x.extendWrite()
	x.w.WriteHeader(status)
}

// extendWrite gives the client limits.write_timeout to take what is written next.
func (x *routeRequest) extendWrite() {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(x.call.Snapshot.Limits.WriteTimeout))
}

// write sends data in pieces, so that a slow client that keeps reading is not cut off.
func (x *routeRequest) write(data []byte) error {
	const piece = 256 << 10
	for len(data) > piece {
		if _, err := x.w.Write(data[:piece]); err != nil {
			return engine.ErrClientGone
		}
		data = data[piece:]
		x.extendWrite()
	}
	if _, err := x.w.Write(data); err != nil {
		return engine.ErrClientGone
	}
	return nil
}
