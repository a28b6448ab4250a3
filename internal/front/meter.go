package front

import (
	"bytes"
	"errors"
	"net"
	"time"
)

// A meteredListener makes its TCP connections tell their peer what they read.
type meteredListener struct{ net.Listener }

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if socket, ok := conn.(*net.TCPConn); ok {
		return &meteredConn{TCPConn: socket}, err
	}
	return conn, err
}

// A meteredConn also refuses a head of very many lines before net/http parses
// it. Parsing thousands of empty headers costs a stranger far less than it costs the gateway.
type meteredConn struct {
	*net.TCPConn
	peer *peer
	head headCounter
}

const (
	// maxWireLines is above maxHeaderLines, so that a client who is a little over that gets an answer with an audit line.
	maxWireLines = 2 * maxHeaderLines
	// lingerTime lets a client read its refusal before the close resets the connection.
	lingerTime = 250 * time.Millisecond
)

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.head.add(p[:n]) > maxWireLines {
		return 0, c.refuseHead()
	}
	if n > 0 {
		c.peer.received(n)
	}
	return n, err
}

// refuseHead returns an error at which net/http closes the connection without an answer of its own.
func (c *meteredConn) refuseHead() error {
	c.head = headCounter{}
	c.peer.gate.onShed(shedManyLines)
	_ = c.SetWriteDeadline(time.Now().Add(lingerTime))
	_, _ = c.Write([]byte("HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n" + tooManyHeaders + "\n"))
	_ = c.CloseWrite()
	time.Sleep(lingerTime)
	_ = c.Close() // net/http may read again, and must get nothing more of this head
	return &net.OpError{Op: "read", Err: errors.New(tooManyHeaders)}
}

// A headCounter counts the lines of a request's head, up to the empty line that ends it.
type headCounter struct {
	counting bool
	lines    int
	inLine   bool // the current line has more than its ending
}

// add takes the next bytes of the connection, and returns the count so far.
func (h *headCounter) add(data []byte) int {
	for h.counting && len(data) > 0 {
		line, rest, ended := bytes.Cut(data, []byte("\n"))
		h.inLine = h.inLine || len(bytes.TrimSuffix(line, []byte("\r"))) > 0
		if ended {
			h.counting, h.inLine = h.inLine, false
			h.lines++
		}
		data = rest
	}
	return h.lines
}
