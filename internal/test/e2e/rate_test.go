package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const (
	cancellation   = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	clientResponse = `{"jsonrpc":"2.0","id":7,"result":{}}`
)

const rated = `
version: 1
auth:
  issuers: [{url: "${ISSUER}", audience: mcp-gateway}]
tenants:
  "*": {rate_limit: 5/m}
  globex: {rate_limit: 100/m}
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - path: /mcp
    upstream: main
    rate_limit: 3/m
    allow: [{tools: "*"}]
    confine:
      - {name: costly, tools: rebuild, rate_limit: 2/h}
      - {tools: "re*", rate_limit: 50/h}
      - {tools: rebuild, rate_limit: 2/h}
`

func admitted(t *testing.T, g *gt.Gateway, c gt.Client, tool string, count int) {
	t.Helper()
	for range count {
		c.Tool(tool, `{}`).OK(t)
		g.Upstream.One(t)
	}
}

func throttled(t *testing.T, g *gt.Gateway, c gt.Client, tool, whose, retryAfter string) gt.Answer {
	t.Helper()
	answer := c.Tool(tool, `{}`).Want(t, 429, -31429)
	denied(t, g, answer, "rate_limited")
	holds(t, answer.Body, "the "+whose+"'s rate limit", `"id":1`)
	equal(t, "Retry-After", answer.Header.Get("Retry-After"), retryAfter)
	return answer
}

func TestAThrottledCallerCannotDrainTheTenant(t *testing.T) {
	g, now := startWithClock(t, rated)
	first, second := g.Caller(t, "dev-1", "acme"), g.Caller(t, "dev-2", "acme")
	admitted(t, g, first, "echo", 3)
	now.Advance(20 * time.Second)
	for range 10 {
		throttled(t, g, first, "echo", "caller", "40")
	}
	admitted(t, g, second, "echo", 2)
	throttled(t, g, second, "echo", "tenant", "40")
	// The same subject in another tenant under the same "*" entry.
	admitted(t, g, g.Caller(t, "dev-1", "initech"), "echo", 3)
	now.Advance(40 * time.Second)
	admitted(t, g, first, "echo", 3)
}

func TestAToolsRateIsEachCallersAndOutlastsAReload(t *testing.T) {
	g, now := startWithClock(t, rated)
	caller := g.Caller(t, "dev-1", "globex")
	admitted(t, g, caller, "rebuild", 2)
	rewrite(t, g.File, "# every line moves\n"+rated)
	succeeds(t, g.Proxy.Reload())
	now.Advance(time.Minute)
	holds(t, g.Audit(throttled(t, g, caller, "rebuild", "tool", "3540").RequestID()).Rule, "costly")
	admitted(t, g, caller, "echo", 1)
	admitted(t, g, g.Caller(t, "dev-2", "globex"), "rebuild", 2)
}

