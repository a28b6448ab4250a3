package http1

import (
	"bufio"
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// errStale means that a pooled connection was unfit, and that nothing was sent on it.
var errStale = errors.New("the server closed the connection, or wrote to it, while it was idle")

// A conn is one connection to a server. It serves one exchange at a time.
type conn struct {
	client *Client
	origin origin
	stream net.Conn // socket, or TLS over it
	socket net.Conn
	raw    syscall.RawConn
	reader *bufio.Reader
	closed atomic.Bool

	// The idlePool's mutex guards these two.
	idleSince time.Time
	idleEntry *list.Element

	// readTimeout, unless it is zero, is how long each read of a body may wait.
	readTimeout time.Duration
	// These hold the methods close and probeAndWrite, so that no exchange allocates a method value.
	closeFunc func()
	writeFunc func(fd uintptr) bool
	writing   writeState
	// uploaded, unless nil, gives the outcome of writing a large body.
	uploaded chan error
}

// writeState is the arguments and the result of probeAndWrite.
type writeState struct {
	head, body []byte
	reused     bool
	sent       bool
	err        error
}

func newConn(owner *Client, to origin, stream net.Conn) (*conn, error) {
	c := &conn{client: owner, origin: to, stream: stream, socket: stream}
	if secure, ok := stream.(*tls.Conn); ok {
		c.socket = secure.NetConn()
	}
	owner.open.Add(1)
	c.closeFunc, c.writeFunc, c.reader = c.close, c.probeAndWrite, bufio.NewReader(c)
	var err error
	if c.raw, err = c.socket.(syscall.Conn).SyscallConn(); err != nil {
		c.close()
		return nil, connectError{err}
	}
	return c, nil
}

func (c *conn) close() {
	if c.closed.Swap(true) {
		return
	}
	c.client.open.Add(-1)
	if !c.client.mayCloseGracefully() {
		_ = c.socket.(*net.TCPConn).SetLinger(0) // fails only if it is closed already
	}
	_ = c.socket.Close()
}

// closeIdle closes a connection that was waiting in the pool.
func (c *conn) closeIdle() {
	stale := false
	_ = c.raw.Control(func(fd uintptr) { stale = !quiet(fd) }) // fails only if it is closed already
	if stale {
		c.explainStale()
	}
	c.close()
}

// explainStale logs it if what waits on an idle connection is data, and not
// EOF or a TLS close_notify. Under TLS only reading tells the two apart.
func (c *conn) explainStale() {
	c.readTimeout = 10 * time.Millisecond
	if _, err := c.reader.Peek(1); err == nil {
		c.logSurplus()
	}
}

func (c *conn) logSurplus() {
	c.client.logger.Warn("closed a connection to an upstream", "address", c.origin.host, "cause", "the server sent more bytes after the end of its answer")
}

// Read fills reader. Its deadline starts anew each time, so that the time spent
// on a slow client does not count against the server.
func (c *conn) Read(p []byte) (int, error) {
	if c.readTimeout > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.readTimeout)) // fails only once closed, as the read then does
	}
	return c.stream.Read(p)
}

// exchange sends r and reads the head of the answer.
func (c *conn) exchange(ctx context.Context, r *Request, reused bool) (*Response, error) {
	b := &body{conn: c, ctx: ctx, stopWatching: context.AfterFunc(ctx, c.closeFunc)}
	c.readTimeout = 0
	_ = c.socket.SetDeadline(time.Now().Add(r.Timeout))
	err := c.send(r, reused)
	if err == nil {
		err = readHead(c.reader, b)
	} else if errors.Is(err, errStale) {
		c.explainStale()
	}
	if err != nil {
		_ = b.Close()
		return nil, b.explain(err)
	}
	if r.Endless {
		_ = c.socket.SetDeadline(time.Time{})
	} else {
		c.readTimeout = r.Timeout
	}
	b.response.Body, b.ended = b, b.response.Length == 0
	return &b.response, nil
}

// send returns when the answer has begun to arrive.
func (c *conn) send(r *Request, reused bool) error {
	buffer := headBuffers.Get().(*[]byte)
	defer headBuffers.Put(buffer)
	head, err := appendHead((*buffer)[:0], r)
	if err != nil {
		return err
	}
	c.writing = writeState{head: head, body: r.Body, reused: reused}
	if len(head)+len(r.Body) <= cap(head) { // one write, and one packet
		c.writing.head, c.writing.body = append(c.writing.head, r.Body...), nil
	}
	if err = c.raw.Read(c.writeFunc); err == nil {
		err = c.writing.err
	}
	c.writing = writeState{}
	return err
}

// probeAndWrite is a callback of RawConn.Read, which calls it at once, and
// again when there is something to read.
//
// Nothing watches an idle connection, so it is probed first. The server may have
// closed it, or sent bytes that this request would take for its answer. The probe
// costs no extra system call, since it replaces the first read of the answer.
func (c *conn) probeAndWrite(fd uintptr) (done bool) {
	w := &c.writing
	if w.sent {
		return true
	}
	wasQuiet := quiet(fd)
	if w.reused && !wasQuiet {
		w.err = errStale
		return true
	}
	w.sent = true
	var n int
	if n, w.err = c.stream.Write(w.head); w.err == nil && w.body != nil {
		// A server may refuse a large body without reading it, so its answer is read meanwhile.
		uploaded, body := make(chan error, 1), w.body
		c.uploaded = uploaded
		go func() {
			_, err := c.stream.Write(body)
			uploaded <- err
		}()
	} else if w.err != nil && n == 0 && w.reused && c.stream == c.socket && !errors.Is(w.err, os.ErrDeadlineExceeded) {
		w.err = errStale
	}
	return w.err != nil || !wasQuiet // a new TLS connection may have session tickets waiting
}

// quiet reports whether a socket is open and has nothing to read. It does not wait.
func quiet(fd uintptr) bool {
	var unasked [1]byte
	_, _, err := syscall.Recvfrom(int(fd), unasked[:], syscall.MSG_PEEK)
	return errors.Is(err, syscall.EAGAIN)
}

// sentAll reports whether the whole request was written. If the answer has
// overtaken a large body, it waits a moment for the write to end.
func (c *conn) sentAll() bool {
	uploaded := c.uploaded
	if uploaded == nil {
		return true
	}
	c.uploaded = nil
	select {
	case err := <-uploaded:
		return err == nil
	case <-time.After(50 * time.Millisecond):
		return false
	}
}

// clean reports whether all of the request has gone, and nothing has come after the answer.
func (c *conn) clean() bool {
	if !c.sentAll() {
		return false
	}
	surplus, open := c.reader.Buffered(), true
	if surplus == 0 && c.stream != c.socket {
		// TLS has a buffer of its own. A read whose deadline has passed sees only that.
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		var err error
		surplus, err = c.stream.Read(make([]byte, 1))
		open = errors.Is(err, os.ErrDeadlineExceeded)
	}
	if surplus > 0 {
		c.logSurplus()
	}
	return surplus == 0 && open
}
