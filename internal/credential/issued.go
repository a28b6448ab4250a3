package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/oauth2"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/seal"
)

const (
	// maxIssuedBytes bounds the tokens that are kept in memory.
	maxIssuedBytes = 32 << 20
	// unstatedLife is how long a token is used if its issuer does not say when it expires.
	unstatedLife = 5 * time.Minute
)

// issuedSource gets the tokens that need no user: an exchanged one, or the gateway's own.
type issuedSource struct {
	*Service
	tokens *otter.Cache[string, token]
	// postsSecret holds the clients of the file whose provider takes their secret only in the form.
	postsSecret *sync.Map
}

func newIssuedSource(s *Service) issuedSource {
	return issuedSource{s, otter.Must(&otter.Options[string, token]{
		MaximumWeight: maxIssuedBytes, Weigher: func(_ string, t token) uint32 { return uint32(300 + len(t.Access)) },
	}), &sync.Map{}}
}

func (s issuedSource) get(ctx context.Context, r *Request) (*attached.Credential, error) {
	settings, c := r.Settings, r.Caller
	owner := []string{
		string(settings.Kind), settings.Upstream, settings.TokenURL, settings.ClientID, settings.ClientSecret, settings.Audience,
		fmt.Sprint(settings.OnBehalfOf), seal.Digest(settings.Scopes...),
	}
	if settings.Kind == config.ExchangeCredential {
		if c.Issuer != settings.Issuer {
			return nil, fmt.Errorf("%w: their token is not of the issuer whose tokens are exchanged", ErrNotEligible)
		}
		owner = append(owner, c.Issuer, c.Subject, c.Tenant, r.Proof)
	}
	key := seal.Digest(owner...)
	attach := func(t token) *attached.Credential {
		return &attached.Credential{Value: t.Access, ID: string(settings.Kind), Personal: settings.Personal()}
	}
	old, _ := s.tokens.GetIfPresent(key)
	usable := old.Access != r.Rejected && s.Clock.Now().Before(old.Expires)
	if usable && !old.due(s.Clock.Now()) {
		return attach(old), nil
	}
	credential, err := s.shared(ctx, key, func(ctx context.Context) (*attached.Credential, error) {
		if latest, _ := s.tokens.GetIfPresent(key); latest.Serial != old.Serial && latest.Access != "" {
			return attach(latest), nil // another call has just got it
		}
		t, err := s.issue(ctx, r)
		if err != nil {
			return nil, err
		}
		s.tokens.Set(key, t)
		return attach(t), nil
	})
	if err != nil && usable && !errors.Is(err, ErrNotEligible) {
		return attach(old), nil
	}
	return credential, err
}

func (s issuedSource) issue(ctx context.Context, r *Request) (token, error) {
	settings := r.Settings
	params, err := grantOf(ctx, r)
	if err != nil {
		return token{}, err
	}
	web, err := s.newWeb(settings, "")
	if err != nil {
		return token{}, err
	}
	t, err := s.requestInEitherStyle(ctx, web, settings, params)
	if answer, refused := errors.AsType[*refusal](err); refused && settings.Kind == config.ExchangeCredential && !answer.blamesClient() {
		return t, fmt.Errorf("%w: %w", ErrNotEligible, err)
	}
	t.Refresh = "" // a new token is asked for in the same way as this one
	if t.Expires.IsZero() {
		t.Expires = s.Clock.Now().Add(unstatedLife)
	}
	return t, err
}

// requestInEitherStyle sends the client's secret in the header, or in the form if the provider wants
// it there. x/oauth2 can find that out too, but it then reports the error of the wrong style.
func (s issuedSource) requestInEitherStyle(ctx context.Context, web *http.Client, settings *config.Credential, params url.Values) (token, error) {
	client := &Client{ID: settings.ClientID, Secret: settings.ClientSecret, TokenURL: settings.TokenURL, Style: oauth2.AuthStyleInHeader}
	name := seal.Digest(client.TokenURL, client.ID)
	if _, known := s.postsSecret.Load(name); known {
		client.Style = oauth2.AuthStyleInParams
	}
	t, err := s.requestToken(ctx, web, client, settings.Scopes, params)
	answer, refused := errors.AsType[*refusal](err)
	if !refused || client.Secret == "" || client.Style == oauth2.AuthStyleInParams || (!answer.blamesClient() && answer.code != "invalid_request") {
		return t, err
	}
	client.Style = oauth2.AuthStyleInParams
	t, second := s.requestToken(ctx, web, client, settings.Scopes, params)
	if answer, refused := errors.AsType[*refusal](second); refused && answer.blamesClient() {
		return t, err
	} else if second == nil {
		s.postsSecret.Store(name, true)
	}
	return t, second
}

// grantOf returns the parameters that say what a token is asked for.
func grantOf(ctx context.Context, r *Request) (url.Values, error) {
	params := url.Values{}
	if r.Settings.Audience != "" {
		params.Set("audience", r.Settings.Audience)
	}
	if r.Settings.Kind == config.ClientCredentials {
		return params, nil
	}
	subject, err := r.AccessToken(ctx)
	if r.Settings.OnBehalfOf {
		params.Set("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
		params.Set("assertion", subject)
		params.Set("requested_token_use", "on_behalf_of")
	} else {
		params.Set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
		params.Set("subject_token", subject)
		params.Set("subject_token_type", "urn:ietf:params:oauth:token-type:access_token")
	}
	return params, err
}
