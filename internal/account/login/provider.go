package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/oidc"
)

const providerTimeout = 10 * time.Second

// A client is the gateway's OAuth client at the provider.
type client struct {
	oauth2.Config
	*discovery
	settings *config.Provider
	now      func() time.Time
}

func (s *Service) client(ctx context.Context, snapshot *live.Snapshot, settings *config.Provider) (*client, error) {
	d, err := s.discover(ctx, snapshot.Login, settings)
	if err != nil {
		return nil, err
	}
	c := &client{discovery: d, settings: settings, now: s.clock.Now}
	c.Config = oauth2.Config{
		ClientID: settings.ClientID, ClientSecret: settings.ClientSecret,
		Endpoint:    oauth2.Endpoint{AuthURL: d.metadata.AuthorizationURL, TokenURL: d.metadata.TokenURL, AuthStyle: c.authStyle()},
		RedirectURL: snapshot.URL + CallbackPathOf(settings), Scopes: settings.Scopes,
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

// authStyle says where the client's secret goes. Without an AuthStyle, x/oauth2
// tries both places, and so may send a code or a refresh token twice.
func (c *client) authStyle() oauth2.AuthStyle {
	switch methods := c.metadata.TokenAuthMethods; {
	case c.settings.ClientAuth == config.ClientAuthBasic:
		return oauth2.AuthStyleInHeader
	case c.settings.ClientAuth == config.ClientAuthPost, c.settings.ClientSecret == "",
		methods != nil && !slices.Contains(methods, "client_secret_basic"):
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleInHeader
}

// refresh redeems a session's refresh token. It names the scopes, since Entra
// refuses a request without them. If the provider objects to those, it asks again
// with none, which means all that were granted.
func (c *client) refresh(ctx context.Context, s *Session) (*oauth2.Token, error) {
	// Unlike oauth2.Config, this type can send a scope with any grant.
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.Endpoint.TokenURL, AuthStyle: c.Endpoint.AuthStyle,
		Scopes:         c.refreshScopes(s.Scopes),
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {s.RefreshToken}},
	}
	token, err := request.Token(ctx)
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok && answer.ErrorCode == "invalid_scope" {
		request.Scopes = nil
		return request.Token(ctx)
	}
	return token, err
}

// refreshScopes returns the scopes that keep a sign-in as it is: those that were
// granted, spelled as they were asked for. Entra never lists offline_access as
// granted, and beside an API's scopes it lists none of OpenID's, so those are put back.
func (c *client) refreshScopes(granted []string) []string {
	scopes, listsOpenID := slices.Clone(granted), slices.Contains(granted, gooidc.ScopeOpenID)
	for _, asked := range c.Scopes {
		if i := slices.Index(scopes, c.settings.ScopePrefix.Remove(asked)); i >= 0 {
			scopes[i] = asked
		} else if asked == gooidc.ScopeOfflineAccess || (config.IsOpenIDScope(asked) && !listsOpenID) {
			scopes = append(scopes, asked)
		}
	}
	return scopes
}

// context returns the context for a call to the provider. It ignores the
// cancellation of ctx, because the answer may hold a rotated refresh token,
// which must be stored.
func (c *client) context(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(gooidc.ClientContext(context.WithoutCancel(ctx), c.client), providerTimeout)
}

// userClaims is what the provider said about a user.
type userClaims struct {
	claims  json.RawMessage // the ID token's; nil if there was none
	merged  json.RawMessage // the last ID token's and UserInfo's; nil without auth.login.userinfo
	nonce   string
	expires time.Time
	scopes  []string // nil if they are as requested

	accessToken string
	accessLife  time.Duration
}

// verify checks the ID token in a token response, if there is one, and returns
// its claims.
func (c *client) verify(ctx context.Context, token *oauth2.Token) (userClaims, error) {
	var user userClaims
	user.accessToken, user.accessLife = accessTokenOf(token)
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

func isOutage(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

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
	if isOutage(status) || slices.Contains([]string{"temporarily_unavailable", "server_error", "slow_down"}, code) {
		return false, fmt.Errorf("%w: %w", errProviderDown, cause)
	}
	if code == "" {
		// Glewlwyd refuses a token with a bare 400. A web page is more likely
		// to come from a proxy on the way, and says nothing about the user.
		return status == http.StatusBadRequest && !bytes.HasPrefix(bytes.TrimSpace(answer.Body), []byte("<")), cause
	}
	// Keycloak answers unauthorized_client when the client secret is wrong.
	return code != "invalid_client" && code != "unauthorized_client", cause
}
