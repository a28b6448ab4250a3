package inspect

import (
	"slices"
	"strings"

	"mcp-gateway/policy"
)

// manyTenants is how many there must be for like ones to be tried as one.
const manyTenants = 20

// A tenantGroup is tenants that fare alike under both policies. The first stands for all.
type tenantGroup struct {
	ids []string
	// edited says that their entry, or the one that they inherit from, differs between the files.
	edited bool
}

// groupTenants puts together those that no rule names, and whose entries are
// the same but for their own id.
func (d *differ) groupTenants() {
	var entries [2]map[string]string
	var rules, vars strings.Builder
	for side, f := range d.files {
		entries[side] = map[string]string{}
		for _, t := range f.Rules.Tenants {
			id := t.ID
			t.ID, t.Source = "", policy.Source{}
			entries[side][id] = render(t)
			vars.WriteString(entries[side][id])
		}
		if len(f.Rules.Tenants) == 0 {
			entries[side][policy.DefaultTenant] = "the only one"
		}
		rules.WriteString(render([]any{f.Rules.Routes, f.Rules.Roles, f.Rules.Blocked, f.Rules.Issuers}) + entries[side][policy.AnyTenant])
	}
	d.blank = claimsFor(rules.String() + vars.String())
	inheritedDiffers := entries[0][policy.AnyTenant] != entries[1][policy.AnyTenant]
	places := map[string]int{}
	for _, id := range d.tenants {
		key := id
		if len(d.tenants) > manyTenants && !strings.Contains(rules.String(), id) {
			key = strings.ReplaceAll(entries[0][id]+"\n"+entries[1][id], id, "\x00")
		}
		if _, seen := places[key]; !seen {
			places[key] = len(d.alike)
			d.alike = append(d.alike, tenantGroup{edited: inheritedDiffers || entries[0][id] != entries[1][id]})
		}
		group := &d.alike[places[key]]
		group.ids = append(group.ids, id)
	}
	for _, group := range d.alike {
		// The longest id is the least likely to be a part of some other word.
		slices.SortStableFunc(group.ids, func(a, b string) int { return len(b) - len(a) })
	}
}

// anyID words what holds for the tenant id so that it holds for its group.
func anyID(text, id string) string { return strings.ReplaceAll(text, id, "{tenant}") }
