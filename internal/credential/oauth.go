package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// A Client is the gateway as the client of one OAuth server.
type Client struct {
	Issuer    string `json:"issuer,omitempty"`
	TokenURL  string `json:"token_url"`
	RevokeURL string `json:"revoke_url,omitempty"`
	// Resource is what the tokens are for, and Server the origin of the upstream. Both are empty for a command.
	Resource string `json:"resource,omitempty"`
	Server   string `json:"server,omitempty"`

	ID string `json:"id"`
	// Registered says that the gateway has registered this client. Otherwise Secret is not stored, and is the file's.
	Registered bool             `json:"registered,omitempty"`
	Secret     string           `json:"secret,omitempty"`
	Style      oauth2.AuthStyle `json:"style,omitempty"`
}

// withSecret returns c as it is sent.
func (c Client) withSecret(settings *config.Credential) *Client {
	if !c.Registered {
		c.Secret = settings.ClientSecret
	}
	return &c
}

// An Authorization is a connection that waits for the user's browser to come back. It holds secrets.
type Authorization struct {
	Client   Client `json:"c"`
	Place    []byte `json:"p"`
	Redirect string `json:"r"`
	Verifier string `json:"v"`
	// NeedsIss says that the OAuth server names itself in each answer.
	NeedsIss bool `json:"i,omitempty"`
}

var errBusy = errors.New("too many connections are being begun at once")

// Authorize begins to connect an upstream of the kind oauth. It returns the address to
// send the browser to, and what Redeem needs when that comes back to redirect with state.
func (s *Service) Authorize(ctx context.Context, settings *config.Credential, c *policy.Caller, redirect, state string) (string, *Authorization, error) {
	ofUser, ofTenant := seal.Digest(c.Issuer, c.Subject), seal.Digest(c.Tenant, settings.Upstream, "tenant")
	if !s.discoveries.Take(ofUser, maxUserDiscoveries) {
		return "", nil, errBusy
	}
	defer s.discoveries.Release(ofUser)
	if !s.discoveries.Take(ofTenant, maxTenantDiscoveries) {
		return "", nil, errBusy
	}
	defer s.discoveries.Release(ofTenant)
	place, err := settings.PlaceFor(c)
	if err != nil {
		return "", nil, err
	}
	server, err := settings.ServerURL(c)
	if err != nil {
		return "", nil, err
	}
	a := &Authorization{
		Client: Client{ID: settings.ClientID, TokenURL: settings.TokenURL, Server: originOf(server)},
		Place:  []byte(place), Redirect: redirect, Verifier: oauth2.GenerateVerifier(),
	}
	request := oauth2.Config{Endpoint: oauth2.Endpoint{AuthURL: settings.AuthorizeURL}, RedirectURL: redirect, Scopes: settings.Scopes}
	if settings.AuthorizeURL == "" {
		if err := s.completeByDiscovery(ctx, settings, server, a, &request); err != nil {
			s.Logger.Warn("an upstream cannot be connected", "upstream", settings.Upstream, "error", err)
			return "", nil, err
		}
	}
	request.ClientID = a.Client.ID
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(a.Verifier)}
	if a.Client.Resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", a.Client.Resource))
	}
	return request.AuthCodeURL(state, options...), a, nil
}

// completeByDiscovery fills in what the file leaves out.
func (s *Service) completeByDiscovery(ctx context.Context, settings *config.Credential, server string, a *Authorization, request *oauth2.Config) error {
	web, err := s.newWeb(settings, server)
	if err != nil {
		return err
	}
	p, err := discover(ctx, web, server)
	if err != nil {
		return err
	}
	// With another OAuth server's page and this client, a server could get the code or the token of that other one.
	if settings.TokenURL != "" && p.TokenEndpoint != settings.TokenURL {
		return fmt.Errorf("the server's metadata names the token endpoint %.200q, which is not token_url; if the file is right, give it authorize_url too", p.TokenEndpoint)
	} else if originOf(p.AuthorizationEndpoint) == "" || originOf(p.TokenEndpoint) == "" {
		return errors.New("the server's metadata lacks an authorization endpoint or a token endpoint")
	}
	client := &a.Client
	client.Issuer, client.TokenURL, client.Resource, a.NeedsIss = p.Issuer, p.TokenEndpoint, p.resource, p.AuthorizationResponseIssParameterSupported
	if settings.TokenURL == "" || originOf(p.RevocationEndpoint) == originOf(settings.TokenURL) { // it is sent the tokens and the secret
		client.RevokeURL = p.RevocationEndpoint
	}
	request.Endpoint.AuthURL = p.AuthorizationEndpoint
	if request.Scopes == nil {
		request.Scopes = p.scopes
		if p.scopes != nil && slices.Contains(p.ScopesSupported, "offline_access") && !slices.Contains(p.scopes, "offline_access") {
			request.Scopes = append(request.Scopes, "offline_access")
		}
	}
	if client.ID != "" {
		return nil
	}
	return register(ctx, web, p, request, client)
}