func rewrite(t *testing.T, path, content string) {
	t.Helper()
	succeeds(t, os.WriteFile(path, []byte(content), 0o600))
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// postChunked sends body with no Content-Length, and returns the status.
func postChunked(t *testing.T, g *gt.Gateway, tenant, body string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.URL+"/mcp", io.MultiReader(strings.NewReader(body)))
	succeeds(t, err)
	request.Header, request.Close = headersOf(g, tenant), true
	response, err := http.DefaultTransport.RoundTrip(request)
	succeeds(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func headersOf(g *gt.Gateway, tenant string) http.Header {
	return http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": tenant})}}
}

// canEndCalls checks that what ends a call of acme's reaches the upstream.
func canEndCalls(t *testing.T, g *gt.Gateway) {
	t.Helper()
	caller := g.Caller(t, "dev-1", "acme")
	caller.Post(cancellation).Want(t, 202, 0)
	caller.Post(clientResponse).Want(t, 202, 0)
	equal(t, "a chunked cancellation", postChunked(t, g, "acme", cancellation), 202)
	equal(t, "requests upstream", len(g.Upstream.Take()), 3)
}

func TestAThrottledCallerCanStillCancel(t *testing.T) {
	g, _ := startWithClock(t, rated)
	caller := g.Caller(t, "dev-1", "acme")
	admitted(t, g, caller, "echo", 3)
	throttled(t, g, caller, "echo", "caller", "60")
	canEndCalls(t, g)
}

func TestATenantAtItsCapsStarvesNoOther(t *testing.T) {
	g := start(t, standard+"limits: {tenant_calls: 2, tenant_streams: 1}\n")
	acme, globex := g.Caller(t, "dev-1", "acme"), g.Caller(t, "dev-1", "globex")
	open := func(c gt.Client, verb, body string) *gt.Stream {
		feedOnce(g.Upstream)
		s := c.Open(verb, body)
		equal(t, "the status", s.StatusCode, 200)
		g.Upstream.One(t)
		return s
	}
	call := open(acme, "POST", echoCall)
	open(acme, "POST", echoCall)
	open(acme, "GET", "")
	colleague := g.Caller(t, "dev-2", "acme")
	for _, answer := range []gt.Answer{colleague.Post(echoCall), colleague.Do("GET", ""), colleague.Speaking(gt.Modern).Call("subscriptions/listen", `{"notifications":{}}`)} {
		denied(t, g, answer.Want(t, 429, -31429), "too_many_in_flight")
		equal(t, "Retry-After", answer.Header.Get("Retry-After"), "1")
	}
	equal(t, "a chunked call", postChunked(t, g, "acme", echoCall), 429)
	g.Upstream.None(t)
	holds(t, metrics(g), "mcp_gateway_calls_in_flight 2\n", "mcp_gateway_streams_open 1\n")
	canEndCalls(t, g)
	admitted(t, g, globex, "echo", 3)
	open(globex, "GET", "")

	call.Close()
	g.Audit(call.Header.Get("X-Request-Id"))
	admitted(t, g, colleague, "echo", 1)
}

func TestFailedAttemptsAreLimitedByAddressButValidCallersAreNot(t *testing.T) {
	g, now := startWithClock(t, standard+"trusted_proxies: 127.0.0.1\nlimits: {failed_attempts: 2/m}\n")
	from := func(c gt.Client, address string) gt.Client { return c.With("X-Forwarded-For", address) }
	guesser := g.Bearer(t, "a-guess")
	expired := g.Bearer(t, g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": "acme", "exp": now.Now().Add(-time.Hour).Unix()}))
	for _, same := range [][2]string{{"192.0.2.1", "::ffff:192.0.2.1"}, {"2001:db8::1", "2001:db8::2"}} {
		from(guesser, same[0]).Post(ping).Want(t, 401, -32001)
		from(guesser, same[0]).Post(ping).Want(t, 401, -32001)
		denied(t, g, from(guesser, same[1]).Post(ping).Want(t, 429, -31429), "too_many_failures")
		from(g.Anonymous(t), same[0]).Post(ping).Want(t, 401, -32001)
		from(expired, same[0]).Post(ping).Want(t, 401, -32001)
		admitted(t, g, from(g.Caller(t, "dev-1", "acme"), same[0]), "echo", 1)
	}
	now.Advance(time.Minute)
	from(guesser, "192.0.2.1").Post(ping).Want(t, 401, -32001)
}

func TestWithoutItsStoreAGatewayLimitsByItself(t *testing.T) {
	t.Parallel()
	silent := listen(t) // takes connections and never answers
	g := gt.Start(t, rated+"secret: "+firstSecret+"\nstore: redis://"+silent.Addr().String()+"\n", gt.Options{Clock: newClock()})
	defer silent.Close()
	caller := g.Caller(t, "dev-1", "acme")
	admitted(t, g, caller, "echo", 3)
	throttled(t, g, caller, "echo", "caller", "60")
	holds(t, g.AwaitLog("counts rates by itself"), context.DeadlineExceeded.Error())
	holds(t, metrics(g), "mcp_gateway_rates_local 1\n")
}
