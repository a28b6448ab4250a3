//go:build interop

package interop

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// An exception is scenarios that cannot pass through a held session, and why.
type exception struct {
	reason    string
	scenarios []string
}

// notApplicable holds, by revision, the scenarios that need what the bridge does not advertise.
var notApplicable = map[string][]exception{
	"2025-11-25": {
		{"no client stands behind a held session for the server to ask", []string{
			"tools-call-sampling", "tools-call-elicitation", "elicitation-sep1034-defaults", "elicitation-sep1330-enums",
		}},
		{"logging is not advertised: a log line does not say whose call it belongs to", []string{
			"logging-set-level", "tools-call-with-logging",
		}},
		{"subscriptions to resources are not advertised: callers share the session, and an update does not say whose it is", []string{
			"resources-subscribe", "resources-unsubscribe",
		}},
		{"they test a client's session, and clients get none", []string{
			"server-session-lifecycle", "server-sse-multiple-streams", "server-sse-polling",
		}},
	},
	"2026-07-28": {
		{"the server's requests to a client are not turned into input_required results", []string{
			"input-required-result-basic-elicitation", "input-required-result-basic-list-roots", "input-required-result-basic-sampling",
			"input-required-result-capability-check", "input-required-result-missing-input-response", "input-required-result-multi-round",
			"input-required-result-multiple-input-requests", "input-required-result-non-tool-request", "input-required-result-request-state",
			"input-required-result-result-type", "input-required-result-tampered-state",
		}},
		{"tasks are not advertised: a task would outlive the session that holds it", []string{
			"tasks-capability-negotiation", "tasks-dispatch-and-envelope", "tasks-lifecycle", "tasks-mrtr-composition", "tasks-mrtr-input",
			"tasks-request-headers", "tasks-request-state-removal", "tasks-required-task-error", "tasks-status-notifications", "tasks-wire-fields",
		}},
	},
}

// gaps holds the checks that apply and still fail, by scenario. The rest of such a scenario must pass.
var gaps = map[string][]string{
	// An Mcp-Param-* header that is left out is not missed.
	"http-custom-header-server-validation": {
		"sep-2243-server-reject-param-mismatch", "sep-2243-server-validate-param-match",
	},
}

func TestConformanceSuitePassesThroughAHeldSessionWhereverItApplies(t *testing.T) {
	testBridgedConformance(t, replaceRequired(t, conformanceConfig, "{url: %q}", "{url: %q, sessions: held}"), "held-sessions.md", gaps)
}

func TestConformanceSuitePassesThroughALockedCombinedRouteAsThroughAHeldSession(t *testing.T) {
	config := replaceRequired(t, conformanceConfig, "  - path: /mcp\n", "  - {path: /mcp, mount: {all: {route: /member, prefix: false}}}\n  - path: /member\n")
	lockedGaps := maps.Clone(gaps)
	// These wait to hear of a tool or a prompt that the server adds, which the lock hides.
	lockedGaps["server-stateless"] = []string{
		"sep-2575-server-sends-prompts-list-changed-on-subscription", "sep-2575-server-sends-tools-list-changed-on-subscription",
	}
	testBridgedConformance(t, config+"lock: gateway.lock\n", "combined-routes.md", lockedGaps)
}

// testBridgedConformance runs the suite through a gateway that holds the session. config is like conformanceConfig.
// page is the one of the manual that gives the counts.
func testBridgedConformance(t *testing.T, config, page string, gaps map[string][]string) {
	read := func(page string) string {
		text, err := os.ReadFile("../../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	manual, counts := read("held-sessions.md"), read(page)
	for _, revision := range slices.Sorted(maps.Keys(notApplicable)) {
		t.Run(revision, func(t *testing.T) {
			// The server is a legacy one in both runs, so all of 2026-07-28 is the gateway's doing.
			upstream, shim := startGoEverything(t, false), newTokenShim(t)
			shim.forwardTo(t, startGateway(t, fmt.Sprintf(config, shim.url, conformanceToken, upstream)).url, conformanceToken)
			results, _ := runConformance(t, shim.url+"/mcp", revision)

			total, passing := len(results), 0
			for _, e := range notApplicable[revision] {
				for _, name := range e.scenarios {
					if s := results[name]; len(s) == 0 || s.clean() {
						t.Errorf("%s passes or did not run, but is excused because %s", name, e.reason)
					}
					if !strings.Contains(manual, "`"+name+"`") {
						t.Errorf("the manual does not name %s", name)
					}
					delete(results, name)
				}
			}
			for name, s := range results {
				if s.clean() {
					passing++
				}
				if !slices.Equal(s.faults(), gaps[name]) || s.count(statusSuccess) == 0 {
					t.Errorf("%s fails in %q, want %q: %+v", name, s.faults(), gaps[name], s)
				}
			}
			row := fmt.Sprintf("| %s | %d | %d | %d | %d |", revision, total, passing, total-len(results), len(results)-passing)
			if t.Log(row); !strings.Contains(counts, row) {
				t.Errorf("%s lacks the row %s", page, row)
			}
		})
	}
}

// clean is stricter than the suite: a warning, or a scenario that skips all its checks, is no pass.
func (s scenario) clean() bool { return s.count(statusSuccess) > 0 && len(s.faults()) == 0 }

// faults returns the ids of the checks that fail or warn, sorted.
func (s scenario) faults() (ids []string) {
	for _, c := range s {
		if c.Status == statusFailure || c.Status == statusWarning {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
