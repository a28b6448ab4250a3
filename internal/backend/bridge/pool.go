package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/panics"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

const (
	// maxCallsPerSession also counts the calls whose client has hung up.
	maxCallsPerSession = 1024
	// maxCleanups bounds the HTTP sessions that are being closed at once.
	maxCleanups = 32
	// maxStanding bounds the streams that stay open as long as their session, at about 25 KiB each.
	maxStanding = 4096
)

var (
	errClosed     = errors.New("the gateway is shutting down")
	errTenantGone = errors.New("the tenant was removed or disabled")
)

// A Pool is all the sessions and processes that the gateway holds. It is safe for concurrent use.
//
// A session is opened by its first call. It is retired when it should take no
// more calls, ending once it has none left, and gone when its link has closed.
type Pool struct {
	logger *slog.Logger
	clock  clock.Clock

	flights  flights
	watchers watchers
	lastID   atomic.Int64
	opened   atomic.Int64 // counts sessions
	cleanups chan struct{}
	catalog  *catalog.Catalog
	// standing bounds the streams that hold a connection for a whole session. It
	// applies once to sessions of the old SSE transport, and once to GET streams.
	standing Capacity
	// listeners counts the GET streams by tenant.
	listeners limit.Slots

	mu      sync.Mutex            // guards the rest
	bySlot  map[string]*session   // the newest session in each slot, until it is gone
	all     map[*session]struct{} // every session until it is gone
	running map[*session]struct{} // the sessions that have started a process, until they are gone
	counts  map[quota]int         // of the sessions that are not ending
	holders map[kind]int          // how many tenants have a session of each kind
	crashes map[string]crashes    // by slot
	closed  bool
	// These are what Keep was told last.
	bridges map[string]*Bridge
	policy  *policy.Policy
}

// NewPool returns an empty Pool.
func NewPool(logger *slog.Logger, clock clock.Clock) *Pool {
	standing := min(maxStanding, limit.ConnectionsFor(limit.OpenFiles())/4)
	return &Pool{
		catalog: catalog.New(clock.Now), standing: Capacity{Total: max(1, standing), PerTenant: max(1, standing/4)},
		watchers: watchers{bySlot: map[string]map[*watcher]struct{}{}},
		logger:   logger, clock: clock, cleanups: make(chan struct{}, maxCleanups),
		bySlot: map[string]*session{}, all: map[*session]struct{}{}, running: map[*session]struct{}{},
		counts: map[quota]int{}, holders: map[kind]int{}, crashes: map[string]crashes{},
	}
}

// nextID returns a request id that is unique across sessions, so that a
// response which strays into another session matches no call there.
func (p *Pool) nextID() []byte { return rawjson.Integer(p.lastID.Add(1)) }

// inBackground runs work that no call waits for.
func (p *Pool) inBackground(work func()) {
	go func() { _ = panics.Catch(p.logger, work) }() // Catch has logged it
}

