package e2e

import (
	"net/http"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const (
	toolsChanged   = "notifications/tools/list_changed"
	promptsChanged = "notifications/prompts/list_changed"
)

// listenForChanges opens the stream on which a client of this era hears of changed lists.
func listenForChanges(c gt.Client, version string) *gt.Stream {
	if version == gt.Legacy {
		return c.Open(http.MethodGet, "")
	}
	stream := c.Speaking(version).OpenCall("subscriptions/listen", `{"notifications":{"toolsListChanged":true,"promptsListChanged":true}}`)
	stream.Until("notifications/subscriptions/acknowledged")
	return stream
}

func TestAReloadIsAnnouncedOnlyForTheListsThatItChanges(t *testing.T) {
	for name, lock := range map[string]string{"unlocked": "", "locked": "lock: gateway.lock\n"} {
		t.Run(name, func(t *testing.T) {
			inBothEras(t, func(t *testing.T, version string) {
				s := startShelves(t, combinedFile+lock, combinedShelves())
				admin, developer := listenForChanges(s.Caller(t, "op-1", "acme", "admin"), version), listenForChanges(s.Caller(t, "dev-1", "acme"), version)
				file := changed(t, combinedFile, "tools: wipe}", "tools: search}") + lock
				serveInstead(t, s.Gateway, file)
				lacks(t, admin.Until(toolsChanged), promptsChanged)

				serveInstead(t, s.Gateway, changed(t, file, "prompts: review", "prompts: hidden"))
				lacks(t, developer.Until(promptsChanged), toolsChanged)
				s.clock.Advance(time.Second)
				admin.Until(promptsChanged)
				s.Upstream.None(t)
			})
		})
	}
}

func TestAServersChangeIsAnnouncedOnlyToThoseWhomItServes(t *testing.T) {
	for _, path := range []string{"/mcp", "/all"} {
		for name, settings := range map[string]string{"held": held, "stdio": stdio} {
			t.Run(name+path, func(t *testing.T) {
				b := startBridge(t, withUpstream(settings)+"  - {path: /all, mount: {main: /mcp}}\n")
				acme, globex := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-1", "globex")
				ofAcme, ofGlobex := acme.At(path).Open(http.MethodGet, ""), globex.At(path).Open(http.MethodGet, "")
				report(t, acme, printing(`{"jsonrpc":"2.0","method":"`+toolsChanged+`","params":{"note":"of acme"}}`, ""))
				lacks(t, ofAcme.Until(toolsChanged)+ofAcme.Until("\n\n"), "of acme")
				report(t, globex, printing(`{"jsonrpc":"2.0","method":"`+promptsChanged+`"}`, ""))
				lacks(t, ofGlobex.Until(promptsChanged), toolsChanged)
			})
		}
	}
}
