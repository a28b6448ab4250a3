//go:build interop

package interop

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	loadWorkers = 8
	// Each worker makes at most loadCalls calls, one for each loadPace at most.
	loadCalls, loadPace = 20_000, 5 * time.Millisecond
)

// A load calls the tool echo until it is stopped.
type load struct {
	cancel  context.CancelFunc
	workers sync.WaitGroup
	begun   atomic.Int64

	mu      sync.Mutex
	results map[int64]callResult // by the order in which the calls began
}

func startLoad(t *testing.T, callers ...caller) *load {
	l := &load{results: map[int64]callResult{}}
	running, cancel := context.WithTimeout(t.Context(), runLimit)
	l.cancel = cancel
	for i := range loadWorkers {
		l.workers.Go(func() {
			for n, pace := 0, time.Tick(loadPace); n < loadCalls && running.Err() == nil; n++ {
				order := l.begun.Add(1)
				result := callers[i%len(callers)].call(t.Context(), "echo")
				l.mu.Lock()
				l.results[order] = result
				l.mu.Unlock()
				<-pace
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

func (l *load) awaitMore(t *testing.T) {
	t.Helper()
	enough := l.begun.Load() + 400
	pollUntil(t, "more calls", func() bool { return l.begun.Load() >= enough })
}

// stop lets the calls in flight end, and returns all in the order in which they began.
func (l *load) stop() []callResult {
	l.cancel()
	l.workers.Wait()
	results := make([]callResult, len(l.results))
	for order, result := range l.results {
		results[order-1] = result
	}
	return results
}

func lostOf(results []callResult) (lost []error) {
	for _, result := range results {
		if result.err != nil {
			lost = append(lost, result.err)
		}
	}
	return lost
}

func requireNoneLost(t *testing.T, results []callResult) {
	t.Helper()
	if lost := lostOf(results); lost != nil {
		t.Errorf("lost %d of %d calls, first: %v", len(lost), len(results), lost[0])
	}
}

func requireOneAuditLineEach(t *testing.T, dir string, results []callResult) {
	t.Helper()
	entries, status := readAuditFiles(t, dir), map[string]int{}
	t.Logf("%d calls, %d audit lines", len(results), len(entries))
	if len(entries) != len(results) {
		t.Error("audit lines do not equal calls")
	}
	for _, entry := range entries {
		status[entry.RequestID] = entry.Status
	}
	for _, result := range results {
		if audited, ok := status[result.requestID]; !ok || audited != result.status {
			t.Fatalf("the call %q got %d, and was audited with %d", result.requestID, result.status, audited)
		}
	}
}

func stopCleanly(t *testing.T, gateways ...*process) {
	t.Helper()
	for _, p := range gateways {
		if err := p.stop(); err != nil {
			t.Errorf("%s did not shut down cleanly: %v", p.name, err)
		}
	}
}