// sleep waits for d on the pool's clock. It fails if ctx ends first.
func (p *Pool) sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		woken := make(chan struct{})
		defer p.clock.AfterFunc(d, func() { close(woken) })()
		select {
		case <-woken:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// acquire returns an open session for a sender, which must be released.
func (p *Pool) acquire(ctx context.Context, from sender) (*session, error) {
	id, dial, err := from.bridge.plan(from)
	if err != nil {
		return nil, err
	}
	for {
		s, err := p.join(id, sender{bridge: from.bridge, caller: from.caller, requestID: sessionRequestID}, dial)
		if err != nil {
			return nil, err
		}
		select {
		case <-s.ready:
			err = s.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err == nil {
			return s, nil
		}
		p.release(s)
		// Another call may have begun to open the session with a token from before
		// a refresh. Its 401 says nothing about this call's token, which gets its own try.
		if !errors.Is(err, backend.ErrUnauthorized) || s.openedWith == from.token() {
			return nil, err
		}
	}
}

// join adds a user to the session id, and begins to open it if there is none.
func (p *Pool) join(id sessionID, from sender, dial dialer) (*session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := from.bridge
	// A request may have been admitted just before a reload.
	if b.superseded && !p.policy.HasTenant(id.tenant) {
		return nil, errTenantGone
	}
	previous := p.bySlot[id.slot]
	if previous != nil && !previous.retired && previous.settings == id.settings {
		if previous.users >= maxCallsPerSession {
			return nil, fmt.Errorf("%w: %d calls are under way in one session", backend.ErrBusy, maxCallsPerSession)
		}
		previous.users++
		if previous.stopIdle != nil {
			previous.stopIdle()
		}
		return previous, nil
	}
	if p.closed {
		return nil, errClosed
	}
	now := p.clock.Now()
	if crashed := p.crashes[id.slot]; now.Before(crashed.until) && crashed.credential == id.credential {
		return nil, fmt.Errorf("waiting %v to start the process again: %w", crashed.until.Sub(now).Round(time.Second), crashed.cause)
	}
	if previous != nil {
		p.retireLocked(previous)
	}
	if err := p.makeRoom(b, id.tenant); err != nil {
		return nil, err
	}

	ctx, abort := context.WithCancelCause(context.Background())
	stopTimer := p.clock.AfterFunc(b.Timeout, func() { abort(backend.ErrTimeout) })
	s := &session{
		sessionID: id, serial: strconv.FormatInt(p.opened.Add(1), 10), bridge: b, openedWith: from.token(),
		users: 1, opened: now, abort: abort, ready: make(chan struct{}), gone: make(chan struct{}),
	}
	s.retired = b.superseded && p.outdated(s) // then it serves only this call
	p.bySlot[id.slot], p.all[s] = s, struct{}{}
	p.count(s, 1)
	go func() {
		defer close(s.ready)
		defer stopTimer()
		if err := panics.Catch(p.logger, func() { s.err = p.open(ctx, s, from, dial) }); err != nil {
			s.err = err
			p.retire(s)
		}
	}()
	return s, nil
}

func (p *Pool) open(ctx context.Context, s *session, from sender, dial dialer) (err error) {
	for old := p.takeTurn(s); old != nil; old = p.takeTurn(s) {
		select {
		case <-old.gone:
		case <-ctx.Done():
			p.retire(s)
			return fmt.Errorf("waiting for an earlier process to finish: %w", context.Cause(ctx))
		}
	}
	if s.link, err = dial(ctx, from, hooks{died: func(cause error) { p.crashed(s, cause) }, notified: s.notified}); err == nil {
		err = s.handshake(ctx, from)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("initialize: %w", context.Cause(ctx))
		}
		err = attached.Of(from.caller).HideInError(err) // it is logged, and given to later callers
		p.crashed(s, err)
	}
	return err
}

// retain adds a user to a session that has one already. It needs its own release.
func (p *Pool) retain(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users++
}

func (p *Pool) release(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	if s.users > 0 {
		return
	}
	if s.retired {
		p.endLocked(s)
		return
	}
	since := p.clock.Now()
	s.lastUsed = since
	s.stopIdle = p.clock.AfterFunc(s.bridge.Idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.users == 0 && s.lastUsed.Equal(since) {
			p.retireLocked(s)
		}
	})
}

// retire lets s take no new call, and ends it after those that it has.
func (p *Pool) retire(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireLocked(s)
}

func (p *Pool) retireLocked(s *session) {
	s.retired = true
	if s.users == 0 {
		p.endLocked(s)
	}
}

// endLocked ends s now, with any calls in it.
func (p *Pool) endLocked(s *session) {
	if s.ending {
		return
	}
	s.retired, s.ending = true, true
	p.count(s, -1)
	if s.stopIdle != nil {
		s.stopIdle()
	}
	p.inBackground(func() {
		defer p.remove(s)
		s.abort(errors.New("the session was ended"))
		<-s.ready
		if s.link != nil {
			s.link.close()
		}
	})
}

func (p *Pool) remove(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, s)
	delete(p.all, s)
	if p.bySlot[s.slot] == s {
		delete(p.bySlot, s.slot)
	}
	close(s.gone)
}

// Keep tells the pool which upstreams and tenants there are now. The sessions
// of a tenant that is gone end at once. Those opened under settings that have
// changed end after their calls.
func (p *Pool) Keep(bridges map[string]*Bridge, current *policy.Policy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.crashes) // the change may have mended the cause
	for name, b := range p.bridges {
		b.superseded = bridges[name] != b
	}
	p.bridges, p.policy = bridges, current
	for s := range p.all {
		if !current.HasTenant(s.tenant) {
			p.endLocked(s)
		} else if p.outdated(s) {
			p.retireLocked(s)
		}
	}
}

func (p *Pool) outdated(s *session) bool {
	current := p.bridges[s.bridge.Name]
	return current == nil || current.Fingerprint != s.bridge.Fingerprint
}

// Close ends every session, and waits until they are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	open := slices.Collect(maps.Keys(p.all))
	for _, s := range open {
		p.endLocked(s)
	}
	p.mu.Unlock()
	for _, s := range open {
		<-s.gone
	}
}
