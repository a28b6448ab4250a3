package inspect

import (
	"iter"
	"maps"
	"slices"

	"mcp-gateway/authn"
	"mcp-gateway/internal/config"
	"mcp-gateway/policy"
)

// This file chooses the callers in whose name the commands list a server's tools.

// checkSubject is the subject that upstreams see, unless --as names another.
const checkSubject = "mcp-gateway-check"

// A CallerError says that the caller of --as cannot be read.
type CallerError struct{ error }

// readLister reads the text of --as. The question has no caller if that is empty.
func readLister(f *config.File, as string) (named config.Question, _ error) {
	if as != "" {
		if err := f.ReadCaller(as, &named); err != nil {
			return named, CallerError{err}
		}
	}
	return named, nil
}

// listers returns a caller to list tools as, for each upstream of route.
func listers(f *config.File, route *policy.RouteConfig, named config.Question) map[string]*policy.Caller {
	callers := map[string]*policy.Caller{}
	ownTenantOnly := named.As != nil && (named.As.Tenants != nil || named.Chooses != "")
	for caller := range candidates(f, route, named, ownTenantOnly) {
		if d := f.Policy.Route(route.Path).Admit(caller); d.Allowed && callers[d.Upstream] == nil {
			callers[d.Upstream] = caller
		}
	}
	return callers
}

// surveyors returns callers of two tenants who reach an upstream, or of one if
// there are no more. An upstream that nobody reaches is listed for any tenant.
func surveyors(f *config.File, upstream string, named config.Question) (callers []*policy.Caller) {
	for i := range f.Rules.Routes {
		route := &f.Rules.Routes[i]
		if !slices.Contains(config.UpstreamsOf(route), upstream) {
			continue
		}
		for caller := range candidates(f, route, named, false) {
			d := f.Policy.Route(route.Path).Admit(caller)
			if !d.Allowed || d.Upstream != upstream || (callers != nil && callers[0].Tenant == caller.Tenant) {
				continue
			}
			if callers = append(callers, caller); len(callers) == 2 {
				return callers
			}
		}
	}
	if callers == nil {
		for caller := range candidates(f, &policy.RouteConfig{}, named, false) {
			return []*policy.Caller{caller}
		}
	}
	return callers
}

// candidates yields callers whom route might admit.
//
// If named has a caller, it comes first, and then, unless ownTenantOnly is set, again
// in each tenant of the file. Otherwise the caller is made up, with every role that
// the route's allow rules name, since a server may list different tools by role.
func candidates(f *config.File, route *policy.RouteConfig, named config.Question, ownTenantOnly bool) iter.Seq[*policy.Caller] {
	return func(yield func(*policy.Caller) bool) {
		try := func(id authn.Identity, chooses string) (more bool) {
			caller, d := f.Policy.Settle(&id, chooses)
			return !d.Allowed || yield(caller)
		}
		id, issuers := madeUpCaller(route), append([]string{authn.StaticIssuer}, slices.Sorted(maps.Values(f.IssuerURLs))...)
		if named.As != nil {
			id, issuers = *named.As, []string{named.As.Issuer}
			if id.Scopes == nil {
				id.Scopes = route.Scopes
			}
			if !try(id, named.Chooses) || ownTenantOnly {
				return
			}
		}
		tenants := slices.Concat(route.Tenants, slices.Sorted(maps.Keys(route.Dedicated)))
		for _, t := range f.Rules.Tenants {
			tenants = append(tenants, t.ID)
		}
		// The last two stand for the tenants that "*" admits.
		for _, tenant := range append(tenants, policy.DefaultTenant, checkSubject) {
			for _, issuer := range issuers {
				id.Issuer, id.Tenants = issuer, []string{tenant}
				if !try(id, tenant) {
					return
				}
			}
		}
	}
}

func madeUpCaller(route *policy.RouteConfig) authn.Identity {
	id := authn.Identity{Subject: checkSubject, Email: checkSubject + "@example.invalid", EmailVerified: true, Scopes: route.Scopes, Claims: []byte("{}")}
	for _, rule := range route.Allow {
		for _, selector := range rule.Who {
			id.Roles = append(id.Roles, selector.Roles...)
		}
	}
	return id
}
