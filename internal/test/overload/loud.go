//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"mcp-gateway/internal/test/rig"
)

const (
	// loudRole is the first argument of the child that makes the loads.
	loudRole = "loud"

	// The parent and the child talk through these files in the case's folder.
	planFile    = "plan.json"
	begunFile   = "begun"
	talliesFile = "tallies.json"

	// overtime bounds how long a load may go on past its duration, to reach its count or to get its answers.
	overtime = time.Minute
	// maxRequests bounds the requests of one load.
	maxRequests = 1_000_000
)

// A plan tells the child what to do.
type plan struct {
	Dir, Gateway, Loads string
	Signer              signer
	Duration            time.Duration
	Apart               bool
}

// A tally is what became of one load's requests.
type tally struct {
	Outcomes map[outcome]int
	// Reached counts the requests that the server got, or the stdio processes that started.
	Reached int
}

func (t tally) total() (requests int) {
	for _, count := range t.Outcomes {
		requests += count
	}
	return requests
}

// runLoud is the child. It makes the loads, reports, and keeps its servers up
// until it is stopped, so that the gateway has to let go of them by itself.
func runLoud(ctx context.Context, dir string) error {
	var p plan
	if err := readJSON(filepath.Join(dir, planFile), &p); err != nil {
		return err
	}
	chosen, err := rig.Choose(loads, p.Loads)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	var runners []*runner
	for _, l := range chosen {
		r := &runner{load: l, plan: p, alone: len(chosen) == 1, outcomes: map[outcome]int{}}
		r.request = l.requests(r)
		if l.server != nil {
			mux.Handle("/"+l.name, l.server(r))
		}
		runners = append(runners, r)
	}
	go func() { _ = http.Serve(listener, mux) }() // a failure shows as 502s

	err = rig.EachThread(func(thread int) error {
		return unix.SchedSetAttr(thread, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: 19}, 0)
	})
	if err != nil {
		return fmt.Errorf("lowering the priority: %w", err)
	}
	if err := os.WriteFile(filepath.Join(dir, begunFile), nil, 0o600); err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, r := range runners {
		running.Go(func() { r.run(ctx) })
	}
	running.Wait()
	tallies := map[string]tally{}
	for _, r := range runners {
		tallies[r.name] = r.tally()
	}
	if err := writeJSON(filepath.Join(dir, talliesFile), tallies); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// A runner makes one load.
type runner struct {
	load
	plan    plan
	alone   bool // no other load runs beside this one
	request func(n int) request

	next, reached atomic.Int64

	mu       sync.Mutex // guards outcomes
	outcomes map[outcome]int
}

// run returns when the load is over. All its connections are then closed.
func (r *runner) run(ctx context.Context) {
	planned, cancel := context.WithTimeout(ctx, r.plan.Duration)
	defer cancel()
	extended, cancel := context.WithTimeout(ctx, r.plan.Duration+overtime)
	defer cancel()

	// No request begins after sending ends, and connections are cut when connected ends.
	sending, connected := planned, planned
	if r.count > 0 && r.alone {
		sending, connected = extended, extended
	} else if r.whole {
		connected = extended
	}
	var clients sync.WaitGroup
	for range r.clients {
		clients.Go(func() { r.loop(sending, &client{runner: r, life: connected}) })
	}
	clients.Wait()
	<-planned.Done() // streams stay open for at least the planned time
}

// loop sends one client's requests. A load with a count repeats each request until it is admitted.
func (r *runner) loop(ctx context.Context, c *client) {
	defer c.hangUp()
	var req request
	for again, sent := false, 0; ctx.Err() == nil && sent < maxRequests/r.clients; sent++ {
		if !again {
			n := int(r.next.Add(1) - 1)
			if r.count > 0 && n >= r.count {
				return
			}
			req = r.request(n)
		}
		if err := c.connect(); err != nil {
			if ctx.Err() == nil {
				r.record(unreachable)
			}
			sleep(ctx, 10*time.Millisecond)
			continue
		}
		o := r.client(c, req)
		r.record(o)
		again = r.count > 0 && o.shed()
	}
}

func (r *runner) record(o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcomes[o]++
}

func (r *runner) tally() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	starts, _ := os.ReadFile(r.startsFile(r.plan.Dir)) // there is no file if no process started
	return tally{Outcomes: maps.Clone(r.outcomes), Reached: int(r.reached.Load()) + len(starts)}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// writeJSON replaces the file in one step, so that a reader never sees a part of it.
func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}
