package e2e

import (
	"os"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func (b bridge) serveFile(t *testing.T, file string) {
	t.Helper()
	if err := os.WriteFile(b.File, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := b.Proxy.Reload(); err != nil {
		t.Fatal(err)
	}
}

func withTenants(tenants, settings string) string {
	return gt.Base[:len(gt.Base)-len("  \"*\": {}\n")] + "  " + tenants + "\nupstreams:\n  main: {" + settings + "}\n" + rules
}

func TestATenantThatGoesLosesItsProcessAndOthersKeepTheirs(t *testing.T) {
	for name, tenants := range map[string]string{"removed": "{globex: {}}", "disabled": "{globex: {}, acme: {disabled: true}}"} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withTenants("{globex: {}, acme: {}}", stdio))
			c, other := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-1", "globex")
			pid, kept, awaitDeath := pidOf(t, c), pidOf(t, other), spawn(t, c)
			stream := begin(c, "job")
			b.serveFile(t, withTenants(tenants, stdio))
			b.awaitEnd(t, "acme", pid)
			awaitDeath()
			lacks(t, stream.Finish().Body, `"result"`)
			c.Tool("echo", `{}`).Want(t, 403, -31403)
			equal(t, "the other tenant's process", pidOf(t, other), kept)
			equal(t, "starts", b.starts(), 2)
		})
	}
}

func TestAChangedCommandIsReplacedAfterItsCalls(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", env: {EDITION: old}"))
	c := b.Caller(t, "dev-1", "acme")
	pid, idle := pidOf(t, c), pidOf(t, b.Caller(t, "dev-1", "globex"))
	busy, cancelled := c.OpenCall("tools/call", `{"name":"echo","arguments":{"await":"notifications/cancelled"},"_meta":{"progressToken":1}}`), b.Caller(t, "dev-2", "acme")
	last := begin(cancelled, "job")
	b.serveFile(t, withUpstream(stdio+", env: {EDITION: new}"))
	b.awaitEnd(t, "globex", idle)
	wait := inBackground(t, c, `{"tell":true}`)

	cancelled.Post(cancelFirst) // the one message that still reaches the old process
	last.Finish().Want(t, 200, -32800)
	busy.Finish().OK(t)
	holds(t, wait().OK(t).Body, "EDITION=new")
	equal(t, "the old process runs", running(pid), false)
}
