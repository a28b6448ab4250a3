package config

import (
	"maps"
	"slices"

	"mcp-gateway/internal/combine"
	"mcp-gateway/policy"
)

// This file says what a caller may use under the names that clients see. Those
// differ from the policy's where a tool is renamed, or a combined route adds a prefix.

// listedName returns what clients call an upstream's tool, prompt or other target. ok is false if no name reaches it.
func (f *File) listedName(upstream, kind, own string) (name string, ok bool) {
	if kind != "tool" {
		return own, true
	}
	return f.Overlays[upstream].Listed(own)
}

// Access lists all that c may use on the route at path, which must exist.
func (f *File) Access(path string, c *policy.Caller) (all []policy.Access) {
	route, combined := f.Policy.Route(path), f.Combined[path]
	admission := route.Admit(c)
	if !admission.Allowed {
		return nil
	}
	if combined != nil {
		for _, m := range combined.Members {
			for _, access := range f.Access(m.Path, c) {
				if access.Kind == "tool" || access.Kind == "prompt" {
					access.Name = m.Listed(access.Name)
				}
				all = append(all, access)
			}
		}
		return all
	}
	own := route.Access(c)
	if o := f.Overlays[admission.Upstream]; o.Renames() {
		// A wildcard that allows a renamed tool does not show its new name.
		for _, name := range slices.Sorted(maps.Keys(o.Tools)) {
			shown := slices.ContainsFunc(own, func(a policy.Access) bool { return a.Kind == "tool" && a.Name == name })
			if access, ok := route.AccessTo(c, "tool", name); ok && !shown && o.Tools[name].Name != "" {
				own = append(own, access)
			}
		}
	}
	for _, access := range own {
		var reachable bool
		if access.Name, reachable = f.listedName(admission.Upstream, access.Kind, access.Name); reachable {
			all = append(all, access)
		}
	}
	return all
}

// AccessTo is Access for one name. It reports false if c may not use it.
func (f *File) AccessTo(path string, c *policy.Caller, kind, name string) (access policy.Access, ok bool) {
	route, combined := f.Policy.Route(path), f.Combined[path]
	admission := route.Admit(c)
	switch {
	case !admission.Allowed:
	case combined == nil && kind == "tool":
		if own, known := f.Overlays[admission.Upstream].Resolve(name); known {
			access, ok = route.AccessTo(c, kind, own)
		}
	case combined == nil:
		access, ok = route.AccessTo(c, kind, name)
	case kind == "tool" || kind == "prompt":
		if m, unprefixed := combined.Resolve(combine.Name{Kind: kind, Text: name}); m != nil {
			access, ok = f.AccessTo(m.Path, c, kind, unprefixed)
		}
	default:
		for _, m := range combined.Members {
			if access, ok = m.Rules.AccessTo(c, kind, name); ok {
				break
			}
		}
	}
	access.Name = name
	return access, ok
}

// ScopesOf returns the scopes that a client should ask for to use all of route. For
// a combined route, those are its members' as well as its own.
func (f *File) ScopesOf(route *policy.RouteConfig) []string {
	combined := f.Combined[route.Path]
	if combined == nil {
		return route.Scopes
	}
	scopes := slices.Clone(route.Scopes)
	for _, m := range combined.Members {
		member, _ := f.Route(m.Path) // loading has checked that it is there
		for _, scope := range member.Scopes {
			if !slices.Contains(scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	return scopes
}
