//go:build interop && soak

package interop

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var soakTime = flag.Duration("soak.time", 10*time.Minute, "how long the streams stay open")

const (
	soakStreams = 5000
	soakSamples = 60
	// A stream gets an event at each tick, and lasts from soakEvents to twice as many.
	soakTick, soakEvents = 5 * time.Second, 12
	soakCallInterval     = 40 * time.Millisecond // for each tenant
)

// Each of soakGauges is flat if its median in the last third of the run is at most
// growth above that in the middle third. The first third is the warm-up.
var soakGauges = []struct {
	title, metric string
	unit, growth  float64
}{
	{"goroutines", "go_goroutines", 1, 0.02},
	{"files", "process_open_fds", 1, 0.02},
	{"RSS MiB", "process_resident_memory_bytes", 1 << 20, 0.05},
	// Unlike the heap's size, the collector's goal follows only what is live.
	{"GC goal MiB", "go_memstats_next_gc_bytes", 1 << 20, 0.05},
}

type soakTraffic struct {
	opened, events, calls, failures atomic.Int64
	firstFailure                    atomic.Pointer[error]
}

func (s *soakTraffic) fail(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.failures.Add(1)
		s.firstFailure.CompareAndSwap(nil, &err)
	}
}

// listen reads one stream until it ends, or hangs up after most events.
func (s *soakTraffic) listen(ctx context.Context, c caller, most int) error {
	resp, err := c.client.Do(c.request(ctx, ""))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("a stream was refused: %s", resp.Status)
	}
	s.opened.Add(1)
	lines, seen := bufio.NewScanner(resp.Body), 0
	for seen < most && lines.Scan() {
		if strings.HasPrefix(lines.Text(), "data:") {
			seen++
			s.events.Add(1)
		}
	}
	if seen < soakEvents {
		return fmt.Errorf("a stream was cut after %d events: %w", seen, lines.Err())
	}
	return lines.Err()
}

func (s *soakTraffic) run(ctx context.Context, callers []caller) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, c := range callers {
		all.Go(func() {
			for pace := time.Tick(soakCallInterval); ctx.Err() == nil; <-pace {
				s.fail(ctx, c.call(ctx, "echo").err)
				s.calls.Add(1)
			}
		})
	}
	pace := time.Tick(soakTick / soakStreams) // spreads the events evenly
	for i := range soakStreams {
		<-pace
		all.Go(func() {
			// About half are ended by the client, and the others by the upstream.
			for ctx.Err() == nil && s.failures.Load() == 0 {
				s.fail(ctx, s.listen(ctx, callers[i%len(callers)], soakEvents+i%(soakEvents+1)))
			}
		})
	}
}

func TestSoakKeepsMemoryAndGoroutinesFlat(t *testing.T) {
	_, upstream := startEcho(t, "-tick", soakTick.String(), "-events", fmt.Sprint(soakEvents))
	g := startGateway(t, echoPolicy("", upstream)+`listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0", drain_delay: 0}
audit: {path: audit.jsonl}
tenants: {"*": {rate_limit: 1000/s}}
`)
	gauge := func(name string) float64 { return metricValue(t, g.metricsText(t), name) }
	idle := gauge("go_goroutines")
	var callers []caller
	for _, tenant := range echoTenants {
		callers = append(callers, newCaller(t, g.url, tenant))
	}
	ctx, stop := context.WithTimeout(t.Context(), *soakTime+2*startLimit)
	defer stop()
	var traffic soakTraffic
	var running sync.WaitGroup
	running.Go(func() { traffic.run(ctx, callers) })
	pollUntil(t, "the streams to open", func() bool { return traffic.opened.Load() >= soakStreams || traffic.failures.Load() > 0 })

	history := make([][]float64, len(soakGauges))
	fmt.Printf("%8s%12s", "time", "streams")
	for _, gauge := range soakGauges {
		fmt.Printf("%12s", gauge.title)
	}
	fmt.Println()
	interval := *soakTime / soakSamples
	for sample, pace := 1, time.Tick(interval); sample <= soakSamples; sample++ {
		if err := traffic.firstFailure.Load(); err != nil {
			t.Fatal(*err)
		}
		<-pace
		metrics := g.metricsText(t)
		open := metricValue(t, metrics, "mcp_gateway_streams_open")
		if open < 0.95*soakStreams {
			t.Errorf("only %.0f streams are open", open)
		}
		fmt.Printf("%8v%12.0f", (time.Duration(sample) * interval).Round(time.Second), open)
		for i, gauge := range soakGauges {
			value := metricValue(t, metrics, gauge.metric) / gauge.unit
			history[i] = append(history[i], value)
			fmt.Printf("%12.0f", value)
		}
		fmt.Println()
		if sample%6 == 0 {
			reloadChanged(t, g, sample)
		}
	}
	stop()
	running.Wait()
	if err := traffic.firstFailure.Load(); err != nil {
		t.Error(*err)
	}
	t.Logf("%d streams, %d events, %d calls; the gateway took %.0f s of CPU",
		traffic.opened.Load(), traffic.events.Load(), traffic.calls.Load(), gauge("process_cpu_seconds_total"))

	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for i, gauge := range soakGauges {
		middle, last := median(history[i][soakSamples/3:2*soakSamples/3]), median(history[i][2*soakSamples/3:])
		t.Logf("%s: %.0f in the middle third, %.0f in the last", gauge.title, middle, last)
		if last > middle*(1+gauge.growth) {
			t.Errorf("%s grew by more than %.0f%%", gauge.title, 100*gauge.growth)
		}
	}
	for _, c := range callers {
		c.client.CloseIdleConnections()
	}
	const pooled = 200 // idle connections to the upstream may keep goroutines
	pollUntil(t, "the streams and their goroutines to end", func() bool {
		return gauge("mcp_gateway_streams_open") == 0 && gauge("go_goroutines") <= idle+pooled
	})
	t.Logf("goroutines: %.0f before the streams, %.0f after them", idle, gauge("go_goroutines"))
}

// reloadChanged has the gateway load a new policy, so that streams outlive their snapshots.
func reloadChanged(t *testing.T, g gateway, version int) {
	t.Helper()
	loaded := func() float64 { return metricValue(t, g.metricsText(t), "mcp_gateway_policy_loaded_timestamp_seconds") }
	before, file := loaded(), g.cmd.Args[len(g.cmd.Args)-1]
	policy, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, fmt.Appendf(policy, "# version %d\n", version), 0o600)
	}
	if err == nil {
		err = g.cmd.Process.Signal(syscall.SIGHUP)
	}
	if err != nil {
		t.Fatal(err)
	}
	pollUntil(t, "the reload", func() bool { return loaded() > before })
}
