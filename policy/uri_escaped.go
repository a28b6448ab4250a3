package policy

import (
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/mcp"
)

// Servers differ on whether an encoded slash, dot or percent sign is decoded
// before a URI is split. A rule could therefore see another resource than the
// server does, and such a URI is refused. The exception is a caller who is
// allowed "*" and is denied nothing under the URI's scheme. That caller may read
// branch://feature%2Flogin however the server decodes it.

// maxDecodings bounds how often a URI may have been encoded.
const maxDecodings = 4

var plainScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:`)

// escapedURIRules holds the entries of a route that decide about escaped URIs.
type escapedURIRules struct {
	// allowAll holds the allow entries that have the resource pattern "*".
	allowAll []*nameRule
	// denyByScheme holds the deny entries by the scheme of each resource
	// pattern, or under "" if the pattern does not spell one.
	denyByScheme map[string][]*nameRule
	// widest is about the most entries that one URI has to try.
	widest int
}

// newEscapedURIRules files the entries of r that keep accepts.
func newEscapedURIRules(r *Route, keep func(*entry) bool) escapedURIRules {
	b := escapedURIRules{denyByScheme: map[string][]*nameRule{}}
	for i := range r.allow {
		if slices.Contains(r.config.Allow[i].Resources, "*") && keep(&r.allow[i].entry) {
			b.allowAll = append(b.allowAll, &r.allow[i])
		}
	}
	for i := range r.deny {
		rule := &r.deny[i]
		if !keep(&rule.entry) {
			continue
		}
		for _, p := range rule.resources {
			// A pattern with a placeholder denies every resource to a caller who lacks the value.
			scheme := ""
			if p.exact != nil {
				scheme = mcp.Loosen(plainScheme.FindString(p.exact[0]))
			}
			if rules := b.denyByScheme[scheme]; len(rules) == 0 || rules[len(rules)-1] != rule {
				b.denyByScheme[scheme] = append(rules, rule)
			}
		}
	}
	if b.allowAll != nil {
		for _, rules := range b.denyByScheme {
			b.widest = max(b.widest, len(rules))
		}
		b.widest += len(b.allowAll)
	}
	return b
}

// permitEscaped decides a URI that is not safe as it is spelled.
func (r *Route) permitEscaped(c *Caller, t target) Decision {
	scheme := mcp.Loosen(plainScheme.FindString(t.name))
	i := slices.IndexFunc(r.escapedURIRules.allowAll, func(rule *nameRule) bool { return rule.covers(c) == yes })
	if i < 0 || scheme == "" || !safeOnceDecoded(t.name) {
		return t.refuse(ReasonUnsafeURI, Rule{})
	}
	d := Decision{Allowed: true, Reason: ReasonAllowed, Name: t.name, Rule: r.escapedURIRules.allowAll[i].rule}
	for _, key := range []string{scheme, ""} {
		for _, rule := range r.escapedURIRules.denyByScheme[key] {
			if rule.covers(c) == no {
				continue
			}
			refusal := t.refuse(ReasonUnsafeURI, rule.rule)
			if !rule.auditOnly {
				return refusal
			}
			d.WouldRefuse = &refusal
		}
	}
	return d
}

// safeOnceDecoded reports whether escapes are all that makes uri unsafe: however
// often it is decoded, it has no dot segment, backslash or control character.
func safeOnceDecoded(uri string) bool {
	for range maxDecodings {
		if _, safe := newURITarget(strings.ReplaceAll(uri, "%", "_")); !safe {
			return false
		}
		decoded := decodeURI(uri)
		if decoded == uri {
			return true
		}
		uri = decoded
	}
	return false
}
