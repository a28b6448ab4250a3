package policy

import (
	"fmt"
	"slices"
	"time"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/seal"
)

// A Rate admits Count requests in each Per. The zero Rate is no limit.
type Rate struct {
	Count int
	Per   time.Duration
}

func (r Rate) String() string {
	unit, plain := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h"}[r.Per]
	if !plain {
		unit = r.Per.String()
	}
	return fmt.Sprintf("%d/%s", r.Count, unit)
}

// A Charge is one request against a rate. Requests with the same Key share it,
// on every replica and across reloads.
type Charge struct {
	Key  string
	Rate Rate
	Rule Rule
	// Whose is "caller", "tool" or "tenant".
	Whose string
}

// Charges lists what an allowed message costs, in the order to charge it: the
// tenant last, so that a caller who is throttled cannot drain it.
func (r *Route) Charges(c *Caller, method string, d *Decision) (charges []Charge) {
	add := func(whose string, rate Rate, rule Rule, key ...string) {
		if rate.Count == 0 {
			return
		}
		charge := Charge{string(seal.AppendFields([]byte(whose+rate.Per.String()), key...)), rate, rule, whose}
		// Two entries that say the same are one limit, not half of one.
		if !slices.ContainsFunc(charges, func(other Charge) bool { return other.Key == charge.Key }) {
			charges = append(charges, charge)
		}
	}
	add("caller", r.config.RateLimit, r.rule, r.config.Path, c.Issuer, c.Subject, c.Tenant)
	if access := mcp.Lookup(method).Access; r.ratedEntries && (access == mcp.ByTool || access == mcp.ByPrompt) {
		t := r.target(c, map[mcp.Access]kind{mcp.ByTool: tool, mcp.ByPrompt: prompt}[access], d.Name)
		for _, e := range r.confinements(c, t, false) {
			add("tool", e.rate, e.rule, r.config.Path, c.Issuer, c.Subject, c.Tenant, e.rateKey)
		}
	}
	if c.tenant.rate.Count > 0 {
		add("tenant", c.tenant.rate, newRule("", c.tenant.source), c.Tenant)
	}
	return charges
}

// Declares reports whether the policy has an entry for the tenant id itself.
func (p *Policy) Declares(id string) bool { return p.tenants[id] != nil }
