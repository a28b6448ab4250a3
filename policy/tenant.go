package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/template"
)

var tenantID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// ValidTenantID reports whether id can name a tenant. Ids are never cleaned
// up, since cleaning merges tenants.
func ValidTenantID(id string) bool { return tenantID.MatchString(id) }

type tenant struct {
	source   Source
	members  []membership
	issuers  set
	vars     map[string]*template.JSON
	disabled bool
	rate     Rate
	defaults *tenant // the AnyTenant entry, for a declared tenant
}

// A membership is a selector whose tenants are those that the credential names.
type membership struct {
	selector
	claimed set
}

func (t *tenant) variable(name string) *template.JSON {
	if variable := t.vars[name]; variable != nil || t.defaults == nil {
		return variable
	}
	return t.defaults.vars[name]
}

// HasTenant reports whether id is a tenant that is not disabled.
func (p *Policy) HasTenant(id string) bool {
	t := p.tenant(id)
	return t != nil && !t.disabled
}

// tenant returns the entry that governs id, or nil.
func (p *Policy) tenant(id string) *tenant {
	if t := p.tenants[id]; t != nil {
		return t
	}
	// "ACME" beside a declared "acme" would be the same folder on some disks.
	if p.others == nil || !ValidTenantID(id) || p.foldedIDs[strings.ToLower(id)] != "" {
		return nil
	}
	return p.others
}

func (c *compiler) tenants(configs []TenantConfig) {
	p := c.policy
	if len(configs) == 0 {
		p.single = true
		configs = []TenantConfig{{ID: DefaultTenant}}
	}
	p.tenants, p.foldedIDs = make(map[string]*tenant, len(configs)), make(map[string]string, len(configs))
	for _, config := range configs {
		if config.ID == AnyTenant && p.others != nil {
			c.errorf(config.Source, "tenant %q is also declared at %s", config.ID, p.others.source)
		} else if config.ID == AnyTenant {
			p.others = c.tenant(config, nil)
		}
	}
	for _, config := range configs {
		folded := strings.ToLower(config.ID)
		switch earlier := p.foldedIDs[folded]; {
		case config.ID == AnyTenant:
		case !ValidTenantID(config.ID):
			c.errorf(config.Source, "tenant id %q must be 1 to 64 letters, digits, dots, underscores or hyphens, and start with a letter or digit", config.ID)
		case earlier != "":
			c.errorf(config.Source, "tenant %q is the same as %q at %s, or differs only by case", config.ID, earlier, p.tenants[earlier].source)
		default:
			t := c.tenant(config, p.others)
			p.tenants[config.ID], p.foldedIDs[folded] = t, config.ID
			p.members.add(config.ID, t.members)
		}
	}
}

func (c *compiler) tenant(config TenantConfig, defaults *tenant) *tenant {
	t := &tenant{}
	if defaults != nil {
		*t = *defaults
	}
	t.source, t.defaults, t.vars = config.Source, defaults, make(map[string]*template.JSON, len(config.Vars))
	if config.Issuers != nil {
		t.issuers = newSet(config.Issuers)
	}
	if config.Disabled != nil {
		t.disabled = *config.Disabled
	}
	t.rate = cmp.Or(config.RateLimit, t.rate)
	if config.Members != nil {
		t.members = nil
	}
	for _, member := range config.Members {
		if member.Roles != nil {
			c.errorf(member.Source, "members cannot select by roles, which are settled after the tenant; use groups or claims")
		}
		m := membership{selector: c.selector(member, grants)}
		if member.Tenants != nil {
			m.claimed, m.tenants = newSet(member.Tenants), nil
		}
		t.members = append(t.members, m)
	}
	for name, source := range config.Vars {
		variable, err := template.ParseJSON(source)
		switch {
		case err != nil:
			c.errorf(config.Source, "vars.%s: %v", name, err)
		case slices.ContainsFunc(variable.Placeholders(), func(n string) bool { return strings.HasPrefix(n, "vars.") }):
			c.errorf(config.Source, "vars.%s uses another var, which a var cannot do", name)
		default:
			t.vars[name] = variable
		}
	}
	return t
}
