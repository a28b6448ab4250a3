package limit

import (
	"context"
	"slices"
	"sync/atomic"
)

// FreeSize is how many bytes a call may hold for its request, and again for its answer, without being
// counted. So a cancellation gets through however full the budget is, and a small
// call takes no lock. The slots bound how many such calls there are.
const FreeSize = 8 << 10

// A Reservation is what one call holds of a Budget: some bytes for its request,
// and some for its answer. Each method sets one of the two amounts, and does not
// add to it. It is safe for concurrent use. A nil Reservation has no limits.
type Reservation struct {
	budget *Budget
	tenant string
	// users counts those who have yet to call Release.
	users atomic.Int32
	// counted says that the budget may know of this reservation.
	counted atomic.Bool
	// hadTurn says that the call has begun heavy work.
	hadTurn atomic.Bool
	// waitsBegun and waitsEnded count the times that the answer has waited for room.
	waitsBegun, waitsEnded atomic.Int64

	request, answer int
}

// Reserve returns a Reservation that holds nothing yet. Release must be called.
func (b *Budget) Reserve(tenant string) *Reservation {
	r := &Reservation{budget: b, tenant: tenant}
	r.users.Store(1)
	return r
}

// Sibling returns a new Reservation of the same tenant, for what outlives r's call.
func (r *Reservation) Sibling() *Reservation {
	if r == nil {
		return nil
	}
	return r.budget.Reserve(r.tenant)
}

// lock locks the budget, unless size is too small to change anything. It
// returns size as the budget counts it.
func (r *Reservation) lock(size int) (counted int, locked bool) {
	if size <= FreeSize {
		size = 0
	}
	if r == nil || (size == 0 && !r.counted.Load()) {
		return 0, false
	}
	r.counted.Store(true)
	r.budget.mu.Lock()
	if r.users.Load() == 0 { // it was released, and nobody would give the bytes back
		r.budget.mu.Unlock()
		return 0, false
	}
	return size, true
}

// ReserveRequest sets the bytes held for the request. It never waits. If they
// do not fit, it fails with ErrShareFull or ErrBudgetFull.
func (r *Reservation) ReserveRequest(size int) error { return r.setRequest(size, false) }

// GrowRequest is ReserveRequest for a request that has been read, and is being
// edited. It may go a little past the limits at which new requests are refused.
// Otherwise new requests would take all the room that is freed, and under a
// steady load none would ever get through its edits.
func (r *Reservation) GrowRequest(size int) error { return r.setRequest(size, true) }

func (r *Reservation) setRequest(size int, editing bool) error {
	size, locked := r.lock(size)
	if !locked {
		return nil
	}
	defer r.budget.mu.Unlock()
	if size > r.request {
		leeway := 0
		if editing {
			leeway = r.budget.size() / editsDivisor
		}
		if err := r.budget.admit(r, size-r.request, leeway); err != nil {
			return err
		}
	}
	r.budget.set(r, size, r.answer)
	return nil
}

// AwaitAnswer sets the bytes held for the answer. It waits until they fit, and fails only if ctx ends.
func (r *Reservation) AwaitAnswer(ctx context.Context, size int) error {
	size, locked := r.lock(size)
	if !locked {
		return nil
	}
	b := r.budget
	if size <= r.answer {
		b.set(r, r.request, size)
	}
	if size == r.answer || b.growAnswer(r, size) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{r, size, make(chan struct{})}
	b.waiters = append(b.waiters, w)
	r.waitsBegun.Add(1)
	defer r.waitsEnded.Add(1)
	b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiters = slices.DeleteFunc(b.waiters, func(other *waiter) bool { return other == w })
	return context.Cause(ctx)
}

// WatchWaits returns a function that reports whether the answer has waited for
// room at any time since the call of WatchWaits.
func (r *Reservation) WatchWaits() (waited func() bool) {
	if r == nil {
		return func() bool { return false }
	}
	ended := r.waitsEnded.Load()
	return func() bool { return r.waitsBegun.Load() > ended }
}

// ShrinkAnswer lowers the bytes held for the answer to size, if more are held.
func (r *Reservation) ShrinkAnswer(size int) {
	if r == nil || !r.counted.Load() {
		return
	}
	if size, locked := r.lock(size); locked {
		defer r.budget.mu.Unlock()
		r.budget.set(r, r.request, min(size, r.answer))
	}
}

// MoveAnswer hands the bytes of r's answer to another reservation of the same
// tenant, along with any overdraft. It never waits, since they are held already.
func (r *Reservation) MoveAnswer(to *Reservation) {
	if r == nil || !r.counted.Load() {
		return
	}
	if _, locked := to.lock(FreeSize + 1); !locked {
		return
	}
	b := r.budget
	defer b.mu.Unlock()
	to.answer, r.answer = to.answer+r.answer, 0
	for _, u := range []*usage{&b.all, b.tenants[r.tenant]} {
		if u != nil && u.overdrawn == r {
			u.overdrawn = to
		}
	}
}

// Retain keeps the bytes held until one more call of Release. It is for work that may outlive its call.
func (r *Reservation) Retain() {
	if r != nil {
		r.users.Add(1)
	}
}

// Release gives back all that r holds, once each of its users has called it. No AwaitAnswer may be waiting then.
func (r *Reservation) Release() {
	if r == nil || r.users.Add(-1) > 0 || !r.counted.Load() {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.budget.set(r, 0, 0)
}
