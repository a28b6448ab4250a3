package config

import (
	"net/textproto"
	"regexp"
	"slices"
	"strings"
)

// This file reads the names of the headers that carry a credential, other than Authorization.

var credentialHeaderSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)

// A credential cannot travel in these headers, or in those that start with these
// prefixes. HTTP or the gateway gives them another meaning, and some are passed
// on to upstreams or written to the audit log.
var (
	reservedHeaders = []string{
		"Accept", "Accept-Encoding", "Baggage", "Connection", "Expect", "Host", "Keep-Alive", "Last-Event-Id", "Origin", "Range", "Te",
		"Traceparent", "Tracestate", "Trailer", "Transfer-Encoding", "Upgrade", "X-Forwarded-For", "X-Request-Id", "X-Tenant",
	}
	reservedHeaderPrefixes = []string{"Access-Control-", "Content-", "Mcp-", "Proxy-", "Sec-"}
)

// credentialHeader reads the name of a header, and returns it in canonical form.
func (d *decoder) credentialHeader(n node) string {
	name := textproto.CanonicalMIMEHeaderKey(d.text(n))
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case name == "":
	case !credentialHeaderSyntax.MatchString(name):
		d.errorf(n, "expected the name of a header, such as X-Api-Key, with no colon or value")
	case name == "Authorization":
		d.errorf(n, "Authorization is for bearer tokens, which only the gateway reads; name another header")
	case slices.Contains(reservedHeaders, name) || slices.ContainsFunc(reservedHeaderPrefixes, hasPrefix):
		d.errorf(n, "%s has another meaning to the gateway, and cannot carry a credential", name)
	}
	return name
}

// issuerHeader records that the issuer at url sends its JWTs in a header. found is the issuer's keys.
func (d *decoder) issuerHeader(url string, found map[string]node) {
	f, name := d.file, d.credentialHeader(found["header"])
	if name == "Cookie" {
		d.errorf(found["header"], "name the header that holds the JWT alone; for an application's cookie, use auth.delegate")
	}
	if n, ok := found["introspection"]; ok {
		d.errorf(n, "an issuer with a header sends JWTs, so it has no opaque tokens to ask about")
	}
	f.IssuerHeaders[url] = name
	if !slices.Contains(f.IngressHeaders, name) {
		f.IngressHeaders = append(f.IngressHeaders, name)
	}
}
