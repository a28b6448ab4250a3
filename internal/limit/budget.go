package limit

import (
	"cmp"
	"errors"
	"slices"
	"sync"
)

// These are the errors of Reservation.ReserveRequest.
var (
	ErrShareFull  = errors.New("the tenant holds its share of limits.memory")
	ErrBudgetFull = errors.New("all calls together hold limits.memory")
)

// These divide a Budget's memory. A tenant may hold half. The last eighth is
// kept for tenants that hold at most a thirty-second, so that two loud tenants
// cannot fill the whole. Edits may take a sixteenth more than new requests.
const (
	shareDivisor   = 2
	reserveDivisor = 8
	littleDivisor  = 32
	editsDivisor   = 16
)

// A Budget is the memory and the turns at heavy work that all calls share. It
// is safe for concurrent use.
//
// A request that does not fit is refused. An answer that does not fit waits,
// because its call has already run. Every call that waits also holds memory, so
// they could all wait for each other. To prevent that, one answer of each tenant
// may overdraw the tenant's share, and one answer in all may overdraw the whole.
type Budget struct {
	size  func() int
	heavy *Queue

	mu      sync.Mutex // guards the rest, and the amounts of each Reservation
	all     usage
	tenants map[string]*usage // of those that hold anything
	waiters []*waiter
}

// A usage is what one tenant holds, or all tenants.
type usage struct {
	bytes int
	// overdrawn is the reservation whose answer may go past the limit, or nil.
	overdrawn *Reservation
}

// A waiter is an answer that needs to grow to size.
type waiter struct {
	reservation *Reservation
	size        int
	granted     chan struct{}
}

// NewBudget returns an unused Budget. size gives its memory in bytes, which may change at any time.
func NewBudget(size func() int) *Budget {
	return &Budget{size: size, heavy: NewQueue(heavyPlaces()), tenants: map[string]*usage{}}
}

// A Load is how much of a Budget is in use.
type Load struct {
	Size, Held int // bytes
	// AnswersWaiting counts the answers that wait for memory, and WorkWaiting the work that waits for a turn.
	AnswersWaiting, WorkWaiting int
}

// Load returns how much of b is in use now.
func (b *Budget) Load() Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Load{Size: b.size(), Held: b.all.bytes, AnswersWaiting: len(b.waiters), WorkWaiting: b.heavy.Waiting()}
}

func (b *Budget) heldBy(tenant string) int {
	if u := b.tenants[tenant]; u != nil {
		return u.bytes
	}
	return 0
}

// fits reports whether r may grow by more bytes within its tenant's share, and
// within the whole, if both are raised by leeway.
func (b *Budget) fits(r *Reservation, more, leeway int) (inShare, inWhole bool) {
	size, tenant, all := b.size(), b.heldBy(r.tenant), b.all.bytes
	if other := b.all.overdrawn; other != nil && other != r {
		all -= other.answer // or the overdraft would use up the reserve
	}
	limit := size - size/reserveDivisor + leeway
	if tenant+more <= size/littleDivisor {
		limit = size
	}
	inShare = tenant+more <= size/shareDivisor+leeway
	inWhole = all+more <= limit
	return inShare, inWhole
}

// admit says whether the request of r may grow by more bytes. A call that is
// alone in its tenant's share, or in the whole, always fits there.
func (b *Budget) admit(r *Reservation, more, leeway int) error {
	own := r.request + r.answer
	switch inShare, inWhole := b.fits(r, more, leeway); {
	case !inShare && b.heldBy(r.tenant) > own:
		return ErrShareFull
	case !inWhole && b.all.bytes > own:
		return ErrBudgetFull
	}
	return nil
}

// set changes what r holds.
func (b *Budget) set(r *Reservation, request, answer int) {
	change := request + answer - r.request - r.answer
	tenant := b.tenants[r.tenant]
	if tenant == nil {
		tenant = &usage{}
		b.tenants[r.tenant] = tenant
	}
	r.request, r.answer = request, answer
	tenant.bytes += change
	b.all.bytes += change
	if change < 0 {
		b.settle(tenant)
	}
	if tenant.bytes == 0 {
		delete(b.tenants, r.tenant)
	}
	if change < 0 {
		b.wake()
	}
}

// settle ends the overdrafts of a tenant and of the whole if their holders no
// longer need them, so that the next answer can have them.
func (b *Budget) settle(tenant *usage) {
	if holder := tenant.overdrawn; holder != nil {
		if inShare, _ := b.fits(holder, 0, 0); inShare || holder.answer == 0 {
			tenant.overdrawn = nil
		}
	}
	if holder := b.all.overdrawn; holder != nil {
		if _, inWhole := b.fits(holder, 0, 0); inWhole || holder.answer == 0 {
			b.all.overdrawn = nil
		}
	}
}

// growAnswer lets the answer of r grow to size if it fits, or may overdraw.
func (b *Budget) growAnswer(r *Reservation, size int) bool {
	inShare, inWhole := b.fits(r, size-r.answer, 0)
	mayOverdraw := func(u *usage) bool { return u == nil || u.overdrawn == nil || u.overdrawn == r }
	// An answer that overdraws the whole never waits. Otherwise it could wait for
	// its tenant's overdraft, whose holder waits for the overdraft of the whole.
	mustWait := (!inShare && !mayOverdraw(b.tenants[r.tenant])) || (!inWhole && !mayOverdraw(&b.all))
	if mustWait && b.all.overdrawn != r {
		return false
	}
	b.set(r, r.request, size)
	if tenant := b.tenants[r.tenant]; !inShare && tenant != nil && tenant.overdrawn == nil {
		tenant.overdrawn = r
	}
	if !inWhole {
		b.all.overdrawn = r
	}
	return true
}

// wake grants what it can, first to the tenants that hold least.
func (b *Budget) wake() {
	slices.SortStableFunc(b.waiters, func(v, w *waiter) int {
		return cmp.Compare(b.heldBy(v.reservation.tenant), b.heldBy(w.reservation.tenant))
	})
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		granted := b.growAnswer(w.reservation, max(w.size, w.reservation.answer))
		if granted {
			close(w.granted)
		}
		return granted
	})
}
