//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/test/rig"
)

const (
	memoryLimit = "GOMEMLIMIT=900MiB"
	// killAbove is the resident memory at which a gateway is killed, to spare the machine.
	killAbove = 1536 * mib
	// settleTime is how long a gateway has, after a load, to let go of what it held.
	settleTime = 10 * time.Second
)

// A gateway is the process under test.
type gateway struct {
	*rig.Process
	admin   string
	client  *http.Client
	highest atomic.Int64 // the last VmHWM that was read
}

// startGateway serves the site's policy. If descriptors is not zero, it is both the soft and the hard limit on open files.
func startGateway(ctx context.Context, binary string, s *site, descriptors int) (*gateway, error) {
	cmd := exec.Command(binary, "serve", "--config", s.configFile())
	if descriptors > 0 {
		script := fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, descriptors)
		cmd = exec.Command("sh", append([]string{"-c", script}, cmd.Args...)...)
	}
	cmd.Env = gatewayEnvironment()
	process, err := rig.Start(cmd, filepath.Join(s.dir, "gateway.log"))
	if err != nil {
		return nil, err
	}
	g := &gateway{Process: process, admin: "http://" + s.admin, client: newClient(settleTime)}
	go g.guard()
	if err := g.Await(ctx, "it is ready", func() bool { return get(ctx, g.client, g.admin+"/readyz") == nil }); err != nil {
		g.Kill()
		return nil, g.Explain(err)
	}
	return g, nil
}

// gatewayEnvironment passes on only PATH, so that no GOGC, proxy or trace exporter of the user's applies.
func gatewayEnvironment() []string { return []string{"PATH=" + os.Getenv("PATH"), memoryLimit} }

// guard kills the gateway if it grows past killAbove.
func (g *gateway) guard() {
	for g.peak() <= killAbove {
		select {
		case <-g.Ended():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
	g.Kill()
}

// peak returns the highest resident memory so far, or the last that was read before the process ended.
func (g *gateway) peak() float64 {
	if size, err := rig.Memory(g.ID(), rig.ResidentPeak); err == nil {
		g.highest.Store(int64(size))
	}
	return float64(g.highest.Load())
}

// fate says how the gateway ended. It is empty while the gateway runs.
func (g *gateway) fate() string {
	if g.peak() > killAbove {
		return "killed"
	}
	select {
	case <-g.Ended():
		fmt.Fprintln(os.Stderr, g.Explain(errors.New("the gateway crashed")))
		return "crashed"
	default:
		return ""
	}
}

// whileRunning returns a context that ends with the gateway.
func (g *gateway) whileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		<-g.Ended()
		cancel()
	}()
	return ctx, cancel
}

// A footprint is what the gateway holds at one moment.
type footprint struct{ heap, goroutines, processes, collections float64 }

func (g *gateway) scrape(ctx context.Context) (f footprint, err error) {
	text, err := fetch(ctx, g.client, http.MethodGet, g.admin+"/metrics", http.Header{"Accept-Encoding": {"identity"}}, "")
	if err != nil {
		return f, err
	}
	for name, field := range map[string]*float64{
		"go_memstats_heap_alloc_bytes": &f.heap, "go_goroutines": &f.goroutines,
		"mcp_gateway_processes": &f.processes, "go_gc_duration_seconds_count": &f.collections,
	} {
		_, rest, _ := strings.Cut(text, "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		if *field, err = strconv.ParseFloat(value, 64); err != nil {
			return f, fmt.Errorf("the metric %s: %w", name, err)
		}
	}
	return f, nil
}

// collect returns a footprint whose heap is close to the live heap. The gateway
// cannot be told to collect garbage, so collect gives it some. Two collections
// empty its sync.Pools; the lowest heap between the second and the third counts.
func (g *gateway) collect(ctx context.Context) (footprint, error) {
	ctx, cancel := context.WithTimeout(ctx, overtime)
	defer cancel()
	f, err := g.scrape(ctx)
	start, lowest := f.collections, math.Inf(1)
	for err == nil && f.collections < start+3 {
		if err = g.litter(ctx); err != nil {
			break
		}
		if f, err = g.scrape(ctx); f.collections >= start+2 {
			lowest = min(lowest, f.heap)
		}
	}
	f.heap = lowest
	return f, err
}

// litter makes the gateway allocate about a megabyte that it does not keep, for long headers on the admin port.
func (g *gateway) litter(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.admin+"/healthz", nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Padding", strings.Repeat("x", 15*kib))
	for range 32 {
		response, err := g.client.Do(request)
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, response.Body) // the answer does not matter
		response.Body.Close()
	}
	return nil
}

// settle returns the footprint once it is back near before, or else after settleTime.
func (g *gateway) settle(ctx context.Context, before footprint) (footprint, error) {
	for deadline := time.Now().Add(settleTime); ; {
		after, err := g.collect(ctx)
		if err != nil || len(leaks(before, after)) == 0 || time.Now().After(deadline) {
			return after, err
		}
		sleep(ctx, 500*time.Millisecond)
	}
}
