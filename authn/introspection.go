package authn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/authcache"
	"mcp-gateway/internal/claims"
	"mcp-gateway/internal/oidc"
)

const (
	// introspectionLife is how long a provider's answer is cached, and so how long
	// a token keeps working after it is revoked there.
	introspectionLife = 30 * time.Second
	// maxIntrospections bounds the requests to the provider that are under way.
	maxIntrospections = 64
	// introspectionWait is how long a token waits for its turn to be asked about.
	introspectionWait = 5 * time.Second

	// staticPrefix starts the static tokens that the gateway generates. They are
	// never sent to a provider, even after they are removed from the configuration.
	staticPrefix = "mcpg_"

	reasonInactive      = "token_inactive"
	reasonIntrospection = "introspection_unavailable"
)

// An introspector asks one issuer about opaque tokens (RFC 7662).
type introspector struct {
	issuer   *trustedIssuer
	source   oidc.Source
	settings Introspection
	client   *http.Client
	endpoint atomic.Pointer[string]
	now      func() time.Time

	answers *authcache.Cache[*verifiedJWT]
}

// An answer is a token's claims, or why it is refused.
type answer = authcache.Answer[*verifiedJWT]

func newIntrospector(config Issuer, issuer *trustedIssuer, now func() time.Time) (*introspector, error) {
	client, err := config.source().EndpointClient()
	i := &introspector{
		issuer: issuer, source: config.source(), settings: *config.Introspection, client: client, now: now,
		answers: authcache.New[*verifiedJWT](maxIntrospections, introspectionWait, now),
	}
	if i.settings.URL != "" {
		i.endpoint.Store(&i.settings.URL)
	}
	return i, err
}

// isOpaque reports whether token may be sent for introspection. A JWT may not,
// since it could be another issuer's credential.
func isOpaque(token string) bool {
	return !strings.HasPrefix(token, staticPrefix) && (strings.Count(token, ".") != 2 || !strings.HasPrefix(token, "ey"))
}

func (i *introspector) verify(ctx context.Context, token string, hash tokenHash, resource string) (*Identity, error) {
	a := i.answers.Get(hash)
	if a == nil {
		var err error
		a, err = i.answers.Fetch(ctx, hash, func(ctx context.Context) (*answer, error) { return i.fetch(ctx, token) })
		if err != nil {
			return nil, &Error{Reason: reasonIntrospection, Unavailable: true, Err: fmt.Errorf("introspection at %s: %w", i.issuer.url, err)}
		}
	}
	if a.Refusal != nil {
		return nil, a.Refusal
	}
	if err := a.Value.check(i.now(), resource); err != nil {
		return nil, err
	}
	return a.Value.identity, nil
}

// fetch returns the provider's answer about a token.
func (i *introspector) fetch(ctx context.Context, token string) (*answer, error) {
	body, err := i.ask(ctx, token)
	if err != nil {
		return nil, err
	}
	a := &answer{Until: i.now().Add(introspectionLife)}
	a.Value, a.Refusal = i.read(body)
	if a.Refusal == nil {
		a.Size, a.Tenants = a.Value.size(), a.Value.identity.Tenants
	}
	return a, nil
}

func (i *introspector) discover(ctx context.Context) (string, error) {
	if endpoint := i.endpoint.Load(); endpoint != nil {
		return *endpoint, nil
	}
	metadata, err := i.source.Discover(ctx)
	if err != nil {
		return "", fmt.Errorf("discovery: %w", err)
	}
	if metadata.IntrospectionURL == "" {
		return "", errors.New("discovery names no introspection_endpoint; set introspection.url")
	}
	i.endpoint.Store(&metadata.IntrospectionURL)
	return metadata.IntrospectionURL, nil
}

func (i *introspector) ask(ctx context.Context, token string) ([]byte, error) {
	endpoint, err := i.discover(ctx)
	if err != nil {
		return nil, err
	}
	form := url.Values{"token": {token}, "token_type_hint": {"access_token"}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	request.SetBasicAuth(url.QueryEscape(i.settings.ClientID), url.QueryEscape(i.settings.ClientSecret))
	response, err := i.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = claims.Check(body)
	}
	return body, err
}

func (i *introspector) read(body []byte) (*verifiedJWT, error) {
	if active, _ := claims.Member(body, "active"); string(active) != "true" {
		return nil, refuse(reasonInactive, "issuer %s does not know the token as active", i.issuer.url)
	}
	if iss, named := textOf(body, "iss"); named && iss != i.issuer.url {
		return nil, refuse(reasonIssuer, "the token's iss is %.200q, not %s", iss, i.issuer.url)
	}
	// Providers report refresh tokens as active too, so the type must be checked.
	for _, key := range []string{"token_type", "token_use"} {
		if kind, named := textOf(body, key); named && !strings.EqualFold(kind, "bearer") && !strings.HasPrefix(strings.ToLower(kind), "access") {
			return nil, refuse(reasonType, "the token's %s is %.100q, which is not an access token", key, kind)
		}
	}
	parsed := &parsedJWT{claims: body}
	if err := parsed.checkBearer(); err != nil {
		return nil, err
	}
	if parsed.isIDToken() && !i.issuer.idTokens {
		return nil, refuse(reasonType, "issuer %s knows the token as an ID token", i.issuer.url)
	}
	token, err := i.issuer.read(body)
	if err != nil {
		return nil, err
	}
	token.lifetime.expires = token.identity.Expires
	if token.lifetime.notBefore, err = timeOf(body, "nbf"); err != nil {
		return nil, &Error{Reason: reasonClaims, Err: err}
	}
	return token, nil
}
