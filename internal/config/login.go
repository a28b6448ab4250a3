package config

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/store"
)

// MaxSessionLife is the longest that a session or a grant can be set to last.
const MaxSessionLife = 366 * 24 * time.Hour

// Login holds the settings under auth.login.
type Login struct {
	// Providers has one entry or more, each with another issuer.
	Providers []*Provider

	Broker          bool
	ClientDocuments bool
	RedirectHosts   []string // nil for any
	TokenLife       time.Duration
	// PersonalTokens is nil if users cannot make any.
	PersonalTokens *PersonalTokens

	Browser, Grant Lifetime
}

// Provider returns the provider of the issuer with this URL. It returns nil if
// there is none, or if l is nil.
func (l *Login) Provider(issuer string) *Provider {
	if l == nil {
		return nil
	}
	for _, p := range l.Providers {
		if p.Issuer.URL == issuer {
			return p
		}
	}
	return nil
}

// A Lifetime says when a session ends: after Idle without use, and after Max in any case.
type Lifetime struct{ Idle, Max time.Duration }

func (d *decoder) login(n node) {
	const day = 24 * time.Hour
	l := &Login{ClientDocuments: true, TokenLife: 10 * time.Minute, Browser: Lifetime{8 * time.Hour, day}, Grant: Lifetime{14 * day, 30 * day}}
	keys := fields{
		"providers":        func(n node) { d.providers(n, l) },
		"personal_tokens":  set(&l.PersonalTokens, d.personalTokens),
		"broker":           set(&l.Broker, d.boolean),
		"client_documents": set(&l.ClientDocuments, d.boolean),
		"redirect_hosts":   set(&l.RedirectHosts, eachOrNone(d, d.hostName)),
		"token_life":       set(&l.TokenLife, d.lifetime),
		"session_idle":     set(&l.Browser.Idle, d.lifetime),
		"session_max":      set(&l.Browser.Max, d.lifetime),
		"grant_idle":       set(&l.Grant.Idle, d.lifetime),
		"grant_max":        set(&l.Grant.Max, d.lifetime),
	}
	d.file.Login = l
	var found map[string]node
	d.finalChecks = append(d.finalChecks, func() { d.checkLogin(n, found) })

	single := &Provider{}
	listed := slices.ContainsFunc(d.pairs(n), func(value node) bool { return value.key.Value == "providers" })
	for key, read := range d.providerFields(single) {
		if listed {
			read = func(n node) { d.errorf(n.name(), "with providers, %s belongs in each entry of that list", key) }
		}
		keys[key] = read
	}
	if listed {
		found = d.object(n, keys)
		return
	}
	found = d.object(n, keys, "issuer", "client_id")
	d.addProvider(l, single, n, found)
}

func (d *decoder) hostName(n node) string {
	host := strings.ToLower(d.token(n))
	if strings.ContainsAny(host, "/:*") {
		d.errorf(n, "expected a host name such as vscode.dev, with no scheme, port or wildcard")
	}
	return host
}

func (d *decoder) lifetime(n node) time.Duration {
	life := d.duration(n)
	if life > MaxSessionLife || (life > 0 && life < 10*time.Second) {
		d.errorf(n, "expected a time from 10s to 366d")
	}
	return life
}

func (d *decoder) checkLogin(n node, found map[string]node) {
	f := d.file
	if u, err := url.Parse(f.PublicURL); err == nil && u.Scheme == "http" && !isLoopback(u) {
		d.warnf(n, "public_url is plain http, so the session cookie travels in the clear, and MCP clients will refuse to sign in")
	}
	for _, key := range []string{"client_documents", "redirect_hosts", "token_life", "grant_idle", "grant_max"} {
		usedByTokens := key == "token_life" && f.Login.PersonalTokens != nil
		if value, ok := found[key]; ok && !f.Login.Broker && !usedByTokens {
			d.warnf(value, "%s has no effect without broker: true", key)
		}
	}
}

func (d *decoder) introspection(n node) *authn.Introspection {
	i := &authn.Introspection{}
	if slices.ContainsFunc(d.file.Auth.Issuers, func(other authn.Issuer) bool { return other.Introspection != nil }) {
		d.errorf(n, "only one issuer can have this: an opaque token does not say whose it is, and would be shown to both")
	}
	d.object(n, fields{
		"client_id":     set(&i.ClientID, d.text),
		"client_secret": set(&i.ClientSecret, d.text),
		"url":           set(&i.URL, d.providerURL),
	}, "client_id", "client_secret")
	return i
}

func (d *decoder) store(n node) string {
	lacksFile := false
	text := store.ResolveFiles(d.text(n), func(path string) string {
		path = d.absolute(path)
		d.options.Observe(Input{Path: path})
		lacksFile = d.absent(path) || lacksFile
		return path
	})
	if _, err := store.OpenShared(text); text != "" && !lacksFile && err != nil {
		d.errorf(n, "%v", err)
	}
	d.finalChecks = append(d.finalChecks, func() {
		if d.file.Secrets == nil {
			d.errorf(n.name(), "a shared store needs secret, the same on every replica")
		}
	})
	return text
}
