package front

import (
	"container/list"
	"net"
	"sync"
	"time"

	"mcp-gateway/internal/limit"
)

// Anybody can open a connection, send half a request and wait. A gate bounds the
// descriptors and the memory that such connections hold. When a bound is
// reached it closes the oldest of them, and not the newest, because the newest
// may be a caller who has yet to show a credential.

const (
	// connectionCost is about what an open connection takes: a goroutine and two buffers.
	connectionCost = 16 << 10
	// headCost is what one byte of a head can take once it is parsed. Thousands of empty headers come near it.
	headCost = 20
	// longHead is the length past which a head that is still arriving counts as heavy.
	longHead = 8 << 10
	// gateDivisor gives the part of limits.memory that strangers may hold, and again that of heavy heads.
	gateDivisor = 8
	// newcomerTime is how long a new connection is safe from being closed for
	// another. While all are younger, further connections wait to be accepted.
	newcomerTime = 100 * time.Millisecond
	// hoardDivisor gives the part of limits.connections past which a tenant's idle connections make room for others.
	hoardDivisor = 8
)

// A shed says why a gate closed a connection. Its value labels a metric.
type shed string

// These are the reasons.
const (
	shedStranger  shed = "stranger"          // a connection with no admitted request, to make room
	shedLongHead  shed = "long_head"         // one in the middle of a long head, to make room
	shedIdle      shed = "idle"              // an idle one of a caller, to make room
	shedManyLines shed = "many_header_lines" // one whose head has too many lines to be worth parsing
	shedNew       shed = "new"               // a new one, since there was no room to make
)

// A gate tracks the open connections of one listener. It is safe for concurrent use.
type gate struct {
	capacity func() limit.Capacity
	// onShed is told of each connection that the gate closes.
	onShed func(shed)

	mu   sync.Mutex // guards the rest, and every peer
	open int
	// Each peer is in one of these groups.
	strangers group // no request of theirs has been admitted
	checking  group // the same, but a request of theirs is being handled
	heavy     group // they are in the middle of a long head, whoever they are
	known     group
	byTenant  map[string]int // counts the known peers
}

// A group is peers in the order in which they joined it, and the memory that they hold.
type group struct {
	peers list.List
	bytes int
}

func newGate(capacity func() limit.Capacity, onShed func(shed)) *gate {
	return &gate{capacity: capacity, onShed: onShed, byTenant: map[string]int{}}
}

// count returns how many connections are open.
func (g *gate) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open
}

// admit adds a new connection, and closes another or the new one if there are too many.
func (g *gate) admit(conn net.Conn) *peer {
	p := &peer{gate: g, conn: conn}
	for {
		victim, why, wait := g.tryAdmit(p)
		if wait > 0 {
			time.Sleep(wait)
			continue
		}
		if victim != nil {
			g.close(victim, why)
		}
		p.update(func() {}) // the newcomer's memory may be too much
		return p
	}
}

func (g *gate) tryAdmit(p *peer) (victim *peer, why shed, wait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if most := g.capacity().Connections; g.open >= most {
		// A stranger whose request is being handled may be about to prove a caller, so it goes last.
		if victim, why = g.oldest(&g.strangers, nil), shedStranger; victim == nil {
			victim, why = g.oldestOther(most)
		}
		if victim == nil {
			return p, shedNew, 0
		}
		if wait = newcomerTime - time.Since(victim.accepted); wait > 0 {
			return nil, "", wait
		}
		g.remove(victim)
	}
	g.open++
	p.accepted = time.Now()
	p.group, p.entry = &g.strangers, g.strangers.peers.PushBack(p)
	return victim, why, 0
}

func (g *gate) oldestOther(most int) (*peer, shed) {
	hoarded := func(p *peer) bool { return g.byTenant[p.tenant] > max(1, most/hoardDivisor) }
	if p := g.oldest(&g.heavy, nil); p != nil {
		return p, shedLongHead
	} else if p := g.oldest(&g.known, hoarded); p != nil {
		return p, shedIdle
	}
	if p := g.oldest(&g.checking, nil); p != nil {
		return p, shedStranger
	}
	return g.oldest(&g.known, nil), shedIdle
}

// oldest returns the first peer of a group that is not busy and that qualifies. qualifies may be nil.
func (*gate) oldest(of *group, qualifies func(*peer) bool) *peer {
	for e := of.peers.Front(); e != nil; e = e.Next() {
		if p := e.Value.(*peer); !p.busy && (qualifies == nil || qualifies(p)) {
			return p
		}
	}
	return nil
}

func (g *gate) close(p *peer, why shed) {
	_ = p.conn.Close()
	g.onShed(why)
}

// remove forgets a peer. g.mu must be held.
func (g *gate) remove(p *peer) {
	if p.group != nil {
		g.setTenant(p, "")
		p.group.peers.Remove(p.entry)
		p.group.bytes -= p.weight
		p.group = nil
		g.open--
	}
}

func (g *gate) setTenant(p *peer, tenant string) {
	if p.tenant == tenant {
		return
	}
	if p.tenant != "" {
		g.byTenant[p.tenant]--
		if g.byTenant[p.tenant] == 0 {
			delete(g.byTenant, p.tenant)
		}
	}
	if tenant != "" {
		g.byTenant[tenant]++
	}
	p.tenant = tenant
}

// regroup puts a peer where it now belongs, and reports whether that group has a bound on its memory.
func (g *gate) regroup(p *peer) (bounded bool) {
	to, weight := &g.known, 0
	switch {
	case p.head > longHead && !p.busy:
		to, weight = &g.heavy, connectionCost+headCost*p.head
	case p.tenant != "":
	case p.handlers > 0:
		to, weight = &g.checking, connectionCost*p.handlers+p.headers
	default:
		to, weight = &g.strangers, connectionCost+headCost*p.head
	}
	p.group.bytes -= p.weight
	if to != p.group {
		p.group.peers.Remove(p.entry)
		p.group, p.entry = to, to.peers.PushBack(p)
	}
	p.weight = weight
	to.bytes += weight
	return to != &g.known
}

// overLimit removes and returns a peer that must be closed for its memory, or
// nil. It spares the peer that has just grown, so that one alone always fits.
func (g *gate) overLimit(spared *peer) (victim *peer, why shed) {
	most, other := g.capacity().Memory/gateDivisor, func(p *peer) bool { return p != spared }
	if g.heavy.bytes > most {
		victim, why = g.oldest(&g.heavy, other), shedLongHead
	}
	if victim == nil && g.strangers.bytes+g.checking.bytes > most {
		// The larger of the two groups gives way.
		larger := &g.strangers
		if g.checking.bytes > g.strangers.bytes {
			larger = &g.checking
		}
		victim, why = g.oldest(larger, other), shedStranger
	}
	if victim != nil {
		g.remove(victim)
	}
	return victim, why
}
