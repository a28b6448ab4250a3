package bridge

import (
	"context"
	"sync"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// This file passes on that a server's lists have changed. Unlike other
// notifications, these hold no data, and concern all who share the session.

// watchers holds the functions that wait for a change, by the slot of the session.
type watchers struct {
	mu     sync.Mutex
	bySlot map[string]map[*watcher]struct{}
}

type watcher struct{ changed func(*mcp.ChangingList) }

// SessionKey implements backend.Held.
func (b *Bridge) SessionKey(c *policy.Caller) (string, error) {
	id, _, err := b.plan(sender{bridge: b, caller: c})
	return seal.Digest(id.slot, id.settings), err
}

// Watch implements backend.Held.
func (b *Bridge) Watch(c *policy.Caller, changed func(*mcp.ChangingList)) (stop func()) {
	id, _, err := b.plan(sender{bridge: b, caller: c})
	if err != nil {
		return func() {} // no session can serve this caller
	}
	all, w, slot := &b.pool.watchers, &watcher{changed}, id.slot
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.bySlot[slot] == nil {
		all.bySlot[slot] = map[*watcher]struct{}{}
	}
	all.bySlot[slot][w] = struct{}{}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if delete(all.bySlot[slot], w); len(all.bySlot[slot]) == 0 {
			delete(all.bySlot, slot)
		}
	}
}

// notified takes the method of a notification that the server has sent in s.
func (s *session) notified(method string) {
	list := mcp.ListOf(method)
	if list == nil || list.Notification != method {
		return
	}
	if method == mcp.ToolsChanged {
		s.toolChanges.Add(1)
	}
	all := &s.bridge.pool.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	for w := range all.bySlot[s.slot] {
		w.changed(list)
	}
}

// vet runs the call's Vet on the place that its message will reach in s. It
// returns the sender of the message, which may have to run it instead.
func (c *call) vet(ctx context.Context, s *session) (sender, error) {
	from := c.sender()
	if c.Vet == nil {
		return from, nil
	}
	changes := s.toolChanges.Load()
	if l, isHTTP := s.link.(*httpLink); isHTTP && !l.hasSession() {
		// Without a session each message may go to another replica, and only the transport knows which.
		from.vet = func(ctx context.Context, replica backend.Place) error {
			replica.Changes = changes
			return c.Vet(ctx, replica)
		}
		return from, nil
	}
	// A request for another session would wait for this process to end, and this process for the call.
	here := backend.Func(func(ctx context.Context, r *backend.Request) (*mcp.Answer, error) { return c.bridge.send(ctx, r, s) })
	return from, c.Vet(ctx, backend.Place{ID: s.serial, Changes: changes, Backend: here, Caller: c.Caller})
}
