package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"mcp-gateway/internal/combine"
	"mcp-gateway/internal/suggest"
	"mcp-gateway/internal/wildcard"
	"mcp-gateway/policy"
)

const (
	maxMembers = 100
	// longestSafeName is the longest name of a tool that no known client cuts. Cursor
	// takes 60 characters together with the server's name, such as "gateway".
	longestSafeName = 60 - len("gateway")
)

var mountKey = regexp.MustCompile(`^[a-z0-9-]{1,20}$`)

// A mount is one member of a combined route, as the file has it.
type mount struct {
	at         node
	path       string
	unprefixed bool
}

// mounts reads the mount key of a combined route.
func (d *decoder) mounts(n node) (all []mount) {
	for _, entry := range d.nonEmptyPairs(n) {
		if !mountKey.MatchString(entry.key.Value) {
			d.errorf(entry.name(), "a key under mount is 1 to 20 lower-case letters, digits or hyphens")
		}
		m := mount{at: entry}
		if entry.Kind == yaml.MappingNode {
			d.object(entry, fields{"route": set(&m.path, d.required(d.routePath)), "prefix": set(&m.unprefixed, d.negated)}, "route")
		} else {
			m.path = d.required(d.routePath)(entry)
		}
		all = append(all, m)
	}
	if len(all) > maxMembers {
		d.errorf(n, "this mounts %d routes, and the limit is %d", len(all), maxMembers)
		return nil
	}
	return all
}

// combine compiles the combined route at path. The policy must have been compiled.
func (d *decoder) combine(path string, mounts []mount, search bool) {
	f := d.file
	members := make([]*policy.RouteConfig, len(mounts))
	for i, m := range mounts {
		members[i] = d.mounted(m)
		if j := slices.Index(members, members[i]); j < i && members[i] != nil {
			d.errorf(m.at, "%s is already mounted as %s", m.path, mounts[j].at.key.Value)
		}
	}
	if slices.Contains(members, nil) || f.Policy.Route(path) == nil {
		return // the cause has been reported
	}
	r := combine.New(f.Policy.Route(path), search)
	for _, m := range mounts {
		r.Add(&combine.Member{Key: m.at.key.Value, Path: m.path, Prefixed: !m.unprefixed, Rules: f.Policy.Route(m.path)})
	}
	for i, m := range r.Members {
		d.checkListedNames(r, m, mounts[i].at, members[i])
		d.warnOfSharedURIs(mounts[i].at, members[i], r.Members[:i], members[:i])
	}
	f.Combined[path] = r
}

// mounted returns the route that m names, or nil if that cannot be a member.
func (d *decoder) mounted(m mount) *policy.RouteConfig {
	var plain []string
	for i := range d.file.Rules.Routes {
		route := &d.file.Rules.Routes[i]
		_, isCombined := d.file.Combined[route.Path]
		switch {
		case route.Path == m.path && isCombined:
			d.errorf(m.at, "%s is a combined route itself; mount its members here", m.path)
			return nil
		case route.Path == m.path:
			return route
		case !isCombined:
			plain = append(plain, route.Path)
		}
	}
	if m.path != "" {
		d.errorf(m.at, "there is no route %s%s", m.path, suggest.Hint(m.path, plain))
	}
	return nil
}

// checkListedNames claims the names of a member that has no prefix, and warns of names that are too long.
func (d *decoder) checkListedNames(r *combine.Route, m *combine.Member, at node, route *policy.RouteConfig) {
	var long []string
	for _, kind := range []string{"tool", "prompt"} {
		names, openPattern := d.file.allowedNames(route, kind)
		if openPattern != "" && !m.Prefixed {
			d.errorf(at, "prefix: false needs to know every name, but %s allows the %ss %q; set lock, or allow exact names", m.Path, kind, openPattern)
		}
		if kind == "tool" && slices.ContainsFunc(UpstreamsOf(route), d.file.ListsConnectTool) && !slices.Contains(names, ConnectTool) {
			names = append(names, ConnectTool)
		}
		for _, name := range names {
			if !m.Prefixed {
				if err := r.Claim(m, combine.Name{Kind: kind, Text: name}); err != nil {
					d.errorf(at, "%v; keep the prefix, or rename or deny it", err)
				}
			}
			if kind == "tool" && !r.Search && len(m.Listed(name)) > longestSafeName {
				long = append(long, m.Listed(name))
			}
		}
	}
	if long != nil {
		d.warnf(at, "some clients cut or drop a tool whose name is longer than %d characters; use a shorter key, or rename: %s", longestSafeName, strings.Join(long, ", "))
	}
}

// allowedNames returns the tools or prompts that route allows to anybody, as its
// clients see them. openPattern is a wildcard that may allow more, because no lock says what it matches.
func (f *File) allowedNames(route *policy.RouteConfig, kind string) (names []string, openPattern string) {
	var allowed, denied []string
	patterns := func(rule policy.RuleConfig) []string {
		return map[string][]string{"tool": rule.Tools, "prompt": rule.Prompts}[kind]
	}
	for _, rule := range route.Allow {
		allowed = append(allowed, patterns(rule)...)
	}
	for _, rule := range route.Deny {
		if rule.Who == nil && rule.Unless == nil && rule.Annotations == nil && !rule.AuditOnly {
			denied = append(denied, patterns(rule)...)
		}
	}
	isAllowed, isDenied := wildcard.Matcher(allowed), wildcard.Matcher(denied)
	for _, upstream := range UpstreamsOf(route) {
		offer, locked := f.Rules.Offers[upstream]
		candidates := allowed
		if locked {
			candidates = map[string][]string{"tool": slices.Sorted(maps.Keys(offer.Tools)), "prompt": offer.Prompts}[kind]
		}
		for _, name := range candidates {
			if !locked && strings.Contains(name, "*") {
				openPattern = cmp.Or(openPattern, name)
			} else if listed, ok := f.listedName(upstream, kind, name); ok && isAllowed(name) && !isDenied(name) {
				names = append(names, listed)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), openPattern
}

// UpstreamsOf returns the upstreams of a plain route, sorted. A combined route has none.
func UpstreamsOf(route *policy.RouteConfig) []string {
	if route.Upstream == "" {
		return nil
	}
	names := slices.AppendSeq([]string{route.Upstream}, maps.Values(route.Dedicated))
	slices.Sort(names)
	return slices.Compact(names)
}

var anyPlaceholder = regexp.MustCompile(`\{[^{}]*\}`)

// warnOfSharedURIs warns if an earlier member may take the reads of route.
func (d *decoder) warnOfSharedURIs(at node, route *policy.RouteConfig, earlier []*combine.Member, routes []*policy.RouteConfig) {
	// Comparing costs the product of the two counts, so only this many patterns of each route are compared.
	const mostCompared = 200
	patterns := func(route *policy.RouteConfig) (all []string) {
		for _, rule := range route.Allow {
			for _, pattern := range rule.Resources {
				all = append(all, anyPlaceholder.ReplaceAllString(pattern, "*"))
			}
		}
		return all[:min(len(all), mostCompared)]
	}
	own := patterns(route)
	for i, other := range routes {
		for _, theirs := range patterns(other) {
			if j := slices.IndexFunc(own, func(pattern string) bool { return wildcard.Overlap(pattern, theirs) }); j >= 0 {
				d.warnf(at, "the resources %q overlap %q of the earlier member %s, which gets every read that both allow; narrow one of them", own[j], theirs, earlier[i].Key)
				return
			}
		}
	}
}
