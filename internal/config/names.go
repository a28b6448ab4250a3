package config

import (
	"maps"
	"slices"
	"strings"

	"mcp-gateway/internal/suggest"
	"mcp-gateway/policy"
)

// names collects the declarations and uses of names. They are compared at the
// end, so a use may come before its declaration.
type names struct {
	tenants, upstreams, vars namespace
	// callerVars are the vars that differ between the callers of some tenant.
	callerVars map[string]bool
}

type namespace struct {
	declared map[string]bool
	uses     []use
}

type use struct {
	at   node
	name string
}

func (s *namespace) declare(name string) {
	if s.declared == nil {
		s.declared = map[string]bool{}
	}
	s.declared[name] = true
}

func (d *decoder) refer(at node, s *namespace, name string) string {
	if name != "" {
		s.uses = append(s.uses, use{at, name})
	}
	return name
}

func (d *decoder) tenantName(n node) string { return d.refer(n, &d.names.tenants, d.token(n)) }

func (d *decoder) upstreamName(n node) string { return d.refer(n, &d.names.upstreams, d.token(n)) }

// issuerName resolves a name or URL. The auth section is read before the sections that name issuers.
func (d *decoder) issuerName(n node) string {
	name := d.word(n)
	url, ok := d.file.IssuerURLs[name]
	if !ok && name != "" {
		known := slices.Sorted(maps.Keys(d.file.IssuerURLs))
		d.errorf(n, "there is no issuer %q; there are %s", name, strings.Join(known, ", "))
		return name
	}
	return url
}

func (d *decoder) checkNames() {
	tenants := &d.names.tenants
	if len(tenants.declared) == 0 {
		tenants.declare(policy.DefaultTenant)
	}
	d.checkUses(tenants, "there is no tenant %q under tenants%s", func(id string) bool {
		if id == policy.AnyTenant {
			return true
		}
		return tenants.declared[policy.AnyTenant] && policy.ValidTenantID(id) && !d.caseVariant(id)
	})
	d.checkUses(&d.names.upstreams, "there is no upstream %q under upstreams%s", nil)
	d.checkUses(&d.names.vars, "no tenant has the var %q%s", nil)
}

// caseVariant reports whether id has capitals and its lower-case form is a declared tenant.
func (d *decoder) caseVariant(id string) bool {
	return id != strings.ToLower(id) && d.names.tenants.declared[strings.ToLower(id)]
}

// checkUses reports each use of a name that is not declared. implied, if not
// nil, accepts names that need no declaration.
func (d *decoder) checkUses(s *namespace, format string, implied func(string) bool) {
	var known []string
	for _, u := range s.uses {
		if s.declared[u.name] || (implied != nil && implied(u.name)) || len(d.problems) > maxReported {
			continue
		}
		if known == nil {
			known = slices.Sorted(maps.Keys(s.declared))
		}
		d.errorf(u.at, format, u.name, suggest.Hint(u.name, known))
	}
}

func (d *decoder) severalTenants() bool {
	return len(d.file.Rules.Tenants) > 1 || d.names.tenants.declared[policy.AnyTenant]
}
