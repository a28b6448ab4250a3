package config

import (
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

// valueText matches text that could also be part of a tenant's id or a caller's value.
var valueText = regexp.MustCompile(`^[A-Za-z0-9._@-]*$`)

// warnOfCollisions warns where the callers of two tenants could make a path in a
// command's arguments, its env or its dir come out the same. sources are the templates at n.
func (d *decoder) warnOfCollisions(n node, sources ...string) {
	var templates []*template.Template
	for _, source := range sources {
		t, err := template.ParseWithCredential(source)
		if err != nil {
			continue // it has been reported
		}
		if a, b, ok := runTogether(t); ok {
			d.warnf(n, `nothing shows where {%s} ends and {%s} begins, so "a-b" with "c" can give the same text as "a" with "b-c"; put a / between them, or use {tenant_label} or {caller_id}`, a, b)
		}
		templates = append(templates, t)
	}
	d.finalChecks = append(d.finalChecks, func() {
		if name, found := d.sharedPath(templates); found && d.severalTenants() {
			d.warnf(n, "callers of two tenants who have the same {%s} get the same path; if the server keeps their data there, add {tenant}", name)
		}
	})
}

// sharedPath finds a caller's placeholder that stands in a path, and never beside
// one that tells tenants apart. One such template is enough, because a sandbox's
// command names a folder twice: as it is on the host, and as the server sees it.
func (d *decoder) sharedPath(templates []*template.Template) (name string, found bool) {
	for _, path := range templates {
		for _, name := range path.Placeholders() {
			separated := func(t *template.Template) bool {
				return slices.Contains(t.Placeholders(), name) && slices.ContainsFunc(t.Placeholders(), d.tellsTenantsApart)
			}
			if path.Auto().Segment && template.OfCaller(name) && !slices.ContainsFunc(templates, separated) {
				return name, true
			}
		}
	}
	return "", false
}

// tellsTenantsApart reports whether a placeholder has another value for each tenant.
func (d *decoder) tellsTenantsApart(placeholder string) bool {
	variable, isVar := strings.CutPrefix(placeholder, "vars.")
	if !isVar {
		return placeholder == "caller_id" || !template.OfCaller(placeholder)
	}
	seen := map[string]bool{}
	for _, tenant := range d.file.Rules.Tenants {
		value := string(tenant.Vars[variable])
		if value == "" || strings.Contains(value, "{tenant") || strings.Contains(value, "{caller_id}") {
			continue
		}
		if seen[value] || tenant.ID == policy.AnyTenant {
			return false
		}
		seen[value] = true
	}
	return true
}

// runTogether finds two placeholders of t whose values have nothing between
// them that a value could not hold. Labels and caller ids end in a digest, so they do not count.
func runTogether(t *template.Template) (a, b string, found bool) {
	for _, part := range t.Parts {
		switch name := part.Name; {
		case name == "" && valueText.MatchString(part.Literal), strings.HasPrefix(name, "vars."):
		case name == "", name == "tenant_label", name == "caller_id":
			a = ""
		case a != "" && a != name:
			return a, name, true
		default:
			a = name
		}
	}
	return "", "", false
}
