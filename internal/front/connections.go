package front

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections joins an http.Server to a gate, and knows when its last request is over.
type connections struct {
	gate  *gate
	peers sync.Map // from each net.Conn, as the server sees it, to its *peer
	open  sync.WaitGroup
	// streams is read-locked by each HTTP/2 request, which can outlast its connection.
	streams sync.RWMutex
}

type peerKey struct{}

// peerOf returns the peer that a request came from, or nil if the Handler is mounted in another server.
func peerOf(r *http.Request) *peer {
	p, _ := r.Context().Value(peerKey{}).(*peer)
	return p
}

// attach makes server report its connections to c. It must be served on a meteredListener.
func (c *connections) attach(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		socket := conn
		if secure, ok := conn.(*tls.Conn); ok {
			socket = secure.NetConn()
		}
		p := c.gate.admit(socket)
		if metered, ok := socket.(*meteredConn); ok {
			metered.peer, metered.head.counting = p, socket == conn // under TLS, lines cannot be seen
		}
		c.open.Add(1)
		c.peers.Store(conn, p)
		return context.WithValue(ctx, peerKey{}, p)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateIdle:
			if p, ok := c.peers.Load(conn); ok {
				p.(*peer).setBusy(false)
			}
			if metered, ok := conn.(*meteredConn); ok {
				metered.head = headCounter{counting: true}
			}
		case http.StateClosed, http.StateHijacked:
			if p, ok := c.peers.LoadAndDelete(conn); ok {
				p.(*peer).leave()
				c.open.Done()
			}
		}
	}
}

// await returns when no request is left. The server must have been closed.
func (c *connections) await() {
	c.open.Wait()
	c.streams.Lock()
	defer c.streams.Unlock()
}
