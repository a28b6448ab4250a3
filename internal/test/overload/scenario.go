//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"mcp-gateway/internal/test/rig"
)

const allCase = "all"

// A scenario is one case. It has either loads or a policy to scale.
type scenario struct {
	name   string
	loads  []load
	scaled scaledPolicy
}

// A finding is what a case has measured.
type finding interface {
	header() string
	cells() []string
	// misses lists the targets that were missed. It is empty if the case passes.
	misses() []string
}

func scenarios() []scenario {
	var all []scenario
	for _, l := range loads {
		all = append(all, scenario{name: l.name, loads: []load{l}})
	}
	return append(all, scenario{name: allCase, loads: loads},
		scenario{name: "scale-entries", scaled: manyEntries}, scenario{name: "scale-values", scaled: manyValues})
}

func (s scenario) String() string { return s.name }

func (s scenario) measure(ctx context.Context, o options) (finding, error) {
	dir, err := os.MkdirTemp("", "mcp-gateway-overload-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if s.scaled != nil {
		return measureScaling(ctx, o.gateway, dir, s.scaled)
	}
	return s.measureLoads(ctx, o, dir)
}

// measureLoads starts a gateway, and measures it before, under and after the loads.
func (s scenario) measureLoads(ctx context.Context, o options, dir string) (finding, error) {
	site, err := newSite(dir)
	if err != nil {
		return nil, err
	}
	defer site.close()
	p := plan{Dir: dir, Gateway: site.listen, Signer: site.signer, Loads: rig.Names(s.loads), Duration: o.duration, Apart: o.apart}
	descriptors := s.loads[0].descriptors
	if len(s.loads) > 1 {
		p.Duration, descriptors = 2*o.duration, 0
	}
	if err := site.writeConfig(site.loudPolicy(s.loads)); err != nil {
		return nil, err
	}
	g, err := startGateway(ctx, o.gateway, site, descriptors)
	if err != nil {
		return nil, err
	}
	defer g.Kill()
	ctx, cancel := g.whileRunning(ctx)
	defer cancel()

	r := &result{loads: s.loads}
	q := newQuiet(site)
	defer q.close()
	if err := r.measureUnloaded(ctx, g, q); err != nil {
		return nil, g.Explain(err)
	}
	child, err := startLoud(ctx, p, site)
	if err != nil {
		return nil, err
	}
	defer child.Kill()
	err = r.measureLoaded(ctx, g, q, child, p)
	if err == nil {
		// The gateway may keep idle connections to its provider. Closing them keeps their goroutines out of the count.
		site.server.SetKeepAlivesEnabled(false)
		r.after, err = g.settle(ctx, r.before)
	}
	if r.fate = g.fate(); r.fate != "" {
		r.peak = g.peak()
		return r, nil
	}
	return r, g.Explain(err)
}

func (r *result) measureUnloaded(ctx context.Context, g *gateway, q *quiet) (err error) {
	// The first calls open connections and fill caches.
	if err := q.call(ctx); err != nil {
		return err
	}
	if r.before, err = g.collect(ctx); err != nil {
		return err
	}
	second, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	r.unloaded = q.observe(ctx, second.Done(), r.loads)
	return r.unloaded.firstError
}

func (r *result) measureLoaded(ctx context.Context, g *gateway, q *quiet, child *rig.Process, p plan) error {
	finished := make(chan struct{})
	var err error
	go func() {
		defer close(finished)
		r.tallies, err = awaitTallies(ctx, child, p)
	}()
	r.loaded = q.observe(ctx, finished, r.loads)
	<-finished
	if slices.ContainsFunc(r.loads, func(l load) bool { return l.stdio != "" }) {
		r.loaded.count("the stdio call", q.callStdio(ctx))
	}
	r.peak = g.peak()
	return err
}

// startLoud starts the child that makes the loads, and returns as they begin.
func startLoud(ctx context.Context, p plan, s *site) (*rig.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	socket, err := s.loudListener.File()
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }() // the child has its own copy
	if err := writeJSON(filepath.Join(p.Dir, planFile), p); err != nil {
		return nil, err
	}
	cmd := exec.Command(self, loudRole, p.Dir)
	cmd.ExtraFiles = []*os.File{socket}
	child, err := rig.Start(cmd, filepath.Join(p.Dir, "loud.log"))
	if err != nil {
		return nil, err
	}
	err = child.Await(ctx, "the loads begin", func() bool {
		_, err := os.Stat(filepath.Join(p.Dir, begunFile))
		return err == nil
	})
	if err != nil {
		child.Kill()
	}
	return child, child.Explain(err)
}

// awaitTallies returns each load's tally, by its name, when all loads have ended.
func awaitTallies(ctx context.Context, child *rig.Process, p plan) (tallies map[string]tally, err error) {
	timeout := time.After(p.Duration + 2*overtime)
	for {
		if err := readJSON(filepath.Join(p.Dir, talliesFile), &tallies); !errors.Is(err, os.ErrNotExist) {
			return tallies, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-child.Ended():
			return nil, child.Explain(errors.New("the loud clients' process ended early"))
		case <-timeout:
			return nil, errors.New("the loads did not end in time")
		case <-time.After(20 * time.Millisecond):
		}
	}
}
