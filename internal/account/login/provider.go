package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/oidc"
)

const (
	providerTimeout = 10 * time.Second
	discoveryLife   = time.Hour
	discoveryRetry  = 2 * time.Second
)

// A discovery is the cached result of discovery at the login issuer, which may
// be an error.
type discovery struct {
	source oidc.Source
	keys   *oidc.KeyCache
	at     time.Time
	err    error

	client   *http.Client
	metadata *oidc.Metadata
}

// discover returns the issuer's metadata, and fetches it again after
// discoveryLife. If that fetch fails, the previous metadata stays in use.
func (s *Service) discover(ctx context.Context, snapshot *live.Snapshot) (*discovery, error) {
	issuer := snapshot.Login.Issuer
	source := oidc.Source{Issuer: issuer.URL, JWKSURL: issuer.JWKSURL, JWKSFile: issuer.JWKSFile, CAFile: issuer.CAFile}
	s.discovering.Lock()
	defer s.discovering.Unlock()
	old := s.discovery
	if old != nil && old.source != source {
		old = nil
	}
	if old != nil {
		if age := s.clock.Now().Sub(old.at); age < discoveryRetry || (old.err == nil && age < discoveryLife) {
			return old, old.err
		}
	}
	d := &discovery{source: source}
	if old != nil {
		d.keys = old.keys
	} else {
		// The cache needs no log, since its errors reach the audit through the sign-in.
		keys, err := oidc.NewKeyCache(source, s.clock.Now, slog.New(slog.DiscardHandler))
		if err != nil {
			return nil, err
		}
		d.keys = keys
	}
	// Other requests use the result too, so this one must not cancel the fetch.
	d.err = d.fetch(context.WithoutCancel(ctx))
	if d.err != nil && old != nil && old.err == nil {
		*d = *old
	}
	d.at, s.discovery = s.clock.Now(), d
	return d, d.err
}

func (d *discovery) fetch(ctx context.Context) (err error) {
	if d.client, err = d.source.EndpointClient(); err != nil {
		return err
	}
	if d.metadata, err = d.source.Discover(ctx); err != nil {
		return fmt.Errorf("discovery at %s: %w", d.source.Issuer, err)
	}
	return d.metadata.CheckLogin()
}

// A client is the gateway's OAuth client at the provider.
type client struct {
	oauth2.Config
	*discovery
	now func() time.Time
}

func (s *Service) client(ctx context.Context, snapshot *live.Snapshot) (*client, error) {
	d, err := s.discover(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	config := snapshot.Login
	c := &client{discovery: d, now: s.clock.Now}
	c.Config = oauth2.Config{
		ClientID: config.ClientID, ClientSecret: config.ClientSecret,
		Endpoint:    oauth2.Endpoint{AuthURL: d.metadata.AuthorizationURL, TokenURL: d.metadata.TokenURL},
		RedirectURL: snapshot.URL + CallbackPath, Scopes: config.Scopes,
	}
	// Without an AuthStyle, x/oauth2 tries both, and so may send a code or a
	// refresh token twice.
	c.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if methods := d.metadata.TokenAuthMethods; config.ClientSecret == "" || (methods != nil && !slices.Contains(methods, "client_secret_basic")) {
		c.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	if c.Scopes == nil {
		c.Scopes = []string{gooidc.ScopeOpenID}
		for _, scope := range []string{"email", "profile", gooidc.ScopeOfflineAccess} {
			if slices.Contains(d.metadata.Scopes, scope) {
				c.Scopes = append(c.Scopes, scope)
			}
		}
	}
	return c, nil
}

// context returns the context for a call to the provider. It ignores the
// cancellation of ctx, because the answer may hold a rotated refresh token,
// which must be stored.
func (c *client) context(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(gooidc.ClientContext(context.WithoutCancel(ctx), c.client), providerTimeout)
}

// userClaims is what the provider's token endpoint said about a user.
type userClaims struct {
	claims  json.RawMessage // nil if there was no ID token
	nonce   string
	expires time.Time
	scopes  []string // nil if they are as requested
}

// verify checks the ID token in a token response, if there is one, and returns
// its claims.
func (c *client) verify(ctx context.Context, token *oauth2.Token) (userClaims, error) {
	var user userClaims
	if scope, _ := token.Extra("scope").(string); scope != "" {
		user.scopes = strings.Fields(scope)
	}
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return user, nil
	}
	keys := &keySet{cache: c.keys}
	id, err := gooidc.NewVerifier(c.source.Issuer, keys, &gooidc.Config{ClientID: c.ClientID, Now: c.now, SupportedSigningAlgs: oidc.Algorithms}).Verify(ctx, raw)
	if keys.unavailable {
		return user, fmt.Errorf("%w: %w", errProviderDown, err)
	} else if err != nil {
		return user, fmt.Errorf("the ID token: %w", err)
	}
	var party struct {
		Authorized string `json:"azp"`
	}
	if id.Claims(&party) != nil || (party.Authorized != "" && party.Authorized != c.ClientID) {
		return user, errors.New("the ID token was issued to another client")
	}
	user.nonce, user.expires = id.Nonce, id.Expiry
	return user, id.Claims(&user.claims)
}

var errProviderDown = errors.New("the provider is out of reach")

// tokenFailure classifies an error from the token endpoint. The cause leaves
// out the response body, which may repeat a credential. refused is true if the
// provider rejected this user's code or token. It is false if the provider is
// down or rejected the gateway's own client.
func tokenFailure(err error) (refused bool, cause error) {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return false, fmt.Errorf("%w: %w", errProviderDown, err)
	}
	status, code := answer.Response.StatusCode, answer.ErrorCode
	cause = fmt.Errorf("the provider's token endpoint answered %d %.64q", status, code)
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		slices.Contains([]string{"temporarily_unavailable", "server_error", "slow_down"}, code) {
		return false, fmt.Errorf("%w: %w", errProviderDown, cause)
	}
	// Keycloak answers unauthorized_client when the client secret is wrong.
	return !slices.Contains([]string{"", "invalid_client", "unauthorized_client"}, code), cause
}
