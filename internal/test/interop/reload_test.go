//go:build interop

package interop

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestTwoHundredHangupsUnderLoadLoseNoCall(t *testing.T) {
	server := gt.StartUpstream(t)
	policy := func(removed bool) string {
		return fmt.Sprintf(`version: 1
listen: 127.0.0.1:0
audit: {path: audit.jsonl}
auth:
  tokens:
    - {subject: dev-1, tenant: acme, token: the-token-of-acme}
    - {subject: dev-2, token: the-token-of-globex, claims: {team: globex}}
tenants:
  acme: {}
%s
upstreams: {main: {url: %q}}
routes: {path: /mcp, upstream: main, allow: {tools: echo}}
`, map[bool]string{false: "  globex: {members: {claims: {team: globex}}}"}[removed], server.URL)
	}
	g := startGateway(t, policy(false))
	file := g.cmd.Args[len(g.cmd.Args)-1]
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: startLimit}
	defer client.CloseIdleConnections()
	call := func(tenant string) string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/mcp",
			strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`))
		request.Header = http.Header{"Authorization": {"Bearer the-token-of-" + tenant}, "Content-Type": {"application/json"}}
		response, err := client.Do(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return fmt.Sprint(response.StatusCode, err, strings.Contains(string(body), `"result"`))
	}
	answered, refused := fmt.Sprint(200, nil, true), fmt.Sprint(403, nil, false)

	var calls atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for range 4 {
		callers.Go(func() {
			for ; !stop.Load(); calls.Add(1) {
				if got := call("acme"); got != answered {
					t.Errorf("a call was lost: %s", got)
					return
				}
			}
		})
	}
	reloads := func() (int, <-chan struct{}) {
		text, grew := g.output.read()
		return strings.Count(text, "reloaded the policy"), grew
	}
	awaitReload := func(n int) {
		for count, grew := reloads(); count < n; count, grew = reloads() {
			gt.Await(t, "a reload", grew)
		}
	}
	for i := range 200 {
		removed := i%2 == 0
		if err := os.WriteFile(file+".new", []byte(policy(removed)), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(file+".new", file); err != nil {
			t.Fatal(err)
		}
		if err := g.cmd.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		awaitReload(i + 1)
		if got, want := call("globex"), map[bool]string{true: refused, false: answered}[removed]; got != want {
			t.Fatalf("after reload %d, globex got %s, want %s", i+1, got, want)
		}
		server.Take()
	}

	// With no signal, the change alone is enough.
	if err := os.WriteFile(file, []byte(policy(true)), 0o600); err != nil {
		t.Fatal(err)
	}
	awaitReload(201)
	if got := call("globex"); got != refused || calls.Load() == 0 {
		t.Errorf("globex got %s, after %d other calls", got, calls.Load())
	}
	t.Logf("%d calls", calls.Load())
}
