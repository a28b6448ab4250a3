//go:build interop

package interop

import (
	"strings"
	"testing"

	"mcp-gateway/internal/test/valkeytest"
)

func TestCheckLiveTriesARealStore(t *testing.T) {
	server, upstream := valkeytest.Start(t), startGoEverything(t, true)
	check := func(store string) outcome {
		return run(t, command(t, gatewayBinary(t), "check", "--live", "--config", writeTemporary(t, "gateway.yaml", `version: 1
store: "`+store+`"
secret: a-secret-of-at-least-32-characters
auth: {tokens: {subject: ci, token: a-token-of-16-characters}}
upstreams: {app: {url: "`+upstream+`"}}
routes: {path: /mcp, upstream: app, allow: {tools: test_simple_text}}
`)))
	}
	requireFailure := func(store, want string) {
		t.Helper()
		if got := check(store); got.err == nil || !strings.Contains(got.stderr, want) || strings.Contains(got.stderr, server.Password) {
			t.Errorf("want a failure with %q, got %+v", want, got)
		}
	}
	if got := check(server.URL); got.err != nil || !strings.Contains(got.stdout, "reached the store") {
		t.Errorf("a store that works gave %+v", got)
	}
	requireFailure(strings.Replace(server.URL, "@", "x@", 1), "WRONGPASS")
	server.Stop()
	requireFailure(server.URL, "store: the store is out of reach")
}
