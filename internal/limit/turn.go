package limit

import (
	"context"
	"runtime"
)

// HeavySize is the size in bytes from which reading or editing a message is heavy work.
const HeavySize = 16 << 10

// heavyPlaces is how much heavy work runs at once. It leaves a quarter of the
// cores, and at least one of two, to the small calls, which never wait for a turn.
func heavyPlaces() int { return max(1, runtime.GOMAXPROCS(0)*3/4) }

// A Turn is one piece of work that may be heavy. Tenants take turns at heavy
// work, however many calls each has. A Turn belongs to one goroutine, which must
// not wait for the network or for memory until it has called End.
type Turn struct {
	ctx         context.Context
	reservation *Reservation
	placed      bool
}

// Turn begins work on a message of the given size. It waits for the tenant's
// turn if the size is heavy, and fails only if ctx ends. End must be called in any case.
func (r *Reservation) Turn(ctx context.Context, size int) (t Turn, err error) {
	t = Turn{ctx: ctx, reservation: r}
	if size >= HeavySize {
		err = t.Checkpoint()
	}
	return t, err
}

// Checkpoint is for long work to call now and then. It lets other tenants have
// their turn, and fails if the work is no longer wanted. Work on a small message
// that proves to be long waits for its turn here.
func (t *Turn) Checkpoint() (err error) {
	switch r := t.reservation; {
	case t.ctx.Err() != nil:
		return context.Cause(t.ctx)
	case r == nil:
		return nil
	case t.placed:
		err = r.budget.heavy.Yield(t.ctx, r.tenant)
	case r.hadTurn.Swap(true):
		err = r.budget.heavy.Resume(t.ctx, r.tenant)
	default:
		err = r.budget.heavy.Enter(t.ctx, r.tenant)
	}
	t.placed = err == nil
	return err
}

// End lets the next piece of heavy work begin.
func (t *Turn) End() {
	if t.placed {
		t.placed = false
		t.reservation.budget.heavy.Leave()
	}
}
