package config

import (
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/template"
)

// valueText matches text that could also be part of a tenant's id or a caller's value.
var valueText = regexp.MustCompile(`^[A-Za-z0-9._@-]*$`)

// warnOfCollisions warns where the callers of two tenants could make a
// command's arguments, or its dir, come out the same. sources are the templates at n.
func (d *decoder) warnOfCollisions(n node, sources ...string) {
	var names []string
	var callerPath string // a caller's placeholder that stands in a path
	for _, source := range sources {
		t, err := template.Parse(source)
		if err != nil {
			continue // it has been reported
		}
		if a, b, ok := runTogether(t); ok {
			d.warnf(n, `nothing shows where {%s} ends and {%s} begins, so "a-b" with "c" can give the same text as "a" with "b-c"; put a / between them, or use {tenant_label} or {caller_id}`, a, b)
		}
		names = append(names, t.Placeholders()...)
		if i := slices.IndexFunc(t.Placeholders(), template.OfCaller); i >= 0 && t.Auto().Segment {
			callerPath = t.Placeholders()[i]
		}
	}
	if callerPath == "" || slices.ContainsFunc(names, func(name string) bool { return name == "caller_id" || !template.OfCaller(name) }) {
		return
	}
	d.finalChecks = append(d.finalChecks, func() {
		if d.severalTenants() {
			d.warnf(n, "callers of two tenants who have the same {%s} get the same path; if the server keeps their data there, add {tenant}", callerPath)
		}
	})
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
