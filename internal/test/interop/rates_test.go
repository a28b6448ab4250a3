//go:build interop

package interop

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
	gt "mcp-gateway/internal/test/gatewaytest"
	"mcp-gateway/internal/test/valkeytest"
)

const sharedRatesConfig = `
version: 1
secret: the-shared-secret-of-at-least-32-bytes
store: ${STORE}
auth:
  issuers: [{url: "${ISSUER}", audience: mcp-gateway}]
tenants:
  "*": {rate_limit: 20/h}
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - {path: /mcp, upstream: main, allow: [{tools: echo}]}
`

func TestReplicasShareARateAndOutlastTheirStore(t *testing.T) {
	valkey, now := valkeytest.Start(t), clock.NewFake(time.Now())
	options := gt.Options{Clock: now, Env: map[string]string{"STORE": valkey.URL}, Provider: gt.StartProvider(t, now), Upstream: gt.StartUpstream(t)}
	gateways := []*gt.Gateway{gt.Start(t, sharedRatesConfig, options), gt.Start(t, sharedRatesConfig, options)}
	// admits sends 30 calls to each gateway, both at once.
	admits := func(tenant string, want int64) {
		t.Helper()
		var admitted atomic.Int64
		var senders sync.WaitGroup
		for _, g := range gateways {
			caller := g.Caller(t, "dev-1", tenant)
			senders.Go(func() {
				for range 30 {
					response, err := caller.Send(t.Context(), http.MethodPost, toolCall("echo"))
					if err != nil {
						t.Error(err)
						return
					}
					if response.Body.Close(); response.StatusCode == http.StatusOK {
						admitted.Add(1)
					} else if response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") == "" {
						t.Errorf("got %d %v", response.StatusCode, response.Header)
					}
				}
			})
		}
		senders.Wait()
		if sent := int64(len(options.Upstream.Take())); admitted.Load() != want || sent != want {
			t.Errorf("%s: %d admitted and %d sent, want %d", tenant, admitted.Load(), sent, want)
		}
	}
	admits("acme", 20)
	admits("globex", 20)

	valkey.Stop()
	admits("initech", 40)

	valkey.Restart()
	for _, g := range gateways {
		for tries := 0; !strings.Contains(g.Log(), "the store is back"); tries++ {
			if tries == 10 {
				t.Fatal("the gateway does not go back to the store")
			}
			now.Advance(2 * time.Second)
			g.Caller(t, "dev-1", "probe").Tool("echo", `{}`).OK(t)
		}
		if strings.Contains(g.Log(), valkey.Password) {
			t.Error("the log holds the store's password")
		}
	}
	options.Upstream.Take()
	admits("acme", 0)
	admits("hooli", 20)
}
