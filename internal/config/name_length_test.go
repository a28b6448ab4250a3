package config

import (
	"strings"
	"testing"
)

func TestTheNameOfAToolOrAHeaderHasAtMost128Characters(t *testing.T) {
	for _, c := range []struct{ policy, refusal string }{
		{
			strings.Replace(minimal, `/mcp"}`, `/mcp", tools: {read: {name: NAME}}}`, 1),
			"the name of a tool is 1 to 128",
		},
		{
			strings.Replace(minimal, "auth:\n", "auth:\n  issuers: [{name: edge, url: https://edge.example, audience: gateway, header: NAME}]\n", 1),
			"expected the name of a header",
		},
	} {
		mustLoad(t, strings.Replace(c.policy, "NAME", strings.Repeat("x", 128), 1), nil)
		_, err := load(strings.Replace(c.policy, "NAME", strings.Repeat("x", 129), 1), nil)
		if err == nil || !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("a name of 129 characters gave %v, want %q", err, c.refusal)
		}
	}
}
