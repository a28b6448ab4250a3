package config

import (
	"slices"
	"strings"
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
