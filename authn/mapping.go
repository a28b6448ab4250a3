package authn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcp-gateway/internal/claims"
)

// Identity maps claims that are already verified, such as an ID token's after
// a login. It checks their shape, and not their issuer, audience or expiry.
func (i Issuer) Identity(claims json.RawMessage) (*Identity, error) {
	m, err := newMapping(i)
	if err != nil {
		return nil, &Error{Reason: reasonClaims, Err: err}
	}
	return m.identity(bytes.Clone(claims))
}

// A mapping turns one issuer's claims into identities.
type mapping struct {
	issuer     string
	trustEmail bool

	subject, tenant, roles, groups, email, audience claims.Path
}

func newMapping(i Issuer) (*mapping, error) {
	var errs []error
	path := func(name, fallback string) claims.Path {
		p, err := claims.ParsePath(cmp.Or(name, fallback))
		errs = append(errs, err)
		return p
	}
	m := &mapping{
		issuer:     i.URL,
		trustEmail: i.TrustEmail,
		subject:    path(i.Claims.Subject, "sub"),
		tenant:     path(i.Claims.Tenant, "tenant"),
		roles:      path(i.Claims.Roles, "roles"),
		groups:     path(i.Claims.Groups, "groups"),
		email:      path(i.Claims.Email, "email"),
		audience:   path(i.Claims.Audience, "aud"),
	}
	return m, errors.Join(errs...)
}

// identity maps claims to an Identity. A claim of the wrong shape is an error,
// because treating it as absent would widen access. Without tenants, roles
// apply in every tenant. Without roles or groups, a deny rule that names them
// does not match.
func (m *mapping) identity(raw []byte) (*Identity, error) {
	if err := claims.Check(raw); err != nil {
		return nil, refuse(reasonClaims, "the claims cannot be read: %w", err)
	}
	id := &Identity{Issuer: m.issuer, Claims: raw}
	for _, read := range []func(*Identity) error{
		m.readSubject, m.readTenants, m.readRoles, m.readGroups, m.readEmail, readScopes, readExpiry,
	} {
		if err := read(id); err != nil {
			return nil, &Error{Reason: reasonClaims, Err: err}
		}
	}
	return id, nil
}

func (m *mapping) readSubject(id *Identity) error {
	raw, _ := m.subject.Lookup(id.Claims)
	values, ok := claims.Strings(raw)
	if !ok || !isName(raw) || values[0] == "" {
		return fmt.Errorf("the subject claim %q must be a string that is not empty", m.subject)
	}
	id.Subject = values[0]
	return nil
}

func (m *mapping) readTenants(id *Identity) (err error) {
	if leftOut(id.Claims, m.tenant) {
		return fmt.Errorf("the provider left the tenant claim %q out for its size", m.tenant)
	}
	if id.Tenants, err = namesAt(id.Claims, m.tenant, "tenant"); err == nil {
		return nil
	}
	raw, _ := m.tenant.Lookup(id.Claims)
	var ok bool
	if id.Tenants, ok = organisations(raw); !ok {
		return fmt.Errorf("%w, or a map of organisation to object", err)
	}
	return nil
}

// organisations returns the keys of {"acme": {"id": "42"}}, which is how Keycloak
// names a user's organisations. It also reads a list of such maps and plain names.
// Each value must be an object, or {"id": "42"} would name the tenant "id".
func organisations(raw []byte) (tenants []string, ok bool) {
	for _, item := range items(raw) {
		if isName(item) {
			name, _ := claims.Strings(item)
			tenants = append(tenants, name...)
			continue
		}
		var byName map[string]json.RawMessage
		if json.Unmarshal(item, &byName) != nil || byName == nil {
			return nil, false
		}
		for name, attributes := range byName {
			if attributes[0] != '{' {
				return nil, false
			}
			tenants = append(tenants, name)
		}
	}
	slices.Sort(tenants)
	return slices.Compact(tenants), true
}

func (m *mapping) readRoles(id *Identity) (err error) {
	if leftOut(id.Claims, m.roles) {
		return fmt.Errorf("the provider left the roles claim %q out for its size", m.roles)
	}
	if id.Roles, err = namesAt(id.Claims, m.roles, "roles"); err == nil {
		return nil
	}
	raw, _ := m.roles.Lookup(id.Claims)
	var ok bool
	if id.TenantRoles, ok = rolesByTenant(raw); !ok {
		return fmt.Errorf("%w, or a map of role to organisations", err)
	}
	return nil
}