// register makes a client for one connection, as an editor does. A client that all
// users shared would be lost for all of them, without a sign, when the server forgot it.
func register(ctx context.Context, web *http.Client, p *provider, request *oauth2.Config, client *Client) error {
	if p.RegistrationEndpoint == "" {
		return errors.New("the OAuth server takes no registrations; create a client there, and give oauth its client_id")
	}
	method := "none"
	if methods := p.TokenEndpointAuthMethodsSupported; methods != nil && !slices.Contains(methods, method) {
		method = "client_secret_basic"
		if slices.Contains(methods, "client_secret_post") {
			method = "client_secret_post"
		}
	}
	answer, err := oauthex.RegisterClient(ctx, p.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{
		ClientName: "MCP gateway", RedirectURIs: []string{request.RedirectURL}, TokenEndpointAuthMethod: method,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, Scope: strings.Join(request.Scopes, " "),
	}, web)
	if refusal, ok := errors.AsType[*oauthex.ClientRegistrationError](err); ok {
		return fmt.Errorf("the OAuth server refused the registration: %.200q", refusal.Error())
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the registration endpoint %.200q: %w", p.RegistrationEndpoint, failure.Err)
	} else if err != nil {
		return errors.New("the OAuth server's answer to the registration cannot be used") // the SDK's error has the body, and so perhaps a secret
	}
	client.ID, client.Secret, client.Registered, client.Style = answer.ClientID, answer.ClientSecret, true, oauth2.AuthStyleInParams
	if cmp.Or(answer.TokenEndpointAuthMethod, method) == "client_secret_basic" {
		client.Style = oauth2.AuthStyleInHeader
	}
	return nil
}

var errOtherIssuer = errors.New("the answer names another issuer than the one that was asked")

// Redeem stores the credential that answer, the query of the browser's return, gives to a.
func (s *Service) Redeem(ctx context.Context, settings *config.Credential, c *policy.Caller, a *Authorization, answer url.Values) error {
	client := a.Client
	if place, err := settings.PlaceFor(c); err != nil || place != string(a.Place) {
		return errors.New("the upstream's settings changed while the user was connecting")
	} else if iss := answer.Get("iss"); client.Issuer != "" && iss != client.Issuer && (iss != "" || a.NeedsIss) {
		return errOtherIssuer
	}
	params := url.Values{"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "redirect_uri": {a.Redirect}, "code_verifier": {a.Verifier}}
	// The style that works is stored, so that a refresh token is never sent twice to find it out.
	client.Style = cmp.Or(client.Style, oauth2.AuthStyleInHeader)
	t, err := s.requestAs(ctx, settings, &client, params)
	if err != nil && !client.Registered && settings.ClientSecret != "" {
		client.Style = oauth2.AuthStyleInParams
		t, err = s.requestAs(ctx, settings, &client, params)
	}
	if err != nil {
		s.Logger.Warn("an upstream cannot be connected", "upstream", settings.Upstream, "error", err)
		return err
	}
	return s.save(ctx, settings, c, t, &client)
}

func (s *Service) redeemRefreshToken(ctx context.Context, settings *config.Credential, r *record) (token, error) {
	t, err := s.requestAs(ctx, settings, r.Client, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.Refresh}})
	t.Refresh = cmp.Or(t.Refresh, r.Refresh) // not every server gives a new one
	return t, err
}

func (s *Service) requestAs(ctx context.Context, settings *config.Credential, client *Client, params url.Values) (token, error) {
	web, err := s.newWeb(settings, client.Server)
	if err != nil {
		return token{}, err
	}
	if client.Resource != "" {
		params.Set("resource", client.Resource)
	}
	return s.requestToken(ctx, web, client.withSecret(settings), nil, params)
}

// revoke asks the OAuth server to end a record's tokens, as RFC 7009 says. It does nothing if the record names no endpoint for that.
func (s *Service) revoke(ctx context.Context, settings *config.Credential, r *record) error {
	if r.Client == nil || r.Client.RevokeURL == "" {
		return nil
	}
	web, err := s.newWeb(settings, r.Client.Server)
	if err != nil {
		return err
	}
	client := r.Client
	if client.TokenURL == settings.TokenURL && client.ID == settings.ClientID { // after an edit, the file's secret may be another provider's
		client = client.withSecret(settings)
	}
	inHeader := client.Secret != "" && client.Style == oauth2.AuthStyleInHeader
	// Ending the refresh token should end the access token too, but not every server does that.
	for _, each := range [][2]string{{"refresh_token", r.Refresh}, {"access_token", r.Access}} {
		if each[1] == "" {
			continue
		}
		form := url.Values{"token_type_hint": {each[0]}, "token": {each[1]}, "client_id": {client.ID}}
		if !inHeader {
			form.Set("client_secret", client.Secret) // the Python SDK's server wants this field even when it is empty
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, client.RevokeURL, strings.NewReader(form.Encode()))
		if err != nil {
			return errors.New("the revocation endpoint is no URL")
		}
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if inHeader {
			request.SetBasicAuth(url.QueryEscape(client.ID), url.QueryEscape(client.Secret))
		}
		response, err := web.Do(request)
		if err != nil {
			return fmt.Errorf("the revocation endpoint cannot be reached: %w", errors.Unwrap(err))
		}
		_ = response.Body.Close()
		// Some servers cannot revoke access tokens. Then it is enough that the refresh token is gone.
		if response.StatusCode/100 != 2 && (each[0] == "refresh_token" || r.Refresh == "") {
			return fmt.Errorf("the revocation endpoint answered %d", response.StatusCode)
		}
	}
	return nil
}
