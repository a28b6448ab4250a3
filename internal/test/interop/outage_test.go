//go:build interop

package interop

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/test/valkeytest"
)

// startReplica serves policy on loopback, with its audit in dir.
func startReplica(t *testing.T, dir, name, policy string) gateway {
	t.Helper()
	return startGateway(t, policy+`
listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0", drain_delay: 0}
audit: {path: `+dir+"/"+name+`.jsonl}`)
}

func TestKillingAnUpstreamReplicaLosesOnlyTheCallsOnIt(t *testing.T) {
	doomed, doomedURL := startEcho(t)
	survivor, survivorURL := startEcho(t)
	dir := t.TempDir()
	g := startReplica(t, dir, "a", echoPolicy("", doomedURL, survivorURL)+`tenants: {"*": {}}`)
	c := newCaller(t, g.url, "acme")
	const held = 10
	holding := func(p *process) int {
		text, _ := p.output.read()
		return strings.Count(text, "holding")
	}
	answers := make(chan callResult, held)
	for range held {
		go func() { answers <- c.call(t.Context(), "hold") }()
	}
	pollUntil(t, "the calls to arrive", func() bool { return holding(doomed)+holding(survivor) == held })
	onSurvivor := holding(survivor)
	if onSurvivor == 0 || onSurvivor == held {
		t.Fatalf("one replica has all %d calls", held)
	}

	load := startLoad(t, c)
	load.awaitMore(t)
	_ = doomed.cmd.Process.Kill()
	<-doomed.exited
	begunBefore := load.begun.Load()
	load.awaitMore(t)
	results := load.stop()
	requireNoneLost(t, results[begunBefore:])
	t.Logf("of the load, %d calls were lost in flight", len(lostOf(results)))

	_ = survivor.cmd.Process.Signal(syscall.SIGUSR1)
	for range held {
		results = append(results, <-answers)
	}
	if lost := lostOf(results[len(results)-held:]); len(lost) != held-onSurvivor || holding(survivor) != onSurvivor {
		t.Errorf("%d held calls were on the killed replica; lost %v, and %d were sent again", held-onSurvivor, lost, holding(survivor)-onSurvivor)
	}
	for _, result := range results {
		if result.err != nil && result.status != http.StatusBadGateway {
			t.Errorf("a lost call got no 502: %v", result.err)
		}
	}
	stopCleanly(t, g.process)
	requireOneAuditLineEach(t, dir, results)
}

func TestStoppingTheProviderAndValkeyLosesNoCall(t *testing.T) {
	issuer, err := demoprovider.Start(demoprovider.Options{Audience: "mcp-gateway"})
	if err != nil {
		t.Fatal(err)
	}
	defer issuer.Close()
	store, dir := valkeytest.Start(t), t.TempDir()
	_, upstream := startEcho(t)
	g := startReplica(t, dir, "a", echoPolicy(`issuers: [{url: "`+issuer.URL()+`", audience: mcp-gateway}]`, upstream)+
		"tenants: {'*': {rate_limit: 1000000/h}}\nstore: "+store.URL)
	static := newCaller(t, g.url, "acme")
	withJWT := func(subject string) caller {
		c := static
		c.token = issuer.Token(demoprovider.Claims{"sub": subject, "tenant": "acme"})
		return c
	}
	ratesAreLocal := func() bool { return metricValue(t, g.metricsText(t), "mcp_gateway_rates_local") == 1 }

	load := startLoad(t, static, withJWT("dev-2"))
	load.awaitMore(t)
	issuer.Close()
	load.awaitMore(t)
	store.Stop()
	pollUntil(t, "rates to be counted locally", ratesAreLocal)
	load.awaitMore(t)
	neverSeen := withJWT("dev-3").call(t.Context(), "echo")
	store.Restart()
	pollUntil(t, "rates to be shared again", func() bool { return !ratesAreLocal() })
	results := append(load.stop(), neverSeen)
	requireNoneLost(t, results)
	stopCleanly(t, g.process)
	requireOneAuditLineEach(t, dir, results)
}

// The window is an hour, so the whole test falls in one, however slow the machine.
func TestTwoGatewaysTogetherAdmitATenantsRate(t *testing.T) {
	const rate = 500
	_, upstream := startEcho(t)
	policy := echoPolicy("", upstream) + "tenants: {\"*\": {rate_limit: 500/h}}\nstore: " + valkeytest.Start(t).URL
	dir := t.TempDir()
	a, b := startReplica(t, dir, "a", policy), startReplica(t, dir, "b", policy)
	load := startLoad(t, newCaller(t, a.url, "acme"), newCaller(t, b.url, "acme"))
	pollUntil(t, "four times the rate", func() bool { return load.begun.Load() >= 4*rate })
	results, statuses := load.stop(), map[int]int{}
	for _, result := range results {
		statuses[result.status]++
	}
	admitted := statuses[http.StatusOK]
	t.Logf("admitted %d of %d", admitted, len(results))
	if admitted < rate*0.95 || admitted > rate*1.05 || admitted+statuses[http.StatusTooManyRequests] != len(results) {
		t.Errorf("calls by status: %v; want %d admitted and the others refused with 429", statuses, rate)
	}
	other := newCaller(t, b.url, "globex").call(t.Context(), "echo")
	if other.err != nil {
		t.Errorf("another tenant: %v", other.err)
	}
	stopCleanly(t, a.process, b.process)
	requireOneAuditLineEach(t, dir, append(results, other))
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	_, upstream := startEcho(t)
	g := startReplica(t, t.TempDir(), "a", echoPolicy("", upstream)+"tenants: {acme: {}, '*': {}}")
	newCaller(t, g.url, "acme").call(t.Context(), "echo")
	newCaller(t, g.url, "acme").call(t.Context(), "not-allowed")
	var metrics string
	pollUntil(t, "both calls to be counted", func() bool {
		metrics = g.metricsText(t)
		return strings.Contains(metrics, `decision="allow"`) && strings.Contains(metrics, `decision="deny"`)
	})
	promtool := command(t, "promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(metrics)
	mustRun(t, promtool)
}
