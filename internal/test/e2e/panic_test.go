package e2e

import (
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// A faulty gateway panics once, when it uses its clock beneath a chosen function.
type faulty struct {
	bridge
	beneath atomic.Pointer[string]
}

func startFaulty(t *testing.T, file string) *faulty {
	t.Helper()
	t.Parallel()
	self, err := os.Executable()
	succeeds(t, err)
	f := &faulty{bridge: bridge{clock: newClock()}}
	env := map[string]string{"TOOLBOX": self, "SSO": "https://sso.invalid", "STATE": t.TempDir(), "CLIENT_SECRET": "unused"}
	f.Gateway = gt.Start(t, file, gt.Options{Clock: f.clock, Env: env, OnClock: func() {
		if name := f.beneath.Load(); name != nil && strings.Contains(string(debug.Stack()), *name) && f.beneath.CompareAndSwap(name, nil) {
			panic("injected beneath " + *name)
		}
	}})
	return f
}

func (f *faulty) panicBeneath(function string) { f.beneath.Store(&function) }

// wantPanic checks the audit line and the log of a call that met the panic.
func (f *faulty) wantPanic(t *testing.T, answer gt.Answer, decision string) {
	t.Helper()
	lacks(t, answer.Body, "injected")
	line := f.Audit(answer.RequestID())
	equal(t, "the audit line", line.Decision+" "+line.Reason, decision+" internal_error")
	equal(t, "its status", line.Status, answer.Status)
	holds(t, line.Cause, "injected")
	holds(t, f.AwaitLog("recovered from a panic"), "goroutine")
}

func TestAPanicBeforeACallIsSentEndsThatCallAlone(t *testing.T) {
	f := startFaulty(t, standard+"    rate_limit: 100/s\nlimits: {tenant_calls: 1}\n")
	c := f.Caller(t, "dev-1", "acme")
	f.panicBeneath("(*Exchange).limit") // by then it holds the tenant's only slot
	answer := c.Post(echoCall).Want(t, 500, -32603)
	equal(t, "the id", answer.Message.At("id"), "1")
	f.wantPanic(t, answer, "deny")
	f.Upstream.None(t)
	c.Post(echoCall).OK(t)
}

func TestAPanicAfterACallIsSentHangsUpOnTheServer(t *testing.T) {
	f := startFaulty(t, standard)
	work := feedOnce(f.Upstream)
	f.panicBeneath("(*Exchange).release")
	f.wantPanic(t, f.Caller(t, "dev-1", "acme").Post(echoCall).Want(t, 500, -32603), "allow")
	gt.Await(t, "the server's stream to end", work.hungUp)
}

func TestAPanicInARecheckEndsThatStreamAlone(t *testing.T) {
	f := startFaulty(t, standard)
	c := f.Caller(t, "dev-1", "acme")
	feedOnce(f.Upstream)
	unlucky := c.Open(http.MethodPost, echoCall)
	f.clock.Advance(time.Second)
	work := feedOnce(f.Upstream)
	other := c.Open(http.MethodPost, echoCall)
	f.panicBeneath("(*Exchange).recheck")
	f.clock.Advance(15 * time.Second)
	f.wantPanic(t, unlucky.Finish().Want(t, 200, -32603), "allow")
	work.text <- gt.Event(done)
	close(work.text)
	other.Finish().OK(t)
}

func TestAPanicInTheBridgeEndsNoOtherTenantsCall(t *testing.T) {
	for name, row := range map[string]struct {
		function string
		open     bool // the session is open before the panic
	}{
		"opening a session": {"(*Pool).open", false},
		"making a call":     {"(*flight).run", true},
		"reading a process": {"(*stdioLink).read", true},
	} {
		t.Run(name, func(t *testing.T) {
			f := startFaulty(t, withUpstream(stdio))
			c, other := f.Caller(t, "dev-1", "acme"), f.Caller(t, "dev-1", "globex")
			running := begin(other, "job")
			if row.open {
				report(t, c, `{}`)
			}
			f.panicBeneath(row.function)
			f.wantPanic(t, c.Tool("echo", `{}`).Want(t, 500, -32603), "allow")
			report(t, c, `{}`)
			finish(t, other, "job")
			running.Finish().OK(t)
		})
	}
}

func TestAPanicOnAPageHasItsAuditLine(t *testing.T) {
	f := startFaulty(t, signInFile)
	f.panicBeneath("account.(*Service).Serve")
	f.wantPanic(t, f.Anonymous(t).At("/auth/login").Do(http.MethodGet, "").Want(t, 500, 0), "deny")
}
