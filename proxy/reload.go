package proxy

import (
	"bytes"
	"context"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Reload reads the policy file again, now. The change is atomic and drops no
// call; open streams that it no longer allows are ended before it returns. If
// the file is not valid or fails its own tests, the last good policy stays.
func (g *Gateway) Reload() error { return g.live.Reload() }

// Watch reloads the policy when its files change, until ctx ends. Each signal
// on hangups, which may be nil, reopens the audit file and reloads.
func (g *Gateway) Watch(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			if err := g.audit.Reopen(); err != nil {
				g.logger.Error("cannot reopen the audit log; the old file is still in use", "error", err)
			}
			g.live.Poll(true)
		case <-time.After(g.live.PollInterval()):
			g.live.Poll(false)
		}
	}
}

// maxRechecks is how many calls are checked at once. Each may have to ask a provider.
const maxRechecks = 64

func (g *Gateway) checkStreams() {
	var checks errgroup.Group
	checks.SetLimit(maxRechecks)
	for _, s := range g.streams.list() {
		checks.Go(func() error { s.check(); return nil })
	}
	_ = checks.Wait() // none fails
}

// redirected reports whether now, which is c under a later policy, would reach
// other data than c did. A call that will end may finish on a server that has moved.
func (c *call) redirected(now *call) bool {
	name := c.decision.Upstream
	if now.decision.Upstream != name || now.snapshot == c.snapshot {
		return now.decision.Upstream != name
	}
	before, after := c.snapshot.Destination(name), now.snapshot.Destination(name)
	moved := slices.ContainsFunc(before.URLs, func(url string) bool { return !slices.Contains(after.URLs, url) })
	return (moved && c.endless()) || slices.ContainsFunc(before.Vars, func(name string) bool {
		told, _ := c.caller.Lookup(name)
		current, _ := now.caller.Lookup(name)
		return !bytes.Equal(told, current)
	})
}

// vouchedOtherwise reports whether the assertion would now say something else
// of the caller. A gained role changes it too, and takes nothing away.
func (c *call) vouchedOtherwise(now *call) bool {
	return slices.Equal(c.caller.Roles, now.caller.Roles) && !bytes.Equal(c.server().Asserted(c.caller), now.server().Asserted(now.caller))
}
