package bridge

import (
	"fmt"

	"mcp-gateway/internal/backend"
)

// A kind is a sort of session. Each is counted apart.
type kind int

const (
	httpKind kind = iota
	sseKind
	processKind
)

// A quota names what a Capacity counts: the sessions of one kind, of one tenant
// or, if tenant is empty, of all.
type quota struct {
	kind   kind
	tenant string
}

func (q quota) covers(s *session) bool {
	return s.bridge.kind() == q.kind && (q.tenant == "" || s.tenant == q.tenant)
}

func reached(count, limit int) bool { return limit > 0 && count >= limit }

// count adds change to the quotas that cover s. p.mu must be held.
func (p *Pool) count(s *session, change int) {
	kind := s.bridge.kind()
	if before := p.counts[quota{kind, s.tenant}]; before == 0 || before+change == 0 {
		p.holders[kind] += change
	}
	for _, q := range []quota{{kind, ""}, {kind, s.tenant}} {
		p.counts[q] += change
		if p.counts[q] == 0 {
			delete(p.counts, q)
		}
	}
}

// Count returns how many processes and how many HTTP sessions p holds.
func (p *Pool) Count() (processes, sessions int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[quota{kind: processKind}], p.counts[quota{kind: httpKind}] + p.counts[quota{kind: sseKind}]
}

// reserveDivisor says how much of a total Capacity is kept for tenants that have no session yet.
const reserveDivisor = 8

// makeRoom ends the session that has been idle longest, if a limit is reached.
// A tenant at its own limit gives up one of its own. p.mu must be held.
func (p *Pool) makeRoom(b *Bridge, tenant string) error {
	own, all := quota{b.kind(), tenant}, quota{b.kind(), ""}
	if reached(p.counts[own], b.Capacity.PerTenant) && !p.evict(own.covers) {
		return fmt.Errorf("%w: all %d processes or held sessions of the tenant are in use", backend.ErrBusy, b.Capacity.PerTenant)
	}
	// Each tenant's first session is left out of this count. So however busy a few
	// tenants keep their sessions, there is room for one that has none.
	further, total := p.counts[all]-p.holders[b.kind()], b.Capacity.Total
	isFurther := func(s *session) bool { return all.covers(s) && p.counts[quota{all.kind, s.tenant}] > 1 }
	if p.counts[own] > 0 && reached(further, total-total/reserveDivisor) && !p.evict(func(s *session) bool { return isFurther(s) || own.covers(s) }) {
		return fmt.Errorf("%w: the last of %d processes or held sessions are kept for tenants that have none", backend.ErrBusy, total)
	}
	if reached(p.counts[all], total) && !p.evict(all.covers) {
		return fmt.Errorf("%w: all %d processes or held sessions are in use", backend.ErrBusy, total)
	}
	return nil
}

// evict ends the session that has been idle longest among those that qualify, and reports whether there was one.
func (p *Pool) evict(qualifies func(*session) bool) bool {
	var oldest *session
	for s := range p.all {
		if s.users == 0 && !s.retired && qualifies(s) && (oldest == nil || s.lastUsed.Before(oldest.lastUsed)) {
			oldest = s
		}
	}
	if oldest != nil {
		p.retireLocked(oldest)
	}
	return oldest != nil
}

// takeTurn returns nil if s may start its process now. Otherwise it returns a
// session that must be gone first: one with the same HOME, or one whose process
// is still stopping while a limit is reached.
func (p *Pool) takeTurn(s *session) (first *session) {
	if !s.bridge.isProcess() {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var own int
	var stopping, ownStopping *session
	for other := range p.running {
		if other.slot == s.slot {
			return other
		}
		if other.ending {
			stopping = other
		}
		if other.tenant == s.tenant {
			own++
			if other.ending {
				ownStopping = other
			}
		}
	}
	switch limit := s.bridge.Capacity; {
	case reached(own, limit.PerTenant) && ownStopping != nil:
		return ownStopping
	case reached(len(p.running), limit.Total) && stopping != nil:
		return stopping
	}
	p.running[s] = struct{}{}
	return nil
}
