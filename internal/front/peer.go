package front

import (
	"container/list"
	"net"
	"time"
)

// A peer is one connection at a gate. Its methods do nothing on a nil peer,
// which is that of a request that came through no gate.
type peer struct {
	gate     *gate
	conn     net.Conn
	accepted time.Time

	tenant string // of its last admitted request, or empty
	// head counts the bytes that have come while no request was being handled.
	head int
	// handlers counts its requests that are being handled, and headers their memory.
	handlers, headers int
	// busy says that a call has been let through, and its answer is not yet sent. Such a peer is never closed.
	busy bool

	group  *group // nil once it has left
	entry  *list.Element
	weight int // what it adds to its group's bytes
}

// update applies a change to p, and then closes as many peers as the bounds on memory ask for.
func (p *peer) update(change func()) {
	if p == nil {
		return
	}
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.group == nil {
		return
	}
	change()
	if p.group == nil || !g.regroup(p) {
		return
	}
	for victim, why := g.overLimit(p); victim != nil; victim, why = g.overLimit(p) {
		g.mu.Unlock()
		g.close(victim, why)
		g.mu.Lock()
	}
}

// received notes bytes that were read from the connection.
func (p *peer) received(n int) {
	p.update(func() {
		if p.handlers == 0 {
			p.head = min(p.head+n, maxHeaderBytes+longHead)
		}
	})
}

// beginRequest notes a request whose head has been parsed into headerSize bytes.
func (p *peer) beginRequest(headerSize int) {
	p.update(func() { p.head, p.handlers, p.headers = 0, p.handlers+1, p.headers+headerSize })
}

func (p *peer) endRequest(headerSize int) {
	p.update(func() { p.handlers, p.headers = p.handlers-1, p.headers-headerSize })
}

// admitted notes that a request has shown a credential of a tenant.
func (p *peer) admitted(tenant string) { p.update(func() { p.gate.setTenant(p, tenant) }) }

// setBusy protects p while a call runs, or ends that protection.
func (p *peer) setBusy(busy bool) { p.update(func() { p.busy, p.head = busy, 0 }) }

// leave notes that the connection has closed.
func (p *peer) leave() { p.update(func() { p.gate.remove(p) }) }
