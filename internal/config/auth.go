package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/url"
	"strings"

	"mcp-gateway/authn"
	"mcp-gateway/internal/claims"
	"mcp-gateway/policy"
)

// MinToken is the shortest static token that the file may hold in the clear.
const MinToken = 16

func (d *decoder) auth(n node) {
	auth := &d.file.Auth
	before := len(d.problems)
	d.file.ScopePrefixes, d.file.IssuerHeaders = map[string]string{}, map[string]string{}
	lineByHash := map[[sha256.Size]byte]int{}
	found := d.object(n, fields{
		"login":    func(node) {}, // read below, once the issuers are known
		"delegate": func(node) {}, // likewise
		"issuers":  func(node) {}, // read below, once it is known whether there is a delegate
		"tokens":   set(&auth.Tokens, eachOrNone(d, func(n node) authn.StaticToken { return d.staticToken(n, lineByHash) })),
	})
	delegate, delegates := found["delegate"]
	if issuers, ok := found["issuers"]; ok {
		for _, item := range d.list(issuers) {
			d.issuer(item, len(d.list(issuers)) > 1 || delegates)
		}
	}
	if login, ok := found["login"]; ok {
		d.login(login)
	}
	// The delegate is declared last, so that auth.login cannot name it as its issuer.
	if delegates {
		d.delegate(delegate)
	}
	d.checkScopePrefixes()
	if len(auth.Tokens)+len(auth.Issuers) == 0 && !delegates && len(d.problems) == before {
		d.errorf(n, "nobody could call: add tokens (see `mcp-gateway token`) or issuers")
	}
}

func (d *decoder) staticToken(n node, lineByHash map[[sha256.Size]byte]int) (t authn.StaticToken) {
	found := d.object(n, fields{
		"subject": set(&t.Subject, d.text),
		"tenant":  decisive(set(&t.Tenants, each(d, d.oneTenant))),
		"roles":   set(&t.Roles, eachOrNone(d, d.word)),
		"scopes":  set(&t.Scopes, eachOrNone(d, d.scope)),
		"claims":  set(&t.Claims, d.jsonObject(d.text)),
		"expires": set(&t.Expires, d.timestamp),
		"sha256":  set(&t.SHA256, d.digest),
		"token":   set(&t.SHA256, d.clearToken),
	}, "subject")
	_, hashed := found["sha256"]
	if _, inClear := found["token"]; hashed == inClear && len(found) > 0 {
		d.errorf(n, "a token needs either sha256 or token")
	} else if line, taken := lineByHash[t.SHA256]; taken && t.SHA256 != [sha256.Size]byte{} {
		d.errorf(n, "this is the same token as on line %d", line)
	}
	lineByHash[t.SHA256] = n.Line
	d.finalChecks = append(d.finalChecks, func() { d.checkToken(n, t) })
	return t
}

func (d *decoder) checkToken(n node, t authn.StaticToken) {
	if t.Subject == "" {
		return // already reported
	}
	id, err := t.Identity()
	if err != nil {
		d.errorf(n, "%v", err)
	} else if t.Tenants == nil && len(d.problems) == 0 {
		if _, decision := d.file.Policy.Settle(id, ""); decision.Reason == policy.ReasonNoTenant {
			d.warnf(n, "the token of %s is in no tenant, so all its calls are refused; give it a tenant", t.Subject)
		}
	}
}

func (d *decoder) oneTenant(n node) string {
	id := d.tenantName(n)
	if id == policy.AnyTenant {
		d.errorf(n, `name a tenant, not "*"`)
	}
	return id
}

func (d *decoder) digest(n node) [sha256.Size]byte {
	text := d.text(n)
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		if text != "" {
			d.errorf(n, "expected 64 hex digits, as `mcp-gateway token` prints them")
		}
		// The file will not be served. A unique stand-in avoids a false report of a repeated token.
		return sha256.Sum256([]byte(n.source().String()))
	}
	return [sha256.Size]byte(sum)
}

func (d *decoder) clearToken(n node) [sha256.Size]byte {
	token := d.text(n)
	if token != "" && (len(token) < MinToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })) {
		d.errorf(n, "a token needs %d or more printable ASCII characters and no spaces; make one with `mcp-gateway token`", MinToken)
	}
	return sha256.Sum256([]byte(token))
}

func (d *decoder) scope(n node) string {
	scope := d.token(n)
	if strings.ContainsFunc(scope, func(r rune) bool { return r == '"' || r == '\\' || r > '~' }) {
		d.errorf(n, "a scope is printable ASCII without quotes or backslashes")
	}
	return scope
}

