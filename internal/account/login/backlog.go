package login

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"mcp-gateway/internal/store"
)

const (
	// maxBacklog bounds the refreshes that are under way or unsaved, and
	// separately the deletions that wait for the store.
	maxBacklog = 4096
	// saveRetry is the time between attempts to write the backlog.
	saveRetry = time.Second
)

var errBacklogFull = fmt.Errorf("%d refreshes are under way or waiting for the store", maxBacklog)

// A backlog holds, in memory, the writes that failed and must not be lost: the
// results of refreshes, and deletions that nobody will ask for again. It
// retries them until the store answers. Its timer runs only while it holds any.
type backlog struct {
	service *Service

	mu sync.RWMutex
	// refreshes is keyed by session id. A nil value reserves room for a refresh
	// that is under way, so that no token is redeemed unless its successor can be kept.
	refreshes map[string]*refresh
	deletions map[string]bool
	stopTimer func() bool // nil unless a retry is scheduled or running
	closed    bool
}

// reserve makes room for a refresh of the session. The caller must call finish.
func (b *backlog) reserve(id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, taken := b.refreshes[id]; taken {
		return errBusy
	}
	if len(b.refreshes) >= maxBacklog {
		return errBacklogFull
	}
	b.refreshes[id] = nil
	return nil
}

// finish ends the reservation for r. If r is unsaved, it stays to be retried.
func (b *backlog) finish(r *refresh, unsaved bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !unsaved {
		delete(b.refreshes, r.sessionID)
		return
	}
	b.refreshes[r.sessionID] = r
	b.scheduleLocked()
}

// deleteLater queues the deletion of a session, if there is room.
func (b *backlog) deleteLater(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.deletions) < maxBacklog {
		b.deletions[id] = true
		b.scheduleLocked()
	}
}

// ends reports whether a write in the backlog will delete s.
func (b *backlog) ends(s *Session) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	r := b.refreshes[s.ID]
	return b.deletions[s.ID] || (r != nil && r.ends(s))
}

// flushSession makes the writes that wait for one session. It fails only if the store does.
func (b *backlog) flushSession(ctx context.Context, ss *Sessions, id string) error {
	b.mu.RLock()
	r, deleted := b.refreshes[id], b.deletions[id]
	b.mu.RUnlock()
	var err error
	switch {
	case deleted:
		err = ss.Delete(ctx, id)
	case r != nil:
		_, err = ss.save(ctx, r)
	default:
		return nil
	}
	if errors.Is(err, store.ErrUnavailable) {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if deleted {
		delete(b.deletions, id)
	}
	if r != nil && b.refreshes[id] == r {
		delete(b.refreshes, id)
	}
	return nil
}

// waitingLocked returns the ids of the sessions with writes to retry.
func (b *backlog) waitingLocked() []string {
	ids := slices.Collect(maps.Keys(b.deletions))
	for id, r := range b.refreshes {
		if r != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// flush writes the backlog. It stops at the first failure, so that an outage
// costs one attempt however many sessions wait.
func (b *backlog) flush(ctx context.Context) error {
	b.mu.RLock()
	ids := b.waitingLocked()
	b.mu.RUnlock()
	if len(ids) == 0 {
		return nil
	}
	// A record that always fails must not always come before the others.
	rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	ss, err := b.service.Sessions(b.service.latest.Load())
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := b.flushSession(ctx, ss, id); err != nil {
			return err
		}
	}
	return nil
}

func (b *backlog) scheduleLocked() {
	if b.stopTimer == nil && !b.closed {
		b.stopTimer = b.service.clock.AfterFunc(saveRetry, b.retry)
	}
}

func (b *backlog) retry() {
	_ = b.flush(context.Background()) // what is left is tried again
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopTimer = nil
	if len(b.waitingLocked()) > 0 {
		b.scheduleLocked()
	}
}

// Close makes a last attempt at the writes that the store has failed, and stops
// retrying them. It must be called before the store is closed. An error means
// that some users may have to sign in again.
func (s *Service) Close() error {
	b := &s.backlog
	b.mu.Lock()
	b.closed = true
	if b.stopTimer != nil {
		b.stopTimer()
	}
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), providerTimeout)
	defer cancel()
	return b.flush(ctx)
}
