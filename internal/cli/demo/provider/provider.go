// Package provider is a small OpenID provider for the demo and for tests.
//
// It offers what a typical company provider does: discovery, RS256 keys, the
// code flow for one confidential client, refresh, UserInfo and introspection.
// Like many of those it has no client registration and ignores the resource parameter.
// It asks for no password, so it belongs on loopback only.
//
// It imports none of the gateway's packages, so any of their tests may use it.
package provider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The endpoints, relative to the issuer URL.
const (
	DiscoveryPath     = "/.well-known/openid-configuration"
	KeysPath          = "/keys"
	AuthorizePath     = "/authorize"
	TokenPath         = "/token"
	UserInfoPath      = "/userinfo"
	IntrospectionPath = "/introspect"
)

// Claims are a token's claims. They are laid over the defaults, and a nil
// value removes the claim.
type Claims map[string]any

// User is someone who can sign in.
type User struct {
	Subject  string
	Label    string // shown beside the subject on the sign-in page
	Claims   Claims // put into the user's ID and access tokens
	UserInfo Claims // laid over Claims at the UserInfo endpoint
}

// Client is the one confidential client.
type Client struct {
	ID           string
	Secret       string
	RedirectURIs []string // compared byte for byte
}

// Options configure a Provider. All are optional.
type Options struct {
	Audience string           // the default aud of access tokens
	Lifetime time.Duration    // of access and ID tokens; default one hour
	Opaque   bool             // sign-ins get opaque access tokens instead of JWTs
	Client   Client           // without one, nobody can sign in or introspect
	Users    []User           // in the order of the sign-in page
	Now      func() time.Time // default time.Now
}

// Provider is an OpenID provider. It is safe for concurrent use.
type Provider struct {
	issuer   string
	audience string
	lifetime time.Duration
	opaque   bool
	now      func() time.Time
	mux      *http.ServeMux

	down           atomic.Bool
	keyFetches     atomic.Int64
	introspections atomic.Int64

	mu        sync.Mutex
	client    Client
	users     []User
	keys      []signingKey // the last one signs
	withdrawn map[string]bool
	codes     table[authorization]
	refreshes table[grant]
	opaques   table[Claims]
	// accesses holds the access tokens of sign-ins, for UserInfo.
	accesses table[grant]
}

// New returns a provider that expects to be served at the root of issuer.
func New(issuer string, opts Options) *Provider {
	p := &Provider{
		issuer:    issuer,
		audience:  opts.Audience,
		lifetime:  cmp.Or(opts.Lifetime, time.Hour),
		opaque:    opts.Opaque,
		now:       opts.Now,
		mux:       http.NewServeMux(),
		client:    opts.Client,
		users:     slices.Clone(opts.Users),
		keys:      []signingKey{newSigningKey()},
		withdrawn: map[string]bool{},
		codes:     table[authorization]{},
		refreshes: table[grant]{},
		opaques:   table[Claims]{},
		accesses:  table[grant]{},
	}
	if p.now == nil {
		p.now = time.Now
	}
	p.mux.HandleFunc("GET "+DiscoveryPath, p.serveDiscovery)
	p.mux.HandleFunc("GET "+KeysPath, p.serveKeys)
	p.mux.HandleFunc("GET "+AuthorizePath, p.serveAuthorize)
	p.mux.HandleFunc("POST "+TokenPath, p.serveToken)
	p.mux.HandleFunc("GET "+UserInfoPath, p.serveUserInfo)
	p.mux.HandleFunc("POST "+IntrospectionPath, p.serveIntrospection)
	return p
}

// Server is a Provider that listens on a loopback port of its own.
type Server struct {
	*Provider
	server *http.Server
}

// Start serves a new provider on a free loopback port, until Close.
func Start(opts Options) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the OpenID provider: %w", err)
	}
	p := New("http://"+listener.Addr().String(), opts)
	server := &http.Server{Handler: p, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // ends at Close
	return &Server{Provider: p, server: server}, nil
}

// Close stops listening and drops open connections.
func (s *Server) Close() { _ = s.server.Close() }

// URL is the issuer URL.
func (p *Provider) URL() string { return p.issuer }

// SetDown makes every endpoint answer 503, or ends that outage.
func (p *Provider) SetDown(down bool) { p.down.Store(down) }

// KeyFetches counts the requests for the key set, those during an outage too.
func (p *Provider) KeyFetches() int { return int(p.keyFetches.Load()) }

// Introspections counts the introspection requests, those during an outage too.
func (p *Provider) Introspections() int { return int(p.introspections.Load()) }

// AddRedirect registers one more redirect URI for the client.
func (p *Provider) AddRedirect(uri string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.client.RedirectURIs = append(slices.Clip(p.client.RedirectURIs), uri)
}

// SetUser adds a user, or replaces the one with the same subject. The next
// refresh takes up the new claims.
func (p *Provider) SetUser(user User) {
	user.Claims, user.UserInfo = maps.Clone(user.Claims), maps.Clone(user.UserInfo)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := p.userIndex(user.Subject); i >= 0 {
		p.users[i] = user
		return
	}
	p.users = append(p.users, user)
}

// RemoveUser ends a user's sign-ins: their codes, refresh tokens and opaque
// tokens stop working.
func (p *Provider) RemoveUser(subject string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users = slices.DeleteFunc(p.users, func(u User) bool { return u.Subject == subject })
	p.codes.drop(func(a authorization) bool { return a.subject == subject })
	p.refreshes.drop(func(g grant) bool { return g.subject == subject })
	p.opaques.drop(func(c Claims) bool { return c["sub"] == subject })
}

// userIndex is -1 for an unknown subject. The caller holds p.mu.
func (p *Provider) userIndex(subject string) int {
	return slices.IndexFunc(p.users, func(u User) bool { return u.Subject == subject })
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case KeysPath:
		p.keyFetches.Add(1)
	case IntrospectionPath:
		p.introspections.Add(1)
	}
	if p.down.Load() {
		http.Error(w, "the provider is down", http.StatusServiceUnavailable)
		return
	}
	p.mux.ServeHTTP(w, r)
}

func (p *Provider) serveDiscovery(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{
		"issuer":                                         p.issuer,
		"jwks_uri":                                       p.issuer + KeysPath,
		"authorization_endpoint":                         p.issuer + AuthorizePath,
		"token_endpoint":                                 p.issuer + TokenPath,
		"userinfo_endpoint":                              p.issuer + UserInfoPath,
		"introspection_endpoint":                         p.issuer + IntrospectionPath,
		"response_types_supported":                       []string{"code"},
		"grant_types_supported":                          []string{"authorization_code", "refresh_token"},
		"subject_types_supported":                        []string{"public"},
		"scopes_supported":                               []string{"openid", "email", "profile", "offline_access"},
		"id_token_signing_alg_values_supported":          []string{"RS256"},
		"code_challenge_methods_supported":               []string{"S256"},
		"token_endpoint_auth_methods_supported":          []string{"client_secret_basic", "client_secret_post"},
		"authorization_response_iss_parameter_supported": true,
	})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}
