package front

import (
	"io"
	"net/http"
	"time"

	"mcp-gateway/internal/mcp/jsonrpc"
)

// This file deals with the body of a request that is refused before it has been read.

const (
	// maxPeek is the largest body that is read only to find the id for a refusal,
	// and peekTimeout how long the refusal waits for it.
	maxPeek     = 64 << 10
	peekTimeout = 250 * time.Millisecond

	// discardTimeout is how long the rest of a body is taken after its refusal has been sent.
	discardTimeout = 2 * time.Second
	// After each discardPiece, the reader sleeps for discardPause times the number of bodies
	// being discarded. So all of them together get about 250 MB a second, and little CPU.
	discardPiece = 128 << 10
	discardPause = 500 * time.Microsecond
)

// peek reads a small body that nothing has read yet, so that a refusal can carry its id.
func (x *routeRequest) peek() {
	if x.bodyBegun || x.r.Method != http.MethodPost || x.r.ContentLength > maxPeek {
		return
	}
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(peekTimeout))
	if body, err := jsonrpc.ReadAll(x, x.r.ContentLength, min(maxPeek, x.call.Snapshot.Limits.Body), nil); err == nil {
		_ = x.call.Request.Parse(body) // the request is refused already
	}
}

// leavesBodyUnread reports whether the rest of the body is still on an HTTP/1
// connection. net/http would wait for it before it sent the answer, unless the
// answer closes the connection. HTTP/2 just resets the stream.
func (x *routeRequest) leavesBodyUnread() bool {
	return x.r.ProtoMajor == 1 && x.r.ContentLength != 0 && !x.bodyEnded
}

// discardBody sends the refusal, and then takes the rest of the body for a
// moment. Many clients read no answer until they have sent all of their request,
// and would see only a broken connection.
func (x *routeRequest) discardBody() {
	control := http.NewResponseController(x.w)
	if control.Flush() != nil || control.SetReadDeadline(time.Now().Add(discardTimeout)) != nil {
		return
	}
	x.handler.discarding.Add(1)
	defer x.handler.discarding.Add(-1)
	for {
		// io.Discard reads through a small buffer, so a client that sends nothing ties up little.
		if _, err := io.CopyN(io.Discard, x.r.Body, discardPiece); err != nil {
			return
		}
		time.Sleep(min(discardPause*time.Duration(x.handler.discarding.Load()), discardTimeout))
	}
}

// closeAfterAnswer has net/http send the answer at once, and then close the connection without waiting for the body.
func (x *routeRequest) closeAfterAnswer() {
	x.w.Header().Set("Connection", "close")
	x.closing = true
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now()) // discardBody may extend it
}
