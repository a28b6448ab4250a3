package e2e

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// serveInstead serves file in place of the gateway's policy. It may be called from any goroutine.
func serveInstead(t *testing.T, g *gt.Gateway, file string) {
	t.Helper()
	err := os.WriteFile(g.File, []byte(file), 0o600)
	if err == nil {
		err = g.Proxy.Reload()
	}
	if err != nil {
		t.Error(err)
	}
}

func TestAnOutageOfIntrospectionDoesNotTakeARunningCallsAnswer(t *testing.T) {
	c := startCompany(t, introspectingFile)
	_, caller := c.opaque(nil)
	duringCall := func(file string) gt.Answer {
		c.sso.SetDown(false)
		serveInstead(t, c.g, introspectingFile)
		c.g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
			c.sso.SetDown(true)
			serveInstead(t, c.g, file)
			gt.Result(`{"content":[],"ran":true}`)(w, r)
		})
		defer c.g.Upstream.One(t)
		return caller.Tool("echo", `{}`)
	}
	holds(t, duringCall(introspectingFile).OK(t).Body, "ran")
	c.unavailable(caller) // a new call still needs the provider

	blocked := strings.Replace(introspectingFile, "groups: suspended", "subjects: dev-1", 1)
	lacks(t, duringCall(blocked).Want(t, 403, -31403).Body, "ran")
}

func TestAnOutageOfIntrospectionEndsAnEndlessStreamButNotACall(t *testing.T) {
	c := startCompany(t, introspectingFile)
	_, caller := c.opaque(nil)
	news := feedOnce(c.g.Upstream)
	streamKinds["GET"](caller)
	work := feedOnce(c.g.Upstream)
	call := streamKinds["untouched"](caller)

	c.sso.SetDown(true)
	c.now.Advance(time.Minute)
	serveInstead(t, c.g, introspectingFile)
	gt.Await(t, "the endless stream to end", news.hungUp)
	work.text <- gt.Event(done)
	close(work.text)
	call.Finish().OK(t)
}

// stallProvider makes the provider's next answers wait until release is called.
// stalled gets a value when one begins to wait.
func (c *company) stallProvider() (stalled <-chan struct{}, release func()) {
	waiting, released := make(chan struct{}, 1000), make(chan struct{})
	c.alterAnswers(func(claims) int {
		waiting <- struct{}{}
		<-released
		return http.StatusOK
	})
	return waiting, sync.OnceFunc(func() { close(released) })
}

func TestASlowRecheckDelaysNoRevocation(t *testing.T) {
	const token = "a-token-of-16-characters"
	file := strings.Replace(introspectingFile, "auth:\n", "auth:\n  tokens: {subject: ci, tenant: acme, token: mcpg_"+token+"}\n", 1)
	c := startCompany(t, file)
	_, slow := c.opaque(nil)
	opaque := feedOnce(c.g.Upstream)
	blocked := streamKinds["GET"](slow)
	static := feedOnce(c.g.Upstream)
	streamKinds["GET"](c.g.Bearer(t, "mcpg_"+token))
	c.g.Upstream.Take()

	ctx, stopWatching := context.WithCancel(t.Context())
	hangups := make(chan os.Signal)
	var watcher sync.WaitGroup
	watcher.Go(func() { c.g.Proxy.Watch(ctx, hangups) })
	defer watcher.Wait()
	defer stopWatching()
	stalled, release := c.stallProvider()
	defer release()
	replace := func(content string) {
		rewrite(t, c.g.File+".new", content)
		succeeds(t, os.Rename(c.g.File+".new", c.g.File))
		hangups <- syscall.SIGHUP
	}

	replace(file)
	gt.Await(t, "the first reload's recheck", stalled)
	replace(strings.Replace(introspectingFile, "groups: suspended", "subjects: dev-1", 1))
	gt.Await(t, "the withdrawn token's stream to end", static.hungUp)
	gt.Await(t, "the blocked caller's stream to end", opaque.hungUp)
	// If a revocation had waited, the stalled request would have timed out and ended this stream as an outage.
	holds(t, c.g.AwaitLog("request_id="+blocked.Header.Get("X-Request-Id")), "reason=access_ended")
	c.g.Bearer(t, "mcpg_"+token).Post(ping).Want(t, 401, -32001)
	c.g.Upstream.None(t)
}
