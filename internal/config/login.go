package config

import (
	"cmp"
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
	Issuer                 authn.Issuer
	ClientID, ClientSecret string
	ClientAuth             ClientAuth
	// Scopes is nil to ask for the usual scopes that the provider supports.
	Scopes          []string
	ScopePrefix     ScopePrefix // the issuer's
	AuthorizeParams map[string]string
	// UserInfo adds the claims of the provider's UserInfo endpoint to the ID token's.
	UserInfo bool

	Broker          bool
	ClientDocuments bool
	RedirectHosts   []string // nil for any
	TokenLife       time.Duration

	Browser, Grant Lifetime
}

// A ClientAuth is how the client's secret is sent to the token endpoint. The
// zero value leaves the choice to the provider's discovery document.
type ClientAuth string

// The values of client_auth.
const (
	ClientAuthBasic ClientAuth = "basic"
	ClientAuthPost  ClientAuth = "post"
)

// A Lifetime says when a session ends: after Idle without use, and after Max in any case.
type Lifetime struct{ Idle, Max time.Duration }

// reservedParams are the parameters of an authorization request that authorize_params cannot set.
var reservedParams = []string{
	"client_id", "code_challenge", "code_challenge_method", "nonce", "redirect_uri", "request", "request_uri",
	"response_mode", "response_type", "scope", "state",
}

func (d *decoder) login(n node) {
	const day = 24 * time.Hour
	l := &Login{ClientDocuments: true, TokenLife: 10 * time.Minute, Browser: Lifetime{8 * time.Hour, day}, Grant: Lifetime{14 * day, 30 * day}}
	found := d.object(n, fields{
		"issuer":        set(&l.Issuer, d.loginIssuer),
		"client_id":     set(&l.ClientID, d.text),
		"client_secret": set(&l.ClientSecret, d.text),
		"client_auth":   func(n node) { l.ClientAuth = ClientAuth(d.choice(string(ClientAuthBasic), string(ClientAuthPost))(n)) },
		"userinfo":      set(&l.UserInfo, d.boolean),
		"scopes":        set(&l.Scopes, each(d, d.scope)),
		"authorize_params": func(n node) {
			l.AuthorizeParams = map[string]string{}
			for _, value := range d.pairs(n) {
				l.AuthorizeParams[value.key.Value] = d.text(value)
				if slices.Contains(reservedParams, value.key.Value) {
					d.errorf(value, "the gateway sets this parameter itself")
				}
			}
		},
		"broker":           set(&l.Broker, d.boolean),
		"client_documents": set(&l.ClientDocuments, d.boolean),
		"redirect_hosts":   set(&l.RedirectHosts, eachOrNone(d, d.hostName)),
		"token_life":       set(&l.TokenLife, d.lifetime),
		"session_idle":     set(&l.Browser.Idle, d.lifetime),
		"session_max":      set(&l.Browser.Max, d.lifetime),
		"grant_idle":       set(&l.Grant.Idle, d.lifetime),
		"grant_max":        set(&l.Grant.Max, d.lifetime),
	}, "issuer", "client_id")
	if l.Scopes != nil && !slices.Contains(l.Scopes, "openid") {
		l.Scopes = slices.Insert(l.Scopes, 0, "openid")
	}
	l.ScopePrefix = ScopePrefix(d.file.ScopePrefixes[l.Issuer.URL])
	d.file.Login = l
	d.finalChecks = append(d.finalChecks, func() { d.checkLogin(n, found) })
}

func (d *decoder) loginIssuer(n node) authn.Issuer {
	url := d.issuerName(n)
	for _, issuer := range d.file.Auth.Issuers {
		if issuer.URL == url {
			return issuer
		}
	}
	if url == authn.StaticIssuer {
		d.errorf(n, "name one of auth.issuers")
	}
	return authn.Issuer{}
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
	for _, route := range f.Rules.Routes {
		for _, scope := range route.Scopes {
			scope = f.Login.ScopePrefix.Add(scope)
			if !slices.Contains(f.Login.Scopes, scope) && !slices.Contains([]string{"openid", "email", "profile"}, scope) {
				d.warnf(n, "the route %s needs the scope %s, which auth.login.scopes does not ask the provider for", route.Path, scope)
			}
		}
	}
	for _, key := range []string{"client_documents", "redirect_hosts", "token_life", "grant_idle", "grant_max"} {
		if value, ok := found[key]; ok && !f.Login.Broker {
			d.warnf(value, "%s has no effect without broker: true", key)
		}
	}
	if _, chosen := found["userinfo"]; !chosen {
		d.warnOfUserInfo(n)
	}
	// With another audience claim, such as Cognito's client_id, an ID token names no audience.
	issuer := f.Login.Issuer
	if slices.Contains(issuer.Audience, f.Login.ClientID) && !issuer.IDTokens && cmp.Or(issuer.Claims.Audience, "aud") == "aud" {
		d.warnf(found["client_id"], "the issuer's audience holds this client_id, so ID tokens that do not say what they are, "+
			"such as Entra's, pass as bearers; give the API an application and an audience of its own, or set id_tokens: true if that is meant")
	}
}

// warnOfUserInfo warns of the first restriction that would not match a
// signed-in user if the provider kept a claim out of its ID tokens.
func (d *decoder) warnOfUserInfo(at node) {
	rules := d.file.Rules
	restrictions := slices.Clone(rules.Blocked)
	for _, route := range rules.Routes {
		for _, deny := range route.Deny {
			restrictions = append(restrictions, deny.Who...)
		}
		for _, confine := range route.Confine {
			restrictions = append(restrictions, confine.Who...)
		}
	}
	// A restriction that names a role also reads whatever grants that role.
	followed := map[string]bool{}
	for i := 0; i < len(restrictions); i++ {
		s := restrictions[i]
		if s.Issuers != nil && !slices.Contains(s.Issuers, d.file.Login.Issuer.URL) {
			continue
		}
		if s.Groups != nil || s.Emails != nil || s.Claims != nil {
			d.warnf(at, "a restriction depends on the groups, emails or claims at %s, and is skipped if the provider keeps those out of "+
				"its ID tokens; set userinfo: true to ask its UserInfo endpoint too, or userinfo: false if the ID token has them", s.Source)
			return
		}
		for _, role := range s.Roles {
			if !followed[role] {
				followed[role] = true
				restrictions = append(restrictions, rules.Roles[role]...)
			}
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
