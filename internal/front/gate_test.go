package front

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"mcp-gateway/internal/limit"
)

// A stage is a gate whose connections only remember that they were closed.
type stage struct {
	*gate
	closed []string
	sheds  []shed
}

type namedConn struct {
	net.Conn
	name  string
	stage *stage
}

func (c namedConn) Close() error {
	c.stage.closed = append(c.stage.closed, c.name)
	return nil
}

func newStage(connections, memory int) *stage {
	s := &stage{}
	s.gate = newGate(func() limit.Capacity { return limit.Capacity{Connections: connections, Memory: memory} }, func(why shed) { s.sheds = append(s.sheds, why) })
	return s
}

func (s *stage) connect(name string) *peer { return s.admit(namedConn{name: name, stage: s}) }

// caller returns a connection that has made a call for a tenant, and is now idle.
func (s *stage) caller(name, tenant string) *peer {
	p := s.connect(name)
	p.received(500)
	p.beginRequest(1000)
	p.admitted(tenant)
	p.endRequest(1000)
	p.setBusy(false)
	return p
}

func (s *stage) wantClosed(t *testing.T, names ...string) {
	t.Helper()
	if !slices.Equal(s.closed, names) {
		t.Errorf("closed %v for %v, want %v", s.closed, s.sheds, names)
	}
}

func TestAtTheLimitTheOldestStrangerMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(4, 1<<30)
		s.caller("caller", "acme")
		s.connect("being checked").beginRequest(1000)
		s.connect("first")
		s.connect("second")
		start := time.Now()
		s.connect("third")
		if waited := time.Since(start); waited != newcomerTime { // on the bubble's clock
			t.Errorf("a new connection had %v to show its credential", waited)
		}
		s.connect("fourth")
		s.wantClosed(t, "first", "second")
		if s.count() != 4 {
			t.Errorf("%d connections are open", s.count())
		}
	})
}

func TestATenantCannotKeepAllConnectionsIdleButKeepsThoseInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(4, 1<<30)
		s.caller("quiet", "globex")
		s.caller("busy", "acme").setBusy(true)
		s.caller("idle", "acme")
		s.caller("also busy", "acme").setBusy(true)
		s.caller("newcomer", "initech").setBusy(true)
		s.wantClosed(t, "idle")
		s.caller("another newcomer", "hooli").setBusy(true) // many small tenants cannot keep it out either
		s.connect("one too many")
		s.wantClosed(t, "idle", "quiet", "one too many")
	})
}

func TestLongHeadsAreBoundedWhoeverSendsThem(t *testing.T) {
	s := newStage(100, gateDivisor*3<<20)
	waiting := s.connect("short")
	waiting.received(1000)
	s.caller("caller", "acme").received(maxHeaderBytes)
	for _, name := range []string{"first", "second", "third"} {
		s.connect(name).received(maxHeaderBytes)
	}
	s.wantClosed(t, "caller", "first")
}

func TestWhatStrangersHoldIsBoundedAtEachStage(t *testing.T) {
	for name, hold := range map[string]func(*peer){
		"silent":        func(*peer) {},
		"in a head":     func(p *peer) { p.received(4000) },
		"being checked": func(p *peer) { p.beginRequest(60_000) },
	} {
		const allowance = 1 << 20
		s := newStage(10_000, gateDivisor*allowance)
		s.caller("caller", "acme")
		for range 1000 {
			hold(s.connect(name))
		}
		if held := s.strangers.bytes + s.checking.bytes; held > allowance || s.count() > 1+allowance/connectionCost || slices.Contains(s.closed, "caller") {
			t.Errorf("%s: %d connections hold %d bytes", name, s.count(), held)
		}
	}
}

func TestAConnectionThatLeavesHoldsNothing(t *testing.T) {
	s := newStage(10, 1<<30)
	for _, p := range []*peer{s.connect("stranger"), s.caller("caller", "acme")} {
		p.received(maxHeaderBytes)
		p.leave()
		p.received(1)
		p.leave()
	}
	if s.count() != 0 || s.heavy.bytes != 0 || s.strangers.bytes != 0 || len(s.byTenant) != 0 {
		t.Errorf("%d connections, and %d and %d bytes", s.count(), s.heavy.bytes, s.strangers.bytes)
	}
}
