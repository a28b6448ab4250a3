package bridge

import (
	"cmp"
	"slices"
	"sync"

	"mcp-gateway/internal/limit"
)

// flights is the calls under way, by what a client's cancellation can say of them.
type flights struct {
	mu    sync.Mutex
	byKey map[flightKey][]*flight

	abandoned limit.Slots // by tenant
}

// A flightKey names a call as its caller knows it. scope is the combined
// route that the client called, or else the upstream. id is the JSON of the client's own id.
type flightKey struct{ scope, issuer, subject, tenant, id string }

func (c *call) flightKey(id []byte) flightKey {
	return flightKey{cmp.Or(c.Via, c.bridge.Name), c.Caller.Issuer, c.Caller.Subject, c.Caller.Tenant, string(id)}
}

func (all *flights) add(key flightKey, f *flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey = map[flightKey][]*flight{}
	}
	all.byKey[key] = append(all.byKey[key], f)
}

func (all *flights) remove(key flightKey, f *flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byKey[key] = slices.DeleteFunc(all.byKey[key], func(other *flight) bool { return other == f })
	if len(all.byKey[key]) == 0 {
		delete(all.byKey, key)
	}
}

// cancel does nothing if two of a caller's clients use the same id, since it could hit the wrong call.
func (all *flights) cancel(key flightKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if matching := all.byKey[key]; len(matching) == 1 {
		matching[0].cancel(errCancelled)
	}
}
