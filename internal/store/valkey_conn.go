package store

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/singleflight"
)

// redialDelay is the least time between failed dials, and between two clients being discarded.
const redialDelay = time.Second

// A connection is a client of the server. It is a type of its own so that an atomic pointer can hold it.
type connection struct{ valkey.Client }

// A connector makes a client when one is first needed, and again after it was discarded.
type connector struct {
	ways    []valkey.ClientOption
	dials   singleflight.Group
	current atomic.Pointer[connection]
	// discarded is when a client was last discarded.
	discarded atomic.Pointer[time.Time]

	mu      sync.Mutex // held during a dial
	closed  bool
	failure error
	failed  time.Time
}

// connect returns the client, and dials if there is none. Concurrent callers
// share one dial. Each waits only until its ctx ends, and the dial continues.
func (c *connector) connect(ctx context.Context) (*connection, error) {
	if conn := c.current.Load(); conn != nil {
		return conn, nil
	}
	select {
	case dialed := <-c.dials.DoChan("", func() (any, error) { return c.dial() }):
		conn, _ := dialed.Val.(*connection)
		return conn, dialed.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *connector) dial() (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch conn := c.current.Load(); {
	case c.closed:
		return nil, valkey.ErrClosing
	case conn != nil:
		return conn, nil
	case time.Since(c.failed) < redialDelay:
		return nil, c.failure
	}
	var failures []error
	for i, options := range c.ways {
		client, err := valkey.NewClient(options)
		if err == nil {
			c.ways[0], c.ways[i] = options, c.ways[0] // the next dial starts with what worked
			conn := &connection{client}
			c.current.Store(conn)
			return conn, nil
		}
		failures = append(failures, err)
	}
	c.failure, c.failed = errors.Join(failures...), time.Now()
	return nil, c.failure
}

// discard drops a client whose server is no longer the primary, so that the next
// command looks the address up again. It reports whether conn is out of use. While
// the address still leads to a replica, this costs one dial in each redialDelay.
func (c *connector) discard(conn *connection) bool {
	if last := c.discarded.Load(); last != nil && time.Since(*last) < redialDelay {
		return c.current.Load() != conn
	}
	if c.current.CompareAndSwap(conn, nil) {
		c.discarded.Store(new(time.Now()))
		go conn.Close() // it waits for the commands under way, for a second at most
	}
	return true
}

func (c *connector) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if conn := c.current.Swap(nil); conn != nil {
		conn.Close()
	}
}

// fromReplica reports whether err is a replica's refusal of a command, which has
// then changed nothing. Redis 6 puts the code of a script's error inside a longer text.
func fromReplica(err error) bool {
	refusal, ok := valkey.IsValkeyErr(err)
	return ok && (strings.Contains(refusal.Error(), "READONLY ") || strings.Contains(refusal.Error(), "MASTERDOWN "))
}

// connectionLost reports whether the connection was closed under a command, which may or may not have run.
func connectionLost(err error) bool {
	for _, closed := range []error{io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE, valkey.ErrClosing} {
		if errors.Is(err, closed) {
			return true
		}
	}
	return false
}
