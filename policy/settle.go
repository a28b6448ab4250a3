package policy

import (
	"cmp"
	"slices"
	"strings"

	"mcp-gateway/authn"
)

// maxListedTenants bounds the tenants that a refusal offers to choose from.
const maxListedTenants = 50

type issuer struct {
	tenants, roles set
	onlyTenant     []string // the tenant of a credential that names none
}

func unsettled(id *authn.Identity) *Caller {
	c := &Caller{Caller: authn.Caller{Issuer: id.Issuer, Subject: id.Subject, Scopes: id.Scopes}, identity: id}
	if id.EmailVerified {
		c.Email = id.Email
	}
	return c
}

// Settle places id in the chosen tenant, and then works out its roles there. If
// chosen is empty, it takes the credential's default tenant, or else the only
// one that id belongs to. The caller is nil if it is refused.
func (p *Policy) Settle(id *authn.Identity, chosen string) (*Caller, Decision) {
	c := unsettled(id)
	chosen = cmp.Or(chosen, id.OnlyTenant, id.DefaultTenant)
	if id.OnlyTenant != "" && chosen != id.OnlyTenant {
		return nil, refuse(RefusedCaller, ReasonNoTenant, Rule{}, "this token works only in the tenant "+id.OnlyTenant)
	}
	if chosen == "" {
		own, doubt := p.ownTenants(c)
		switch {
		case len(own) == 0:
			return nil, p.homeless(c, doubt)
		case len(own) > 1:
			if len(own) > maxListedTenants {
				own = append(own[:maxListedTenants], "…")
			}
			return nil, refuse(RefusedCaller, ReasonTenantRequired, Rule{},
				"you belong to several tenants; choose one with the X-Tenant header or ?tenant=: "+strings.Join(own, ", "))
		}
		chosen = own[0]
	} else if belongs := p.belongs(c, chosen); belongs != yes {
		message := "you do not belong to the tenant that you chose"
		if id.OnlyTenant != "" {
			message = "you do not belong to the tenant " + chosen + ", and this token works only there"
		}
		return nil, refuse(RefusedCaller, belongs.reason(ReasonNoTenant), Rule{}, message)
	}

	c.Tenant, c.tenant = chosen, p.tenant(chosen)
	if c.tenant.disabled {
		return nil, tenantDisabled(c.tenant)
	}
	p.settleRoles(c)
	if blocked := p.blocked.match(c); blocked != no {
		d := refuse(RefusedCaller, blocked.reason(ReasonBlocked), p.blockedRule, "your access is blocked")
		d.Cause = "blocked in tenant " + chosen
		return nil, d
	}
	return c, Decision{Allowed: true, Reason: ReasonAllowed}
}

func tenantDisabled(t *tenant) Decision {
	return refuse(RefusedCaller, ReasonTenantDisabled, newRule("", t.source), "your tenant is disabled")
}

// homeless explains why c has no tenant.
func (p *Policy) homeless(c *Caller, doubt verdict) Decision {
	for _, id := range slices.Concat(p.claimedTenants(c.identity), p.members.candidates(c)) {
		if p.belongs(c, id) == yes {
			return tenantDisabled(p.tenant(id))
		}
	}
	if p.others != nil && p.hasMember(p.others, c) == yes {
		return refuse(RefusedCaller, ReasonTenantRequired, Rule{}, "choose a tenant with the X-Tenant header or ?tenant=")
	}
	if c.identity.GroupsUnknown && len(p.members.byValue) > 0 {
		doubt = groupsUnknown
	} else if c.identity.Email != c.Email && len(p.members.byValue) > 0 {
		doubt = emailUnknown
	}
	d := refuse(RefusedCaller, doubt.reason(ReasonNoTenant), Rule{}, "you belong to no tenant of this gateway")
	d.Cause = "the credential names no tenant, and no tenant's members match"
	if claimed := c.identity.Tenants; len(claimed) > 0 {
		d.Cause = "not declared: " + strings.Join(claimed, ", ")
		if slices.ContainsFunc(claimed, func(id string) bool { return p.tenant(id) != nil }) {
			d.Cause = "not for this issuer to vouch for: " + strings.Join(claimed, ", ")
		}
	}
	return d
}

