//go:build linux

package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func loadNamed(name string) load {
	return loads[slices.IndexFunc(loads, func(l load) bool { return l.name == name })]
}

// passing returns a result of the case redact that is just within every target.
func passing() *result {
	return &result{
		loads:    []load{loadNamed("redact")},
		tallies:  map[string]tally{"redact": {Outcomes: map[outcome]int{served: 16, "429": 5}, Reached: 16}},
		peak:     1023 * mib,
		unloaded: &service{times: []time.Duration{time.Second}},
		loaded:   &service{times: []time.Duration{time.Second, 5 * time.Second, time.Minute}},
		before:   footprint{heap: 6 * mib, goroutines: 12},
		after:    footprint{heap: 70 * mib, goroutines: 32},
	}
}

func TestEachTargetCanBeMissed(t *testing.T) {
	got := func(r *result) map[outcome]int { return r.tallies["redact"].Outcomes }
	for name, c := range map[string]struct {
		change func(*result)
		want   string
	}{
		"nothing":        {func(*result) {}, ""},
		"killed":         {func(r *result) { r.fate = "killed" }, "killed"},
		"peak":           {func(r *result) { r.peak += mib }, "peak memory"},
		"error":          {func(r *result) { r.loaded.count("a call", errors.New("status 503")) }, "quiet errors (first in a call: status 503)"},
		"median":         {func(r *result) { r.loaded.times[1] += time.Millisecond }, "quiet median"},
		"strangers":      {func(r *result) { r.loaded.times[1] *= 2; r.loads[0].tenants = 0 }, ""},
		"heap":           {func(r *result) { r.after.heap++ }, "heap kept"},
		"goroutines":     {func(r *result) { r.after.goroutines++ }, "goroutines kept"},
		"kept processes": {func(r *result) { r.after.goroutines += 16; r.after.processes = 2 }, ""},
		"lost answer":    {func(r *result) { got(r)[served]--; got(r)["503"]++ }, "redact lost 1 of 16 answers"},
		"mistake":        {func(r *result) { got(r)["400"]++ }, `redact got an unexpected "400"`},
	} {
		r := passing()
		c.change(r)
		if misses := strings.Join(r.misses(), "; "); misses != c.want {
			t.Errorf("%s: got %q, want %q", name, misses, c.want)
		}
	}
}

func TestALoadThatDidNotHappenFails(t *testing.T) {
	for _, l := range loads {
		for _, outcomes := range []map[outcome]int{nil, {"400": 9}, {"400": 9, waiting: 1}, {wrong: 9}, {unreachable: 9}} {
			for _, alone := range []bool{true, false} {
				if len(l.faults(tally{Outcomes: outcomes, Reached: l.reach}, alone)) == 0 {
					t.Errorf("%s passes with %v (alone: %t)", l, outcomes, alone)
				}
			}
		}
	}
	callers, refused := loadNamed("callers"), tally{Outcomes: map[outcome]int{"503": 9}}
	if len(callers.faults(refused, true)) == 0 || len(callers.faults(refused, false)) > 0 {
		t.Error("a load that is wholly refused should fail alone, and pass beside others")
	}
	if len(callers.faults(tally{Outcomes: map[outcome]int{served: 4999}, Reached: 4999}, true)) == 0 {
		t.Error("a load passes short of its count")
	}
}

func TestCostsMayGrowTwelvefold(t *testing.T) {
	small := cost{loading: 10, listing: 10}
	for large, want := range map[cost]string{{120, 120}: "", {121, 120}: "loading", {120, 121}: "listing"} {
		if misses := strings.Join(scaling{small, large}.misses(), "; "); misses != want {
			t.Errorf("%v: got %q, want %q", large, misses, want)
		}
	}
}
