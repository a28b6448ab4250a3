//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// The targets.
const (
	maxPeak     = 1024 * mib
	maxSlowdown = 5  // the quiet tenant's median, over its unloaded median
	maxScaling  = 12 // the cost of a large policy, over that of one a tenth its size

	heapMargin      = 64 * mib // caches may keep this much
	goroutineMargin = 20
	// goroutinesPerProcess is allowed for each stdio process, since an idle one is kept for minutes.
	goroutinesPerProcess = 8
)

// A result is what was measured in a case with loads.
type result struct {
	loads   []load
	tallies map[string]tally
	// fate is "killed" or "crashed" if the gateway did not survive. tallies and after are then not known.
	fate             string
	peak             float64
	unloaded, loaded *service
	before, after    footprint
}

func (r *result) slowdown() float64 { return r.loaded.percentile(50) / r.unloaded.percentile(50) }

// judgesSlowdown reports whether the case has one or two loud tenants, and nothing else.
func (r *result) judgesSlowdown() bool {
	return len(r.loads) == 1 && (r.loads[0].tenants == 1 || r.loads[0].tenants == 2)
}

func (r *result) misses() (misses []string) {
	if r.fate != "" {
		return []string{r.fate}
	}
	if r.peak >= maxPeak {
		misses = append(misses, "peak memory")
	}
	if r.loaded.errors > 0 {
		misses = append(misses, fmt.Sprintf("quiet errors (first in %v)", r.loaded.firstError))
	}
	if r.judgesSlowdown() && r.slowdown() > maxSlowdown {
		misses = append(misses, "quiet median")
	}
	misses = append(misses, leaks(r.before, r.after)...)
	for _, l := range r.loads {
		for _, fault := range l.faults(r.tallies[l.name], len(r.loads) == 1) {
			misses = append(misses, l.name+" "+fault)
		}
	}
	return misses
}

// leaks lists what has not come back near its level before the load.
func leaks(before, after footprint) (misses []string) {
	if after.heap > before.heap+heapMargin {
		misses = append(misses, "heap kept")
	}
	if after.goroutines > before.goroutines+goroutineMargin+goroutinesPerProcess*after.processes {
		misses = append(misses, "goroutines kept")
	}
	return misses
}

// faults lists the signs that a load did not happen as meant, or that answers were lost.
// Beside other loads it is enough that a load was tried, since the gateway may turn all of it away.
func (l load) faults(t tally, alone bool) (faults []string) {
	tried, proved := false, false
	for _, o := range slices.Sorted(maps.Keys(t.Outcomes)) {
		switch {
		case slices.Contains(l.proof, o):
			proved = true
		case o.shed() || o == waiting:
			tried = true
		case o == "400" && l.cutHeads && 2*t.Outcomes[o] < t.total():
		case o != served && o != unreachable:
			faults = append(faults, fmt.Sprintf("got an unexpected %q", o))
		}
	}
	if !proved && (alone || !tried) {
		faults = append(faults, fmt.Sprintf("did not happen: no outcome among %v", l.proof))
	} else if alone && t.Reached < l.reach {
		faults = append(faults, fmt.Sprintf("did not happen: it reached its server %d times of %d", t.Reached, l.reach))
	}
	if lost := t.Reached - t.Outcomes[served]; l.whole && lost > 0 {
		faults = append(faults, fmt.Sprintf("lost %d of %d answers", lost, t.Reached))
	}
	return faults
}

func ratio(large, small time.Duration) float64 { return float64(large) / float64(small) }

func (s scaling) misses() (misses []string) {
	if ratio(s.large.loading, s.small.loading) > maxScaling {
		misses = append(misses, "loading")
	}
	if ratio(s.large.listing, s.small.listing) > maxScaling {
		misses = append(misses, "listing")
	}
	return misses
}