// Tenants lists the enabled tenants that id belongs to, sorted.
func (p *Policy) Tenants(id *authn.Identity) []string {
	own, _ := p.ownTenants(unsettled(id))
	return own
}

// InEveryTenant reports whether id is a member of the tenants that the policy
// does not declare. Tenants cannot list those.
func (p *Policy) InEveryTenant(id *authn.Identity) bool {
	return id.OnlyTenant == "" && p.others != nil && p.hasMember(p.others, unsettled(id)) == yes
}

func (p *Policy) ownTenants(c *Caller) (own []string, doubt verdict) {
	if only := c.identity.OnlyTenant; only != "" {
		own = []string{only}
	} else {
		own = slices.Concat(p.claimedTenants(c.identity), p.members.candidates(c))
	}
	slices.Sort(own)
	return slices.DeleteFunc(slices.Compact(own), func(id string) bool {
		belongs := p.belongs(c, id)
		if belongs != yes {
			doubt = max(doubt, belongs)
		}
		return belongs != yes || p.tenant(id).disabled
	}), doubt
}

// Blocked reports whether blocked leaves id no tenant to work in, so that it
// should not be signed in either.
func (p *Policy) Blocked(id *authn.Identity) bool {
	own := p.Tenants(id)
	if len(own) == 0 {
		c := unsettled(id)
		c.Roles = id.Roles
		return p.blocked.match(c) != no
	}
	return !slices.ContainsFunc(own, func(tenant string) bool {
		_, d := p.Settle(id, tenant)
		return d.Allowed
	})
}

var defaultOnly = []string{DefaultTenant}

func (p *Policy) claimedTenants(id *authn.Identity) []string {
	switch {
	case p.single:
		return defaultOnly
	case len(id.Tenants) == 0:
		return p.issuers[id.Issuer].onlyTenant
	}
	return id.Tenants
}

// vouchedTenant returns the entry of id if c's issuer may speak for it, else nil.
func (p *Policy) vouchedTenant(c *Caller, id string) *tenant {
	if t := p.tenant(id); t != nil && p.issuers[c.Issuer].tenants.admits(id) && t.issuers.admits(c.Issuer) {
		return t
	}
	return nil
}

func (p *Policy) belongs(c *Caller, id string) verdict {
	t := p.vouchedTenant(c, id)
	switch {
	case t == nil:
		return no
	case slices.Contains(p.claimedTenants(c.identity), id):
		return yes
	}
	return p.hasMember(t, c)
}

type roleGrant struct {
	role string
	who  who
}

func (p *Policy) settleRoles(c *Caller) {
	id, vouched := c.identity, p.issuers[c.Issuer].roles
	var named []string
	if p.single || len(id.Tenants) == 0 || slices.Contains(id.Tenants, c.Tenant) {
		named = id.Roles
	}
	c.Roles = slices.DeleteFunc(slices.Concat(named, id.TenantRoles[c.Tenant]), func(role string) bool { return !vouched.admits(role) })

	// One granted role can lead to another, so go round until nothing is new.
	for changed := true; changed; {
		changed = false
		for _, grant := range p.roles {
			if !vouched.admits(grant.role) || slices.Contains(c.Roles, grant.role) {
				continue
			}
			switch v := grant.verdict(c); {
			case v == yes:
				c.Roles, changed = append(c.Roles, grant.role), true
			case v > c.doubtful[grant.role]:
				if c.doubtful == nil {
					c.doubtful = map[string]verdict{}
				}
				c.doubtful[grant.role], changed = v, true
			}
		}
	}
	slices.Sort(c.Roles)
	c.Roles = slices.Compact(c.Roles)
}

// verdict counts a missing scope as a doubt: a client must not shed a role
// that a restriction names by asking for fewer scopes.
func (g *roleGrant) verdict(c *Caller) verdict {
	best := g.who.match(c)
	for i := 0; best == no && i < len(g.who); i++ {
		if g.who[i].scopes != nil {
			best = min(g.who[i].matchBesideScopes(c), scopesUnknown)
		}
	}
	return best
}
