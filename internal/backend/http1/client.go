package http1

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/limit"
)

// A Client makes exchanges over the connections that it keeps. It is safe for concurrent use.
type Client struct {
	logger *slog.Logger
	idle   idlePool
	// open counts all connections. Past maxOpen, each new one takes the place of an idle one.
	open    atomic.Int64
	maxOpen int64

	mu          sync.Mutex // guards the two fields below
	closedSince time.Time
	closed      int
}

// NewClient returns a Client with no connections.
func NewClient(logger *slog.Logger) *Client {
	return &Client{
		logger: logger, idle: idlePool{capacity: maxIdle, byOrigin: map[origin][]*conn{}},
		maxOpen: int64(limit.ConnectionsFor(limit.OpenFiles())),
	}
}

// An origin is what requests must have in common to share a connection.
type origin struct {
	scheme, host, owner string
	tls                 *tls.Config
}

func (r *Request) origin() origin { return origin{r.URL.Scheme, r.URL.Host, r.Owner, r.TLS} }

// RoundTrip returns once the headers of the answer have come. It never sends
// again a request that may have arrived.
func (c *Client) RoundTrip(ctx context.Context, r *Request) (*Response, error) {
	for {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		conn := c.idle.take(r.origin())
		reused := conn != nil
		if !reused {
			var err error
			if conn, err = c.dial(ctx, r); err != nil {
				return nil, err
			}
		}
		response, err := conn.exchange(ctx, r, reused)
		if !errors.Is(err, errStale) {
			return response, err
		}
	}
}

func (c *Client) dial(ctx context.Context, r *Request) (*conn, error) {
	if c.open.Load() >= c.maxOpen {
		c.idle.closeOldest()
	}
	port, config := "80", (*tls.Config)(nil)
	if r.URL.Scheme == "https" {
		port, config = "443", r.TLS
	}
	stream, err := connect(ctx, net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), port)), config)
	if err != nil {
		return nil, err
	}
	return newConn(c, r.origin(), stream)
}

// CloseIdle closes the connections that are not in use.
func (c *Client) CloseIdle() { c.idle.closeOlderThan(0) }

// maxGracefulCloses is how many connections a second are closed in the usual
// way. Each of those keeps its local port for a minute, so a tenant whose calls
// all fail could use up the ports that every tenant needs. Further connections
// are reset, which frees the port at once.
const maxGracefulCloses = 100

func (c *Client) mayCloseGracefully() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); now.Sub(c.closedSince) >= time.Second {
		c.closedSince, c.closed = now, 0
	}
	c.closed++
	return c.closed <= maxGracefulCloses
}
