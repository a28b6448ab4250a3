package e2e

import (
	"strings"
	"testing"
	"time"
)

func (b bridge) starts() int { return strings.Count(b.Log(), "started a process") }

func TestAFailingProcessCostsOnlyItsOwnTenant(t *testing.T) {
	for misdeed, test := range map[string]struct {
		status int
		cause  string
	}{
		"die": {502, "exit status 3"}, "flood": {502, "floods"}, "long line": {502, "limits.answer"}, "hang": {504, "silent"},
	} {
		t.Run(misdeed, func(t *testing.T) {
			b := startBridge(t, withUpstream(stdio+", timeout: 1m")+"limits: {answer: 1MiB}\n")
			c, other := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-1", "globex")
			pid, otherPID := pidOf(t, c), pidOf(t, other)
			wait := inBackground(t, c, `{"stderr":"misbehaving","do":"`+misdeed+`"}`)
			b.AwaitLog("misbehaving")
			equal(t, "the other tenant's process", pidOf(t, other), otherPID)
			if misdeed == "hang" {
				b.clock.Advance(time.Minute)
			}
			answer := wait().Want(t, test.status, -31502)
			holds(t, b.Audit(answer.RequestID()).Cause, test.cause)
			lacks(t, answer.Body, test.cause)
			b.awaitEnd(t, "acme", pid)

			lacks(t, seenBy(t, c), "misbehaving") // a new process, which is not given the call again
			equal(t, "the other tenant's process", pidOf(t, other), otherPID)
			equal(t, "starts", b.starts(), 3)
		})
	}
}

func TestDeathEndsEveryCallInTheProcess(t *testing.T) {
	b := startBridge(t, withUpstream(stdio))
	stream := begin(b.Caller(t, "dev-1", "acme"), "job")
	b.Caller(t, "dev-2", "acme").Tool("echo", `{"do":"die"}`).Want(t, 502, -31502)
	equal(t, "code", stream.Finish().Code(), -31502)
	equal(t, "starts", b.starts(), 1)
}

func TestLinesOfJunkAreSkippedAndStayOutOfTheLog(t *testing.T) {
	b := startBridge(t, withUpstream(stdio))
	c := b.Caller(t, "dev-1", "acme")
	pid := pidOf(t, c)
	report(t, c, printing("private\n\n{\n{\"method\n{\"id\":\n[{}]\n\"\nnull\n{\"id\":$ID,\"method\":7}\n\x00\n"+strings.Repeat("[", 500), ""))
	equal(t, "process", pidOf(t, c), pid)
	equal(t, "warnings", strings.Count(b.Log(), "not JSON-RPC"), 5)
	lacks(t, b.Log(), "private")
}

func TestAHungProcessIsReplacedThoughItsCallersGiveUpEarly(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", timeout: 1m"))
	c := b.Caller(t, "dev-1", "acme")
	pid := pidOf(t, c)
	wait := inBackground(t, c, `{"stderr":"misbehaving","do":"hang"}`)
	b.AwaitLog("misbehaving")
	c.Post(cancelFirst)
	wait().Want(t, 200, -32800)
	b.clock.Advance(time.Minute)
	holds(t, b.Log(), "the process hangs")
	b.awaitEnd(t, "acme", pid)
	report(t, c, `{}`)
}

func TestAProcessThatAnswersOthersOutlivesATimeout(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", timeout: 1m"))
	c := b.Caller(t, "dev-1", "acme")
	wait := inBackground(t, c, `{"stderr":"ignoring","mute":true}`)
	b.AwaitLog("ignoring")
	pid := pidOf(t, c)
	b.clock.Advance(time.Minute)
	wait().Want(t, 504, -31502)
	report(t, c, `{"await":"notifications/cancelled"}`)
	b.clock.Advance(2 * time.Minute)
	equal(t, "process", pidOf(t, c), pid)
}

func TestProgressRestartsTheTimeout(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", timeout: 1m"))
	c := b.Caller(t, "dev-1", "acme")
	stream := begin(c, "job")
	for range 3 {
		b.clock.Advance(40 * time.Second)
		report(t, c, printing(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":2}}`, ""))
	}
	finish(t, c, "job")
	stream.Finish().OK(t)
}

func TestAProcessThatKeepsCrashingWaitsLongerEachTime(t *testing.T) {
	b := startBridge(t, withUpstream(stdio))
	c := b.Caller(t, "dev-1", "acme")
	crash := func() { c.Tool("echo", `{"do":"die"}`).Want(t, 502, -31502) }
	crash()
	for i, seconds := range []int{1, 2, 4, 8, 16, 30, 30} {
		crash()
		b.clock.Advance(time.Duration(seconds)*time.Second - time.Millisecond)
		holds(t, b.Audit(c.Tool("echo", `{}`).Want(t, 502, -31502).RequestID()).Cause, "to start the process again", "exit status 3")
		equal(t, "starts", b.starts(), i+2)
		b.clock.Advance(time.Millisecond)
	}
	report(t, c, `{}`)
	b.clock.Advance(time.Minute) // a steady run is forgiven
	crash()
	report(t, c, `{}`)

	crash()
	report(t, b.Caller(t, "dev-1", "globex"), `{}`)
}

func TestAProcessThatCannotStartSaysWhyInTheAudit(t *testing.T) {
	for cause, settings := range map[string]string{"exit status 3": stdio + ", env: {AT_START: exit}", "no such file": "command: ./absent"} {
		t.Run(cause, func(t *testing.T) {
			b := startBridge(t, withUpstream(settings))
			for range 3 { // the last meets the back-off
				answer := b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, 502, -31502)
				holds(t, b.Audit(answer.RequestID()).Cause, cause)
				lacks(t, answer.Body, cause)
			}
			equal(t, "failures", strings.Count(b.Log(), "process failed"), 2)
		})
	}
}

func TestAProcessThatNeverGreetsTimesOut(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", timeout: 1m, env: {AT_START: hang}"))
	wait := inBackground(t, b.Caller(t, "dev-1", "acme"), `{}`)
	b.AwaitLog("hanging")
	b.clock.Advance(time.Minute)
	wait().Want(t, 504, -31502)
	b.AwaitLog("a process has ended")
}
