package config

import (
	"maps"
	"slices"

	"mcp-gateway/policy"
)

// Access lists all that c may use on the route at path, which must exist. The
// names are those that clients see, so a renamed tool has its new one.
func (f *File) Access(path string, c *policy.Caller) (all []policy.Access) {
	route := f.Policy.Route(path)
	admission := route.Admit(c)
	if !admission.Allowed {
		return nil
	}
	own, o := route.Access(c), f.Overlays[admission.Upstream]
	if !o.Renames() {
		return own
	}
	// A wildcard that allows a renamed tool does not show its new name.
	for _, name := range slices.Sorted(maps.Keys(o.Tools)) {
		shown := slices.ContainsFunc(own, func(a policy.Access) bool { return a.Kind == "tool" && a.Name == name })
		if access, ok := route.AccessTo(c, "tool", name); ok && !shown && o.Tools[name].Name != "" {
			own = append(own, access)
		}
	}
	for _, access := range own {
		reachable := true
		if access.Kind == "tool" {
			access.Name, reachable = o.Listed(access.Name)
		}
		if reachable {
			all = append(all, access)
		}
	}
	return all
}

// AccessTo is Access for one name. It reports false if c may not use it.
func (f *File) AccessTo(path string, c *policy.Caller, kind, name string) (access policy.Access, ok bool) {
	route := f.Policy.Route(path)
	own := name
	if kind == "tool" {
		if own, ok = f.Overlays[route.Admit(c).Upstream].Resolve(name); !ok {
			return access, false
		}
	}
	access, ok = route.AccessTo(c, kind, own)
	access.Name = name
	return access, ok
}