// rolesByTenant inverts {"ROLE": {"ORGANISATION": "domain"}}. A role's
// organisations may also be a name or a list of names.
func rolesByTenant(raw []byte) (map[string][]string, bool) {
	var byRole map[string]json.RawMessage
	if json.Unmarshal(raw, &byRole) != nil {
		return nil, false
	}
	byTenant := map[string][]string{}
	for _, role := range slices.Sorted(maps.Keys(byRole)) {
		tenants, ok := names(byRole[role])
		if !ok {
			var domains map[string]string
			if json.Unmarshal(byRole[role], &domains) != nil {
				return nil, false
			}
			tenants = slices.Collect(maps.Keys(domains))
		}
		for _, tenant := range tenants {
			byTenant[tenant] = append(byTenant[tenant], role)
		}
	}
	return byTenant, true
}

func (m *mapping) readGroups(id *Identity) (err error) {
	id.GroupsUnknown = leftOut(id.Claims, m.groups) || groupsLeftOut(id.Claims)
	id.Groups, err = namesAt(id.Claims, m.groups, "groups")
	return err
}

// leftOut reports whether the token says that the claim at p is kept elsewhere.
func leftOut(raw []byte, p claims.Path) bool {
	elsewhere, ok := claims.Member(raw, "_claim_names")
	_, listed := p.Lookup(elsewhere)
	parentListed := ok && p.Obstructed(elsewhere)
	return listed || parentListed || (p.String() == "groups" && groupsLeftOut(raw))
}

// groupsLeftOut reports whether the token has either of the markers that Entra
// sends when a user has too many groups.
func groupsLeftOut(raw []byte) bool {
	elsewhere, _ := claims.Member(raw, "_claim_names")
	_, listed := claims.Member(elsewhere, "groups")
	flag, flagged := textOf(raw, "hasgroups")
	return listed || (flagged && flag != "false")
}

func (m *mapping) readEmail(id *Identity) error {
	raw, ok := m.email.Lookup(id.Claims)
	if !ok {
		return nil
	}
	if json.Unmarshal(raw, &id.Email) != nil {
		return fmt.Errorf("the email claim %q must be a string", m.email)
	}
	// email_verified applies only to the address in the standard "email" claim.
	standard, _ := textOf(id.Claims, "email")
	if verified, said := textOf(id.Claims, "email_verified"); said && id.Email == standard {
		id.EmailVerified = verified == "true"
	} else {
		id.EmailVerified = m.trustEmail
	}
	id.EmailVerified = id.EmailVerified && id.Email != ""
	return nil
}

func readScopes(id *Identity) error {
	for _, key := range []string{"scope", "scp"} {
		raw, ok := claims.Member(id.Claims, key)
		if !ok {
			continue
		}
		if id.Scopes, ok = names(raw); !ok {
			return fmt.Errorf("the claim %q must be a string or a list of strings", key)
		}
		if isName(raw) {
			id.Scopes = strings.FieldsFunc(id.Scopes[0], func(r rune) bool { return r == ' ' })
		}
		break
	}
	return nil
}

func readExpiry(id *Identity) (err error) {
	id.Expires, err = timeOf(id.Claims, "exp")
	return err
}

// timeOf reads seconds since 1970, or returns zero if the key is absent.
func timeOf(object []byte, key string) (time.Time, error) {
	const endOfYear9999 = 253402300799
	raw, ok := claims.Member(object, key)
	if !ok {
		return time.Time{}, nil
	}
	seconds, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || seconds < 0 || seconds > endOfYear9999 {
		return time.Time{}, fmt.Errorf("the claim %q must be a number of seconds since 1970", key)
	}
	return time.Unix(int64(seconds), 0).UTC(), nil
}

// textOf returns a member's text: a string's content, or another value's JSON.
func textOf(object []byte, key string) (string, bool) {
	raw, ok := claims.Member(object, key)
	var text string
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return text, ok
}

// namesAt returns the names at p, or none if the claim is absent.
func namesAt(object []byte, p claims.Path, what string) ([]string, error) {
	raw, found := p.Lookup(object)
	if !found && !p.Obstructed(object) {
		return nil, nil
	}
	values, ok := names(raw)
	if !ok {
		return nil, fmt.Errorf("the %s claim %q must be a string or a list of strings", what, p)
	}
	return values, nil
}

// names reads a name or a list of names.
func names(raw []byte) ([]string, bool) {
	for _, item := range items(raw) {
		if !isName(item) {
			return nil, false
		}
	}
	return claims.Strings(raw)
}

// items returns the items of a list, or any other value as the only item.
func items(raw []byte) (list []json.RawMessage) {
	if json.Unmarshal(raw, &list) != nil {
		return []json.RawMessage{raw}
	}
	return list
}

// isName reports whether raw is a string, or a number, as many ids are.
func isName(raw []byte) bool {
	return len(raw) > 0 && strings.IndexByte(`"-0123456789`, raw[0]) >= 0
}
