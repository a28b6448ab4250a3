//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var echoBinary = goProgram("mcp-gateway/internal/test/interop/echoserver")

// startEcho starts echoserver on loopback, and returns it with its URL.
func startEcho(t *testing.T, args ...string) (*process, string) {
	t.Helper()
	p := start(t, "echoserver", command(t, echoBinary(t), args...))
	return p, "http://" + p.awaitAddress(t) + "/mcp"
}

var echoTenants = []string{"acme", "globex", "initech", "umbrella"}

func staticToken(tenant string) string { return "the-static-token-of-" + tenant }

// echoPolicy is a policy file for echoserver, but for where to listen.
func echoPolicy(moreAuth string, upstreams ...string) string {
	policy := `version: 1
secret: a-secret-that-every-replica-shares
upstreams:
  echo: {url: [` + strings.Join(upstreams, ", ") + `]}
routes:
  - path: /echo/mcp
    upstream: echo
    allow: [{tools: [echo, hold, progress]}]
    confine: [{tools: "*", arguments: {tenant: {pin: "{tenant}"}}}]
auth:
  ` + moreAuth + `
  tokens:
`
	for _, tenant := range echoTenants {
		policy += fmt.Sprintf("    - {subject: dev-1, tenant: %s, token: %s}\n", tenant, staticToken(tenant))
	}
	return policy
}

// A caller calls echoserver through a gateway. It never sends a call twice.
type caller struct {
	client             *http.Client
	url, tenant, token string
}

func newCaller(t *testing.T, origin, tenant string) caller {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	return caller{&http.Client{Transport: transport}, origin + "/echo/mcp", tenant, staticToken(tenant)}
}

var lastCallID atomic.Int64

// request makes a call of tool, or without one the GET of a stream.
func (c caller) request(ctx context.Context, tool string) *http.Request {
	method, body := http.MethodGet, ""
	if tool != "" {
		method = http.MethodPost
		body = fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{}}}`, lastCallID.Add(1), tool)
	}
	r, err := http.NewRequestWithContext(ctx, method, c.url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.Header.Set("Authorization", "Bearer "+c.token)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set("Mcp-Protocol-Version", "2025-11-25")
	return r
}

// A callResult is how one call ended.
type callResult struct {
	status    int
	requestID string
	err       error // nil if the upstream answered, having been told the caller's tenant
}

func (c caller) call(ctx context.Context, tool string) callResult {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	resp, err := c.client.Do(c.request(ctx, tool))
	if err != nil {
		return callResult{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(body, []byte(`"structuredContent":{"tenant":"`+c.tenant+`"}`)) {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return callResult{resp.StatusCode, resp.Header.Get("X-Request-Id"), err}
}

// metricsText scrapes a gateway on loopback that has admin.listen.
func (g gateway) metricsText(t *testing.T) string {
	t.Helper()
	client := http.Client{Timeout: startLimit}
	resp, err := client.Get("http://" + g.awaitOutput(t, `metrics" admin=(\S+)\s`)[1] + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("/metrics: %s, %v", resp.Status, err)
	}
	return string(text)
}

// metricValue reads a series that has no labels.
func metricValue(t *testing.T, metrics, name string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatalf("the metric %s: %v", name, err)
	}
	return value
}

// pollUntil waits for what no event announces.
func pollUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(startLimit)
	for retry := time.Tick(10 * time.Millisecond); !holds(); {
		select {
		case <-retry:
		case <-deadline:
			t.Fatalf("waited %v for %s", startLimit, what)
		}
	}
}

type auditEntry struct {
	RequestID string `json:"request_id"`
	ClientIP  string `json:"client_ip"`
	Method    string `json:"method"`
	Status    int    `json:"status"`
}

// readAuditFiles reads each *.jsonl in dir. Their gateways must have stopped.
func readAuditFiles(t *testing.T, dir string) (entries []auditEntry) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(text) {
			var entry auditEntry
			if err := json.Unmarshal(line, &entry); err != nil {
				t.Fatalf("%s: %v: %s", file, err, line)
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

func fileText(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func putFile(t *testing.T, file, text string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
