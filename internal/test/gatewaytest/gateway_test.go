package gatewaytest_test

import (
	"testing"

	"mcp-gateway/internal/test/gatewaytest"
)

func TestACallCanBeSeenAtTheUpstreamAndInTheAudit(t *testing.T) {
	g := gatewaytest.Start(t, gatewaytest.Base+`
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - {path: /mcp, upstream: main, allow: [{tools: echo}]}
`, gatewaytest.Options{})
	for _, version := range []string{gatewaytest.Legacy, gatewaytest.Modern} {
		answer := g.Caller(t, "dev-1", "acme").Speaking(version).Tool("echo", `{"text":"hi"}`).OK(t)
		if got := g.Upstream.One(t).Message.Text("params", "arguments", "text"); got != "hi" {
			t.Errorf("the upstream got the text %q", got)
		}
		if line := g.Audit(answer.RequestID()); line.Tenant != "acme" || line.Decision != "allow" {
			t.Errorf("the audit line is %+v", line)
		}
	}
}
