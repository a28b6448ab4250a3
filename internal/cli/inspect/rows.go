package inspect

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	maxNamedTenants = 6
	// namesWidth is where a list of names goes on in the next line.
	namesWidth = 70
)

// A row is a change without its name, so that names that fare alike share one.
type row struct {
	change
	tenants string // all of them, joined
}

func (d *differ) write(w io.Writer) error {
	names, hasRow := map[row][]string{}, map[string]bool{}
	for c, tenants := range d.changes {
		r := row{c, strings.Join(distinct(tenants), " ")}
		r.name, hasRow[c.route] = "", true
		names[r] = append(names[r], c.name)
	}
	keys := changedSettings(d.files[0], d.files[1], hasRow)
	locked := lockChanges(d.files[0].Lock, d.files[1].Lock, d.secrets)
	t := newTable(w)
	switch {
	case len(names) > 0:
		t.row("CHANGE", "ROUTE", "TENANTS", "WHO", "WHAT")
	case keys == nil && d.notes == nil:
		t.printf("Nobody gains or loses access.\n")
	default:
		t.printf("No caller that was tried gains or loses access.\n")
	}
	order := map[string]int{"gains": 0, "changes": 1, "moves": 2, "loses": 3} // what needs the closest look comes first
	for _, r := range slices.SortedFunc(maps.Keys(names), func(a, b row) int {
		return cmp.Or(order[a.verb]-order[b.verb], cmp.Compare(a.route, b.route), cmp.Compare(a.who, b.who),
			cmp.Compare(a.tenants, b.tenants), cmp.Compare(a.kind, b.kind), cmp.Compare(a.detail, b.detail))
	}) {
		lines := wrap(r.kind, distinct(names[r]))
		t.row(r.verb, cmp.Or(r.route, "any"), d.nameTenants(strings.Fields(r.tenants)), r.who, lines[0])
		if r.detail != "" {
			lines = append(lines, "  "+r.detail)
		}
		for _, line := range lines[1:] {
			t.row("", "", "", "", line)
		}
	}
	if keys != nil {
		d.notes = append(d.notes, "Also changed, with effects that the table may not show: "+strings.Join(keys, "; "))
	}
	for _, note := range d.notes {
		t.printf("\n%s\n", plain(note))
	}
	if locked != "" {
		t.printf("\nChanged in the lock:\n%s", locked)
	}
	return t.Flush()
}

func wrap(kind string, names []string) []string {
	if len(names) > 1 && !strings.Contains(kind, " ") {
		kind += "s"
	}
	lines := []string{kind + " " + names[0]}
	for _, name := range names[1:] {
		if last := &lines[len(lines)-1]; len(*last)+len(name) < namesWidth {
			*last += ", " + name
		} else {
			*last += ","
			lines = append(lines, "  "+name)
		}
	}
	return lines
}

func (d *differ) nameTenants(tenants []string) string {
	if len(tenants) == len(d.tenants) && len(tenants) > 1 {
		return "all"
	}
	return someOf(tenants)
}

func someOf(tenants []string) string {
	if len(tenants) > maxNamedTenants {
		return fmt.Sprintf("%s and %d more", strings.Join(tenants[:maxNamedTenants], ", "), len(tenants)-maxNamedTenants)
	}
	return strings.Join(tenants, ", ")
}
