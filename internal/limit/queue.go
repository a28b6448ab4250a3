package limit

import (
	"container/list"
	"context"
	"net/netip"
	"sync"
)

// A Queue has a fixed number of places, and hands them out to keys in turn. So
// a key with many waiters delays another key by no more than one of them. It is
// safe for concurrent use.
type Queue struct {
	mu      sync.Mutex
	free    int
	lines   map[string]*line
	order   list.List // of *line, the next to be served first
	waiting int
}

// A line is the waiters of one key. It exists only while it has any.
type line struct {
	key     string
	waiters list.List // of chan struct{}, which is closed when the waiter has a place
	entry   *list.Element
}

// NewQueue returns a Queue whose places are all free.
func NewQueue(places int) *Queue { return &Queue{free: places, lines: map[string]*line{}} }

// Enter waits for a place. Unless it fails, Leave must be called.
func (q *Queue) Enter(ctx context.Context, key string) error {
	return q.enter(ctx, key, (*list.List).PushBack)
}

// Resume is Enter for work that has had a place before. It comes before its own
// key's other waiters, so that a key finishes one piece of work before it begins more.
func (q *Queue) Resume(ctx context.Context, key string) error {
	return q.enter(ctx, key, (*list.List).PushFront)
}

func (q *Queue) enter(ctx context.Context, key string, push func(*list.List, any) *list.Element) error {
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		return nil
	}
	l := q.lineOf(key)
	return q.wait(ctx, l, push(&l.waiters, make(chan struct{})))
}

// Leave gives a place back.
func (q *Queue) Leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.handOn()
}

// Yield lets other keys go first, if any are waiting, and then resumes. After an error the caller has no place.
func (q *Queue) Yield(ctx context.Context, key string) error {
	q.mu.Lock()
	if len(q.lines) == 0 || (len(q.lines) == 1 && q.lines[key] != nil) {
		q.mu.Unlock()
		return nil
	}
	l := q.lineOf(key)
	q.order.MoveToBack(l.entry)
	q.handOn()
	return q.wait(ctx, l, l.waiters.PushFront(make(chan struct{})))
}

// Waiting counts those who wait for a place.
func (q *Queue) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting
}

func (q *Queue) lineOf(key string) *line {
	l := q.lines[key]
	if l == nil {
		l = &line{key: key}
		l.entry, q.lines[key] = q.order.PushBack(l), l
	}
	return l
}

// wait is called with q.mu held, and unlocks it.
func (q *Queue) wait(ctx context.Context, l *line, waiter *list.Element) error {
	placed := waiter.Value.(chan struct{})
	q.waiting++
	q.mu.Unlock()
	select {
	case <-placed:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-placed: // at the last moment
		q.handOn()
	default:
		q.remove(l, waiter)
	}
	return context.Cause(ctx)
}

// handOn gives a place to the next key's first waiter. q.mu must be held.
func (q *Queue) handOn() {
	if q.order.Len() == 0 {
		q.free++
		return
	}
	l := q.order.Front().Value.(*line)
	q.order.MoveToBack(l.entry)
	first := l.waiters.Front()
	close(first.Value.(chan struct{}))
	q.remove(l, first)
}

func (q *Queue) remove(l *line, waiter *list.Element) {
	q.waiting--
	l.waiters.Remove(waiter)
	if l.waiters.Len() == 0 {
		q.order.Remove(l.entry)
		delete(q.lines, l.key)
	}
}

// AddressKey returns the key under which a client's address is counted or queued.
func AddressKey(address string) string {
	if parsed, err := netip.ParseAddr(address); err == nil && parsed.Is6() {
		return netip.PrefixFrom(parsed.WithZone(""), 64).Masked().String() // one host has a whole /64
	}
	return address
}

type addressKey struct{}

// WithAddress returns a context that says where a request came from, for work
// that is queued before anything else is known of its sender.
func WithAddress(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

// AddressKeyOf returns the AddressKey of the address that ctx carries, or "".
func AddressKeyOf(ctx context.Context) string {
	address, _ := ctx.Value(addressKey{}).(string)
	return AddressKey(address)
}
