package config

import (
	"time"

	"mcp-gateway/policy"
)

const defaultPersonalTokenLife = 90 * 24 * time.Hour

// PersonalTokens holds the settings under auth.login.personal_tokens.
type PersonalTokens struct {
	// Who may have tokens. It is nil for everyone who can sign in.
	Who     policy.Who
	MaxLife time.Duration

	grant *policy.Grant // Who, compiled
}

// Allows reports whether c may make and use personal tokens.
func (p *PersonalTokens) Allows(c *policy.Caller) bool {
	return p.Who == nil || p.grant.Covers(c)
}

func (d *decoder) personalTokens(n node) *PersonalTokens {
	p := &PersonalTokens{MaxLife: defaultPersonalTokenLife}
	found := d.object(n, fields{
		"who":      decisive(set(&p.Who, d.who)),
		"max_life": set(&p.MaxLife, d.lifetime),
	})
	if p.Who != nil {
		d.finalChecks = append(d.finalChecks, func() {
			var err error
			if p.grant, err = d.file.Policy.Grant(p.Who); err != nil && !d.failed() {
				d.errorf(found["who"], "%v%s", err, d.unsetHint())
			}
		})
	}
	return p
}