func (d *decoder) issuer(n node, several bool) {
	var issuer authn.Issuer
	var limits policy.IssuerConfig
	var name, scopePrefix string
	var hidden bool
	found := d.object(n, fields{
		"url":           set(&issuer.URL, d.text),
		"name":          set(&name, d.word),
		"audience":      set(&issuer.Audience, each(d, d.word)),
		"discovery_url": set(&issuer.DiscoveryURL, d.providerURL),
		"scope_prefix":  set(&scopePrefix, d.scope),
		"jwks_url":      set(&issuer.JWKSURL, d.providerURL),
		"jwks_file":     set(&issuer.JWKSFile, d.path),
		"ca_file":       set(&issuer.CAFile, d.path),
		"claims":        set(&issuer.Claims, d.claimNames),
		"tenants":       decisive(set(&limits.Tenants, each(d, d.tenantName))),
		"roles":         decisive(set(&limits.Roles, eachOrNone(d, d.word))),
		"trust_email":   set(&issuer.TrustEmail, d.boolean),
		"id_tokens":     set(&issuer.IDTokens, d.boolean),
		"introspection": set(&issuer.Introspection, d.introspection),
		"header":        func(node) {}, // read below, once the URL is known
		"advertise":     set(&hidden, d.negated),
	}, "url")
	if issuer.URL == "" {
		return
	}
	if issuer.JWKSURL != "" && issuer.JWKSFile != "" {
		d.errorf(found["jwks_file"], "give jwks_url or jwks_file, not both")
	} else if issuer.JWKSURL == "" && issuer.JWKSFile == "" && issuer.DiscoveryURL == "" {
		d.providerURL(found["url"])
	}
	if several && limits.Tenants == nil {
		d.errorf(n, `with several issuers, each must list the tenants that it may vouch for ("*" is all)`)
	}
	for _, key := range []string{issuer.URL, cmp.Or(name, issuer.URL)} {
		if _, taken := d.file.IssuerURLs[key]; taken {
			d.errorf(n, "another issuer is already called %q", key)
		}
	}
	d.file.IssuerURLs[issuer.URL], d.file.IssuerURLs[cmp.Or(name, issuer.URL)] = issuer.URL, issuer.URL
	d.checkIssuer(n, found, issuer)
	limits.URL, d.file.Declared[issuer.URL] = issuer.URL, n.source()
	d.file.Auth.Issuers, d.file.Rules.Issuers = append(d.file.Auth.Issuers, issuer), append(d.file.Rules.Issuers, limits)
	if scopePrefix != "" {
		d.file.ScopePrefixes[issuer.URL] = scopePrefix
	}
	if _, fromIngress := found["header"]; fromIngress {
		d.issuerHeader(issuer.URL, found)
		if advertise, ok := found["advertise"]; ok && !hidden {
			d.errorf(advertise, "clients would send this issuer's tokens as bearers, and they count only in its header")
		}
	} else if !hidden && strings.HasPrefix(issuer.URL, "http") {
		d.file.Advertised = append(d.file.Advertised, issuer.URL)
	}
}

// checkIssuer builds the issuer as the gateway will, to learn what it would
// refuse. An offline load does without key files that are not there.
func (d *decoder) checkIssuer(at node, found map[string]node, issuer authn.Issuer) {
	for _, path := range []string{issuer.JWKSFile, issuer.CAFile} {
		if d.absent(path) {
			return
		}
	}
	if d.failed() || d.lacks(found["url"]) || d.lacks(found["jwks_url"]) || d.lacks(found["discovery_url"]) {
		return
	}
	if _, err := authn.NewVerifier(authn.Config{Issuers: []authn.Issuer{issuer}}, authn.Options{}); err != nil {
		d.errorf(at, "%v", err)
	}
}

// providerURL reads a URL that keys or identities come from.
func (d *decoder) providerURL(n node) string {
	text := d.url(n)
	if u, err := url.Parse(text); err == nil && u.Scheme == "http" && !isLoopback(u) {
		d.warnf(n, "this is plain http: whoever is on the way to it can forge callers")
	}
	return text
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

func (d *decoder) claimNames(n node) (names authn.ClaimNames) {
	d.object(n, fields{
		"subject":  set(&names.Subject, d.claimPath),
		"tenant":   set(&names.Tenant, d.claimPath),
		"roles":    set(&names.Roles, d.claimPath),
		"groups":   set(&names.Groups, d.claimPath),
		"email":    set(&names.Email, d.claimPath),
		"audience": set(&names.Audience, d.claimPath),
	})
	return names
}

func (d *decoder) claimPath(n node) string {
	text := d.text(n)
	if _, err := claims.ParsePath(text); text != "" && err != nil {
		d.errorf(n, "%v", err)
	}
	return text
}
