//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

const conformanceToken = "conformance-token-0123456789abcdef0123456789"

const conformanceConfig = `
version: 1
listen: 127.0.0.1:0
public_url: %s
auth:
  tokens:
    - {subject: conformance, token: %s}
upstreams:
  everything: {url: %q}
routes:
  - path: /mcp
    upstream: everything
    allow:
      - {tools: "*", prompts: "*", resources: "*"}
`

func TestConformanceSuitePassesThroughGatewayAsItDoesDirectly(t *testing.T) {
	for _, revision := range []struct {
		name      string
		stateless bool
		// How many scenarios pass directly, so that a broken baseline cannot
		// make the comparison empty. The rest need tasks, which the server lacks.
		passing int
		// Scenarios that the suite's exit status leaves out, and that we require.
		unscored []string
	}{
		{"2025-11-25", false, 33, nil},
		{"2026-07-28", true, 41, []string{"http-header-validation", "http-custom-header-server-validation"}},
	} {
		t.Run(revision.name, func(t *testing.T) {
			// Some scenarios change the server, so each run has its own.
			direct, out := runConformance(t, startGoEverything(t, revision.stateless), revision.name)
			if passing := direct.passing(); out.err != nil || passing != revision.passing {
				t.Fatalf("without the gateway %d scenarios pass, want %d (%v)\n%s", passing, revision.passing, out.err, out.stdout)
			}

			upstream := startGoEverything(t, revision.stateless)
			shim := newTokenShim(t)
			gateway := startGateway(t, fmt.Sprintf(conformanceConfig, shim.url, conformanceToken, upstream))
			shim.forwardTo(t, gateway.url, conformanceToken)
			through, out := runConformance(t, shim.url+"/mcp", revision.name)
			if out.err != nil {
				t.Errorf("through the gateway the suite fails: %v\n%s", out.err, out.stderr)
			}

			for _, name := range slices.Sorted(maps.Keys(direct)) {
				for _, loss := range through[name].lossesAgainst(direct[name]) {
					t.Errorf("%s: %s", name, loss)
				}
			}
			for _, name := range revision.unscored {
				if s := through[name]; len(s) == 0 || s.count(statusSuccess) != len(s) {
					t.Errorf("%s: %d of %d checks succeed, want all", name, s.count(statusSuccess), len(s))
				}
			}
			t.Logf("of %d scenarios, %d pass directly and %d through the gateway", len(direct), direct.passing(), through.passing())
		})
	}
}

func TestComparisonNoticesEachKindOfLoss(t *testing.T) {
	a := func(status string) check { return check{ID: "a", Status: status} }
	b := func(status string) check { return check{ID: "b", Status: status} }
	for _, c := range []struct {
		name            string
		direct, through scenario
		lost            bool
	}{
		{"same", scenario{a(statusSuccess), b(statusFailure)}, scenario{a(statusSuccess), b(statusFailure)}, false},
		{"better", scenario{a(statusWarning)}, scenario{a(statusSuccess)}, false},
		{"not run", scenario{a("SKIPPED")}, nil, true},
		{"now a warning", scenario{a(statusSuccess)}, scenario{a(statusWarning)}, true},
		{"check missing", scenario{a(statusSuccess), b(statusSuccess)}, scenario{a(statusSuccess)}, true},
		{"one of two alike", scenario{a(statusSuccess), a(statusSuccess)}, scenario{a(statusSuccess)}, true},
		{"new failure", scenario{a(statusSuccess)}, scenario{a(statusSuccess), b(statusFailure)}, true},
		{"new warning", scenario{a(statusSuccess)}, scenario{a(statusSuccess), b(statusWarning)}, true},
		{"within a failing scenario", scenario{a(statusSuccess), b(statusFailure)}, scenario{a(statusFailure), b(statusFailure)}, true},
	} {
		if losses := c.through.lossesAgainst(c.direct); (len(losses) > 0) != c.lost {
			t.Errorf("%s: losses = %q, want any: %v", c.name, losses, c.lost)
		}
	}
}

const (
	statusSuccess = "SUCCESS"
	statusWarning = "WARNING"
	statusFailure = "FAILURE"
)

// A check is one entry of the suite's checks.json.
type check struct {
	ID      string          `json:"id"`
	Name    string          `json:"name"`
	Status  string          `json:"status"`
	Error   string          `json:"errorMessage"`
	Details json.RawMessage `json:"details"`
}

// A scenario is its checks, in which an id may repeat.
type scenario []check

func (s scenario) count(status string) int {
	n := 0
	for _, c := range s {
		if c.Status == status {
			n++
		}
	}
	return n
}

// like returns the checks that have c's id and name.
func (s scenario) like(c check) scenario {
	return slices.DeleteFunc(slices.Clone(s), func(o check) bool { return o.ID != c.ID || o.Name != c.Name })
}

// lossesAgainst describes each check that went worse in s than in direct.
func (s scenario) lossesAgainst(direct scenario) []string {
	if len(s) == 0 {
		return []string{"did not run"}
	}
	var losses []string
	for _, c := range direct {
		if now := s.like(c); now.count(statusSuccess) < direct.like(c).count(statusSuccess) {
			losses = append(losses, fmt.Sprintf("%s (%s) no longer succeeds", c.ID, c.Name))
		}
	}
	for _, c := range s {
		bad := c.Status == statusFailure || c.Status == statusWarning
		if bad && s.like(c).count(c.Status) > direct.like(c).count(c.Status) {
			losses = append(losses, fmt.Sprintf("%s (%s) is a new %s: %s %s", c.ID, c.Name, c.Status, c.Error, c.Details))
		}
	}
	return slices.Compact(losses)
}

// A report holds a run's scenarios by name.
type report map[string]scenario

func (r report) passing() int {
	n := 0
	for _, s := range r {
		if s.count(statusFailure) == 0 {
			n++
		}
	}
	return n
}

// resultFolder matches the name of a scenario's folder, which ends in a time.
var resultFolder = regexp.MustCompile(`^server-(.+)-\d{4}-\d\d-\d\dT[\d-]+Z$`)

func runConformance(t *testing.T, url, revision string) (report, outcome) {
	t.Helper()
	dir := t.TempDir()
	out := run(t, node(t, npmProgram(t, "conformance"), "server", "--url", url, "--requirements", revision, "--output-dir", dir))
	folders, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	results := report{}
	for _, folder := range folders {
		match := resultFolder.FindStringSubmatch(folder.Name())
		if match == nil {
			t.Fatalf("the suite wrote %q, which is not a scenario's folder", folder.Name())
		}
		var checks scenario
		data, err := os.ReadFile(filepath.Join(dir, folder.Name(), "checks.json"))
		if err == nil {
			err = json.Unmarshal(data, &checks)
		}
		if err != nil {
			t.Fatalf("the results of %s: %v\n%s", match[1], err, out.stderr)
		}
		results[match[1]] = checks
	}
	return results, out
}
