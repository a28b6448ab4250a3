//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"testing"

	"mcp-gateway/internal/test/schemagen"
)

// The package policy tests the same property with a validator in Go. Only this
// test shows that JavaScript compiles the listed patterns.
func TestAjvAcceptsEveryCallThatWouldWork(t *testing.T) {
	t.Parallel()
	const seeds = 1000
	var cases, stderr bytes.Buffer
	for seed := range uint64(seeds) {
		c, err := schemagen.New(seed)
		if err == nil && c.Listed != nil {
			err = json.NewEncoder(&cases).Encode(c)
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	cmd := node(t, nodeFile(t, "check-schemas.js"))
	cmd.Stdin, cmd.Stderr = &cases, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	var report struct {
		Calls    int
		Problems []string
	}
	if err := json.Unmarshal(out, &report); err != nil {
		t.Fatalf("%v in %s", err, out)
	}
	t.Log(report.Calls, "calls")
	if count := len(report.Problems); count > 0 {
		t.Errorf("%d listed schemas failed", count)
		for _, problem := range report.Problems[:min(count, 5)] {
			t.Log(problem)
		}
	}
	if report.Calls < 3*seeds {
		t.Error("too few calls passed the policy and the server's schema to prove much")
	}
}
