//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	smallPolicy, largePolicy = 300, 3000
	// scalingRounds is how often each cost is measured. The median counts.
	scalingRounds = 5
	// itemPrefix begins the name of each tool or value, so that they can be counted in a list.
	itemPrefix = "item_"
)

// A scaledPolicy returns a route's rules with n items, and the tools of its server.
// The server has one item more, which the rules must filter out.
type scaledPolicy func(n int) (rules, tools string)

func item(i int) string { return fmt.Sprintf(`"%s%04d"`, itemPrefix, i) }

func manyEntries(n int) (rules, tools string) {
	allow := list(n, func(i int) string { return "{tools: " + item(i) + "}" })
	confine := list(n, func(i int) string { return "{tools: " + item(i) + ", " + pinOrg + "}" })
	return "allow: " + allow + ", confine: " + confine, list(n+1, func(i int) string {
		return `{"name":` + item(i) + `,"inputSchema":{"type":"object","properties":{"org":{"type":"string"}}}}`
	})
}

func manyValues(n int) (rules, tools string) {
	return "allow: [{tools: work}], confine: [{tools: work, arguments: {repo: {one_of: " + list(n, item) + "}}}]",
		`[{"name":"work","inputSchema":{"type":"object","properties":{"repo":{"type":"string","enum":` + list(n+1, item) + `}}}}]`
}

// A cost is the gateway's CPU time for one policy.
type cost struct{ loading, listing time.Duration }

// A scaling compares the costs of a small and a large policy.
type scaling struct{ small, large cost }

func measureScaling(ctx context.Context, binary, dir string, scaled scaledPolicy) (s scaling, err error) {
	if s.small, err = measureCost(ctx, binary, dir, scaled, smallPolicy); err != nil {
		return s, err
	}
	s.large, err = measureCost(ctx, binary, dir, scaled, largePolicy)
	return s, err
}

func measureCost(ctx context.Context, binary, dir string, scaled scaledPolicy, n int) (c cost, err error) {
	ctx, cancel := context.WithTimeout(ctx, overtime)
	defer cancel()
	s, err := newSite(dir)
	if err != nil {
		return c, err
	}
	defer s.close()
	rules, tools := scaled(n)
	s.mux.HandleFunc("/scaled", func(w http.ResponseWriter, req *http.Request) { respond(w, receive(req).ID, `{"tools":`+tools+"}") })
	err = s.writeConfig(policy{upstreams: `  scaled: {url: "` + s.url + `/scaled"}`, routes: "  - {path: /scaled, upstream: scaled, " + rules + "}"})
	if err != nil {
		return c, err
	}
	if c.loading, err = median(func(int) (time.Duration, error) { return loadingCost(ctx, binary, s) }); err != nil {
		return c, err
	}
	g, err := startGateway(ctx, binary, s, 0)
	if err != nil {
		return c, err
	}
	defer g.Kill()
	c.listing, err = median(func(round int) (time.Duration, error) { return listingCost(ctx, g, s, round, n) })
	return c, g.Explain(err)
}

func loadingCost(ctx context.Context, binary string, s *site) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, binary, "check", "--config", s.configFile())
	cmd.Env = gatewayEnvironment()
	if output, err := cmd.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("check: %w: %.500s", err, output)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}

// listingCost is the mean CPU time of a few lists, each of which must have n items.
// Each is for a new caller, so that no cache can answer it.
func listingCost(ctx context.Context, g *gateway, s *site, round, n int) (time.Duration, error) {
	const lists = 4
	before, err := g.CPU()
	if err != nil {
		return 0, err
	}
	for i := range lists {
		header := legacyHeader(s.signer.token("quiet", round*lists+i))
		answer, err := fetch(ctx, g.client, http.MethodPost, "http://"+s.listen+"/scaled", header, message("tools/list", ""))
		if err != nil {
			return 0, err
		}
		if got := strings.Count(answer, `"`+itemPrefix); got != n {
			return 0, fmt.Errorf("a list has %d items, and should have %d", got, n)
		}
	}
	after, err := g.CPU()
	return (after - before) / lists, err
}

func median(measure func(round int) (time.Duration, error)) (_ time.Duration, err error) {
	costs := make([]time.Duration, scalingRounds)
	for round := range costs {
		if costs[round], err = measure(round); err != nil {
			return 0, err
		}
	}
	slices.Sort(costs)
	return costs[len(costs)/2], nil
}
