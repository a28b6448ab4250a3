package config

import (
	"regexp"
	"slices"

	"mcp-gateway/authn"
	"mcp-gateway/internal/delegate"
	"mcp-gateway/policy"
)

var delegateName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// delegate reads auth.delegate. The issuers must have been read.
func (d *decoder) delegate(n node) {
	f, c := d.file, &delegate.Config{Cache: delegate.DefaultCache}
	var limits policy.IssuerConfig
	found := d.object(n, fields{
		"name":    set(&c.Name, d.text),
		"url":     set(&c.URL, d.providerURL),
		"headers": set(&c.Headers, each(d, d.delegateHeader)),
		"cache":   set(&c.Cache, d.duration),
		"claims":  set(&c.Claims, d.delegateClaims),
		"tenants": decisive(set(&limits.Tenants, each(d, d.tenantName))),
		"roles":   decisive(set(&limits.Roles, eachOrNone(d, d.word))),
	}, "name", "url", "headers")
	if c.Name == "" {
		return
	}
	if !delegateName.MatchString(c.Name) {
		d.errorf(found["name"], "expected 1 to 64 letters, digits, dots, underscores or hyphens, such as app")
	}
	if c.Cache > delegate.MaxCache {
		d.errorf(found["cache"], "expected at most 1h: a user who has signed out is admitted for this long")
	}
	// The order and any repeats mean nothing, so they should not show in a diff.
	slices.Sort(c.Headers)
	c.Headers = slices.Compact(c.Headers)
	if len(c.Headers) > delegate.MaxHeaders {
		d.errorf(found["headers"], "expected at most %d headers", delegate.MaxHeaders)
	}
	if len(f.Auth.Issuers) > 0 && limits.Tenants == nil {
		d.errorf(n, `beside an issuer, the delegate must list the tenants that it may vouch for ("*" is all)`)
	}
	limits.URL = c.Issuer()
	if _, taken := f.IssuerURLs[limits.URL]; taken {
		d.errorf(n, "an issuer is already called %q", limits.URL)
	}
	f.IssuerURLs[limits.URL], f.Declared[limits.URL] = limits.URL, n.source()
	f.Delegate, f.Rules.Issuers = c, append(f.Rules.Issuers, limits)
}

func (d *decoder) delegateHeader(n node) string {
	name := d.credentialHeader(n)
	if slices.Contains(d.file.IngressHeaders, name) {
		d.errorf(n, "%s is an issuer's header, which decides alone, so the delegate would never get it", name)
	}
	return name
}

func (d *decoder) delegateClaims(n node) authn.ClaimNames {
	names := d.claimNames(n)
	if names.Audience != "" {
		d.errorf(n, "the delegate's answer is for this gateway alone, so it has no audience to check")
	}
	return names
}
