package config

import (
	"fmt"
	"slices"
	"strings"

	"mcp-gateway/policy"
)

// IsOpenIDScope reports whether OpenID Connect itself defines scope, as opposed to some API.
func IsOpenIDScope(scope string) bool {
	return slices.Contains([]string{"openid", "email", "profile", "offline_access"}, scope)
}

// A ScopePrefix is what a provider wants before an API's scope in a request, and
// leaves out in its tokens. At Entra, a client asks for api://APP/x and gets x.
type ScopePrefix string

// Add returns a scope of the policy as the provider must be asked for it.
func (p ScopePrefix) Add(scope string) string {
	if IsOpenIDScope(scope) {
		return scope
	}
	return string(p) + scope
}

// Remove returns a scope of the provider as the policy names it.
func (p ScopePrefix) Remove(scope string) string { return strings.TrimPrefix(scope, string(p)) }

// AdvertisedScopes returns a route's scopes as clients must ask for them. The
// metadata has only one list, so it is for the first authorization server, which
// is the one that clients pick. The broker takes scopes as the policy names them.
func (f *File) AdvertisedScopes(scopes []string) []string {
	if len(f.Advertised) == 0 || (f.Login != nil && f.Login.Broker) {
		return scopes
	}
	advertised := slices.Clone(scopes)
	for i, scope := range scopes {
		advertised[i] = ScopePrefix(f.ScopePrefixes[f.Advertised[0]]).Add(scope)
	}
	return advertised
}

// checkScopePrefixes warns of each advertised issuer whose clients would be told the wrong scopes.
func (d *decoder) checkScopePrefixes() {
	f := d.file
	if f.Login != nil && f.Login.Broker {
		return
	}
	for _, issuer := range f.Advertised {
		if first := f.Advertised[0]; f.ScopePrefixes[issuer] != f.ScopePrefixes[first] {
			message := fmt.Sprintf("clients are told of scopes with the scope_prefix of the first issuer (%s), and this one's differs; "+
				"set advertise: false on one of the two", f.Declared[first])
			d.problems = append(d.problems, policy.Problem{Source: f.Declared[issuer], Message: message, Warning: true})
		}
	}
}
