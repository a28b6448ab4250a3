//go:build linux

package main

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"mcp-gateway/internal/test/rig"
)

func preamble(o options) string {
	source := "the quiet tenant's address"
	if o.apart {
		source = otherAddress.String()
	}
	return fmt.Sprintf(`The loud clients and their servers run in a child process at the lowest priority (SCHED_IDLE), as if on other machines.
The gateway, the quiet client, its server and the introspection endpoint run at normal priority.
Each case has a new gateway, with default limits and %s. Loads last %v, and come from %s.
Gateway: %s. Machine: %d cores of %s.

Targets: a peak under %d MiB (at %d MiB the gateway is killed); no quiet error; no lost answer; beside one or two loud
tenants, a quiet median of at most %d times the unloaded one (other ratios are in brackets); within %v of the load, at most
%d MiB more live heap, and %d more goroutines plus %d for each stdio process; at most %d times the CPU for a tenfold policy.
`, memoryLimit, o.duration, source, o.gateway, runtime.NumCPU(), rig.ProcValue("/proc/cpuinfo", "model name"),
		maxPeak/mib, killAbove/mib, maxSlowdown, settleTime, heapMargin/mib, goroutineMargin, goroutinesPerProcess, maxScaling)
}

func line(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func header(columns ...string) string {
	columns = slices.Concat([]string{"Case"}, columns, []string{"Verdict"})
	return line(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

func row(name string, cells, misses []string) string {
	verdict := "ok"
	if len(misses) > 0 {
		verdict = "**missed**: " + strings.Join(misses, "; ")
	}
	return line(slices.Concat([]string{name}, cells, []string{verdict})...)
}

func (r *result) header() string {
	return header("Peak, MiB", "Quiet errors", "Median, ms: unloaded → loaded", "Ratio", "p99, ms", "The load got", "Live heap, MiB: before → after", "Goroutines")
}

func (r *result) cells() []string {
	slowdown := fmt.Sprintf("%.1f", r.slowdown())
	if !r.judgesSlowdown() {
		slowdown = "(" + slowdown + ")"
	}
	cells := []string{
		fmt.Sprintf("%.0f", r.peak/mib),
		fmt.Sprintf("%d of %d", r.loaded.errors, r.loaded.requests),
		fmt.Sprintf("%.2f → %.2f", r.unloaded.percentile(50), r.loaded.percentile(50)),
		slowdown,
		fmt.Sprintf("%.1f → %.1f", r.unloaded.percentile(99), r.loaded.percentile(99)),
	}
	if r.fate != "" {
		return append(cells, "", "", "")
	}
	return append(cells, r.outcomes(),
		fmt.Sprintf("%.0f → %.0f", r.before.heap/mib, r.after.heap/mib),
		fmt.Sprintf("%.0f → %.0f", r.before.goroutines, r.after.goroutines))
}

// outcomes sums the outcomes of all the case's loads.
func (r *result) outcomes() string {
	sums := map[outcome]int{}
	for _, t := range r.tallies {
		for o, count := range t.Outcomes {
			sums[o] += count
		}
	}
	var parts []string
	for _, o := range slices.Sorted(maps.Keys(sums)) {
		parts = append(parts, fmt.Sprintf("%s ×%d", o, sums[o]))
	}
	if r.after.processes > 0 {
		parts = append(parts, fmt.Sprintf("processes: %.0f", r.after.processes))
	}
	return strings.Join(parts, ", ")
}

func (s scaling) header() string {
	sizes := fmt.Sprintf(", CPU ms: %d → %d", smallPolicy, largePolicy)
	return header("Loading"+sizes, "Ratio", "Listing"+sizes, "Ratio")
}

func (s scaling) cells() []string {
	pair := func(small, large time.Duration) []string {
		return []string{fmt.Sprintf("%.1f → %.1f", small.Seconds()*1000, large.Seconds()*1000), fmt.Sprintf("%.1f", ratio(large, small))}
	}
	return append(pair(s.small.loading, s.large.loading), pair(s.small.listing, s.large.listing)...)
}
