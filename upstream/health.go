package upstream

import (
	"slices"
	"strconv"
)

// Health is what the gateway's own calls have shown of one replica. There are no probes.
type Health struct {
	// Address is a host and port, or says what stands in for one.
	Address string
	// Up is false if the last call failed to get an answer.
	Up bool
}

// Health reports on each replica of u. The processes of a command, or the URLs
// of a template, count as one, which is down if that of any tenant is.
func (u *Upstream) Health() (all []Health) {
	if u.server == nil {
		return []Health{{"processes", !u.bridge.Crashing()}}
	}
	for i, a := range u.server.addresses {
		h := Health{"per tenant", true}
		if a.fixed != nil {
			h = Health{a.fixed.url.Host, a.fixed.downUntil.Load() == 0}
		} else {
			h.Up = !u.server.pool.anyDown(a.source)
		}
		if slices.ContainsFunc(all, func(other Health) bool { return other.Address == h.Address }) {
			h.Address += " #" + strconv.Itoa(i+1)
		}
		all = append(all, h)
	}
	return all
}

func (p *Pool) anyDown(source string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.replicas {
		if r.downUntil.Load() != 0 && r.source == source {
			return true
		}
	}
	return false
}
