package proxy

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// watchInterval is how often an open stream is kept alive and its credential checked again.
const watchInterval = 15 * time.Second

// streams is the set of open streams.
type streams struct {
	mu   sync.Mutex
	open map[*stream]struct{}
}

func (all *streams) add(s *stream) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[*stream]struct{}{}
	}
	all.open[s] = struct{}{}
}

func (all *streams) remove(s *stream) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, s)
}

func (all *streams) list() []*stream {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Keys(all.open))
}

func (s *stream) endIfEndless() {
	if s.endless() {
		s.end(&refusal{allowed: true})
	}
}

func (s *stream) watch() {
	if s.gateway.streams.add(s); s.gateway.stopped.Err() != nil {
		s.endIfEndless()
	}
	// A reload between relay's look and this stream's joining the set has missed it.
	if s.gateway.live.Load() != s.snapshot {
		s.check()
	}
	s.schedule()
}

func (s *stream) schedule() {
	wait := watchInterval
	if expires := s.identity.Expires; !expires.IsZero() {
		// The floor keeps a token that is accepted a little past its time from spinning the timer.
		wait = min(wait, max(expires.Sub(s.gateway.clock.Now()), time.Second))
	}
	s.watching.Lock()
	defer s.watching.Unlock()
	if s.ended == nil {
		s.stopTimer = s.gateway.clock.AfterFunc(wait, func() {
			s.check()
			s.keepAlive()
			s.schedule()
		})
	}
}

// check ends the stream unless its request would still be allowed.
func (s *stream) check() {
	if err := s.recheck(s.ctx); err != nil && s.ctx.Err() == nil {
		s.end(err)
	}
}

func (s *stream) end(why *refusal) {
	s.watching.Lock()
	defer s.watching.Unlock()
	if s.ended == nil {
		s.ended = why
		_ = s.source.Close()
	}
}

// unwatch returns why the watch ended the stream, if it did.
func (s *stream) unwatch() *refusal {
	s.gateway.streams.remove(s)
	s.watching.Lock()
	defer s.watching.Unlock()
	if s.stopTimer != nil {
		s.stopTimer()
	}
	why := s.ended
	s.ended = &refusal{}
	return why
}

// recheck runs a call that is under way through today's policy. It passes if
// the same request would be sent, and takes up the filter that now applies.
func (c *call) recheck(ctx context.Context) *refusal {
	for {
		// A slow check must not leave the filter of a policy that has been replaced since.
		snapshot := c.gateway.live.Load()
		if err := c.recheckUnder(ctx, snapshot); c.gateway.live.Load() == snapshot || (err != nil && err.reason != reasonTokenExpired) {
			return err
		}
	}
}

func (c *call) recheckUnder(ctx context.Context, snapshot *live.Snapshot) *refusal {
	ended := &refusal{
		status: http.StatusForbidden, code: jsonrpc.CodeForbidden, allowed: true,
		reason: reasonAccessEnded, message: "your access changed while the call was answered",
	}
	now := &call{gateway: c.gateway, snapshot: snapshot, credential: c.credential, verb: c.verb, message: c.message}
	if now.route = now.snapshot.Routes[c.route.Path]; now.route == nil {
		return ended
	}
	expired := now.verify(ctx)
	if expired != nil {
		if expired.allowed = true; expired.reason != reasonTokenExpired {
			return expired
		}
		if expires := c.identity.Expires; expires.IsZero() || c.gateway.clock.Now().Before(expires) {
			ended.cause = expired.reason // it did not run out: the policy has cut it short
			return ended
		}
		now.identity = c.identity
	}
	if err := now.admit(c.caller.Tenant); err != nil {
		ended.cause = err.reason
		return ended
	}
	if err := now.decide(); err != nil {
		ended.cause = err.reason
		return ended
	}
	// The upstream was told the roles when the call began, and still acts on them.
	lostRole := slices.ContainsFunc(c.caller.Roles, func(role string) bool { return !slices.Contains(now.caller.Roles, role) })
	if lostRole || c.redirected(now) || c.vouchedOtherwise(now) || !rawjson.Same(now.decision.Params, c.decision.Params) ||
		(c.filter == nil && now.decision.Filter != nil) {
		return ended
	}
	if c.filter != nil {
		c.filter.rules.Store(now.decision.Filter)
	}
	return expired
}
