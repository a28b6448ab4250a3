package bridge

import (
	"errors"
	"maps"
	"time"

	"mcp-gateway/internal/backend"
)

// A process that keeps crashing waits twice as long each time before it is
// started again, up to maxBackOff. One that ran for steadyAfter starts the count anew.
const (
	maxBackOff  = 30 * time.Second
	steadyAfter = time.Minute
)

// crashes is the recent failures of the processes in one slot.
type crashes struct {
	upstream string
	count    int
	until    time.Time // no process is started before then
	cause    error
	// credential is the id of the one that those processes had. A process with another is started at once.
	credential string
}

// crashed ends a session that has failed. The first restart of a process is at once.
func (p *Pool) crashed(s *session, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !s.ending && s.bridge.isProcess() {
		now := p.clock.Now()
		maps.DeleteFunc(p.crashes, func(_ string, c crashes) bool { return now.Sub(c.until) > steadyAfter })
		count := p.crashes[s.slot].count
		if now.Sub(s.opened) >= steadyAfter && !errors.Is(cause, backend.ErrTimeout) {
			count = 0
		}
		var wait time.Duration
		if count > 0 {
			wait = min(time.Second<<min(count-1, 8), maxBackOff)
		}
		p.crashes[s.slot] = crashes{s.bridge.Name, count + 1, now.Add(wait), cause, s.credential}
		p.logger.Warn("an upstream's process failed", "upstream", s.bridge.Name, "tenant", s.tenant, "error", cause, "restart_after", wait)
	}
	s.abort(cause)
	p.endLocked(s)
}

// Crashing reports whether one of b's processes has failed of late, and none has taken its place.
func (b *Bridge) Crashing() bool {
	p := b.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for slot, crashed := range p.crashes {
		if s := p.bySlot[slot]; crashed.upstream == b.Name && (s == nil || s.retired) && p.clock.Now().Sub(crashed.until) < steadyAfter {
			return true
		}
	}
	return false
}
