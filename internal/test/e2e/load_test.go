package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// startUnder fronts handler with nothing recorded, so that load fills no memory.
func startUnder(t testing.TB, settings string, handler gt.Handler) (g *gt.Gateway, upstream *httptest.Server) {
	upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		handler(w, gt.Request{Request: r, Message: gt.JSON(body)})
	}))
	t.Cleanup(upstream.Close)
	return gt.Start(t, withUpstream(`url: "${SERVER}"`+settings), gt.Options{Env: map[string]string{"SERVER": upstream.URL}, DiscardAudit: true}), upstream
}

func post(ctx context.Context, c gt.Client, body string) (string, error) {
	response, err := c.Send(ctx, http.MethodPost, body)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func TestConcurrentCallersNeverGetEachOthersIdentityOrPin(t *testing.T) {
	const callers, tenants, calls = 64, 8, 20_000
	var arrived, next atomic.Int64
	// Each call says who sent it, and its answer says who the upstream took the sender for.
	g, _ := startUnder(t, ", assertion: {}", func(w http.ResponseWriter, r gt.Request) {
		_, rest, _ := strings.Cut(r.Header.Get("X-Auth-Assertion"), ".")
		payload, _, _ := strings.Cut(rest, ".")
		decoded, _ := base64.RawURLEncoding.DecodeString(payload)
		asserted, arguments := gt.JSON(decoded), r.Message.At("params", "arguments")
		seen := fmt.Sprintf(`{"seen":"%s %s %s %s %s %s %s"}`, arguments.Text("sender"),
			r.Header.Get("X-Auth-Subject"), asserted.Text("sub"), r.Header.Get("X-Auth-Roles"),
			r.Header.Get("X-Auth-Tenant"), asserted.Text("tenant"), arguments.Text("tenant_id"))
		if arrived.Add(1)%2 == 0 {
			gt.Result(seen)(w, r)
		} else {
			streaming(seen)(w, r)
		}
	})

	var running sync.WaitGroup
	for i := range callers {
		// Each subject exists in every tenant.
		subject, tenant, role := fmt.Sprint("dev-", i/tenants), fmt.Sprint("tenant-", i%tenants), fmt.Sprint("role-", i)
		c := g.Caller(t, subject, tenant, role)
		running.Go(func() {
			for id := next.Add(1); id <= calls && !t.Failed(); id = next.Add(1) {
				answer, err := post(t.Context(), c,
					fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"query","arguments":{"sender":"%d"}}}`, id, i))
				want := fmt.Sprintf(`"id":%d,"result":{"seen":"%d %[3]s %[3]s %[4]s %[5]s %[5]s %[5]s"}`, id, i, subject, role, tenant)
				if err != nil || !strings.Contains(answer, want) {
					t.Errorf("got %s and the error %v, want %s", answer, err, want)
				}
			}
		})
	}
	running.Wait()
	equal(t, "calls upstream", arrived.Load(), calls)
	equal(t, "key fetches", g.Provider.KeyFetches(), 1)
}

// BenchmarkForwardedCall makes one call at a time over loopback, with a JWT and
// the audit on. The figures include the client and the upstream, whose share is "direct".
func BenchmarkForwardedCall(b *testing.B) {
	const result = `{"content":[],"structuredContent":{"payload":"x","queue":"mail"}}`
	for _, row := range []struct {
		name, settings, tool string
		handler              gt.Handler
	}{
		{"direct", "", "echo", gt.Result(result)},
		{"plain", "", "echo", gt.Result(result)},
		{"streamed", "", "echo", streaming(result)},
		{"pinned", "", "query", gt.Result(result)},
		{"pinned and asserted", ", assertion: {}", "query", gt.Result(result)},
		{"redacted", "", "jobs", gt.Result(result)},
	} {
		b.Run(row.name, func(b *testing.B) {
			g, upstream := startUnder(b, row.settings, row.handler)
			if row.name == "direct" {
				g.URL = upstream.URL
			}
			c, call := g.Caller(b, "dev-1", "acme"), strings.Replace(echoCall, "echo", row.tool, 1)
			c.Post(call).OK(b) // fetches the keys and verifies the token
			b.ReportAllocs()
			for b.Loop() {
				if answer, err := post(b.Context(), c, call); err != nil || !strings.Contains(answer, `"queue"`) {
					b.Fatal(answer, err)
				}
			}
		})
	}
}
