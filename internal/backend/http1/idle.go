package http1

import (
	"container/list"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// idleTimeout is below the five seconds after which Node and uvicorn close a
	// connection. A call that crossed their close could not be sent again.
	idleTimeout = 4 * time.Second
	// maxIdlePerOrigin bounds the idle connections of one owner to one host, and
	// maxIdle those of all together.
	maxIdlePerOrigin = 256
	maxIdle          = 16_384
)

// An idlePool holds the connections that wait for another request. When it is
// full, the connection that has waited longest is closed.
type idlePool struct {
	capacity int

	mu       sync.Mutex
	byOrigin map[origin][]*conn // the newest last
	byAge    list.List          // of *conn, the oldest first
	sweeper  *time.Timer        // nil while byOrigin is empty
}

// take returns the newest connection to an origin, or nil.
func (p *idlePool) take(to origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.byOrigin[to]
	if len(idle) == 0 || time.Since(idle[len(idle)-1].idleSince) >= idleTimeout {
		return nil
	}
	return p.remove(to, len(idle)-1)
}

// remove takes out the connection at an index of its origin's list. p.mu must be held.
func (p *idlePool) remove(to origin, index int) *conn {
	idle := p.byOrigin[to]
	c := idle[index]
	p.byOrigin[to] = slices.Delete(idle, index, index+1)
	p.byAge.Remove(c.idleEntry)
	return c
}

func (p *idlePool) oldest() *conn { return p.byAge.Front().Value.(*conn) }

func (p *idlePool) put(c *conn) {
	if evicted := p.add(c); evicted != nil {
		evicted.closeIdle()
	}
}

func (p *idlePool) add(c *conn) (evicted *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byOrigin[c.origin]) >= maxIdlePerOrigin {
		evicted = p.remove(c.origin, 0)
	} else if p.byAge.Len() >= p.capacity {
		evicted = p.remove(p.oldest().origin, 0)
	}
	c.idleSince, c.idleEntry = time.Now(), p.byAge.PushBack(c)
	p.byOrigin[c.origin] = append(p.byOrigin[c.origin], c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleTimeout, func() { p.closeOlderThan(idleTimeout) })
	}
	return evicted
}

// closeOldest closes the connection that has waited longest, if there is any.
func (p *idlePool) closeOldest() {
	var oldest *conn
	p.mu.Lock()
	if p.byAge.Len() > 0 {
		oldest = p.remove(p.oldest().origin, 0)
	}
	p.mu.Unlock()
	if oldest != nil {
		oldest.closeIdle()
	}
}

func (p *idlePool) closeOlderThan(age time.Duration) {
	for _, c := range p.sweep(age) {
		c.closeIdle()
	}
}

// sweep takes out the connections that have been idle for age, and schedules the next sweep.
func (p *idlePool) sweep(age time.Duration) (expired []*conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.byAge.Len() > 0 && time.Since(p.oldest().idleSince) >= age {
		expired = append(expired, p.remove(p.oldest().origin, 0))
	}
	maps.DeleteFunc(p.byOrigin, func(_ origin, idle []*conn) bool { return len(idle) == 0 })
	switch {
	case p.sweeper == nil:
	case len(p.byOrigin) > 0:
		p.sweeper.Reset(idleTimeout / 2)
	default:
		p.sweeper.Stop()
		p.sweeper = nil
	}
	return expired
}
