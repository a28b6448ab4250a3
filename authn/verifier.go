package authn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// maxTokenBytes leaves room for about 600 groups named by GUID.
const maxTokenBytes = 32 << 10

// Google's tokens have either of these as iss. No other issuer gets a second spelling.
const (
	google              = "https://accounts.google.com"
	googleWithoutScheme = "accounts.google.com"
)

// A Verifier checks bearer tokens against one Config, which never changes. It
// is safe for concurrent use and needs no closing.
type Verifier struct {
	options Options
	static  staticTokens
	issuers map[string]*trustedIssuer
	cache   tokenCache
	// introspector is nil unless an issuer takes opaque tokens.
	introspector *introspector

	// checkPurpose refuses the JWTs that are not meant for this verifier.
	checkPurpose func(*parsedJWT) error
}

// NewVerifier returns a Verifier for config. It reads the files that config
// names, but uses no network. Keys are fetched when a token needs them, so a
// provider may be down at the start.
func NewVerifier(config Config, options Options) (*Verifier, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	static, err := newStaticTokens(config.Tokens)
	if err != nil {
		return nil, err
	}
	v := &Verifier{
		options:      options,
		static:       static,
		issuers:      make(map[string]*trustedIssuer, len(config.Issuers)),
		checkPurpose: (*parsedJWT).checkBearer,
	}
	for _, issuer := range config.Issuers {
		if v.issuers[issuer.URL] != nil {
			return nil, fmt.Errorf("issuer %q is listed twice", issuer.URL)
		}
		if err := v.trust(issuer); err != nil {
			return nil, fmt.Errorf("issuer %q: %w", issuer.URL, err)
		}
	}
	return v, nil
}

func (v *Verifier) trust(issuer Issuer) (err error) {
	v.issuers[issuer.URL], err = newTrustedIssuer(issuer, v.options)
	if err != nil || issuer.Introspection == nil {
		return err
	}
	if v.introspector != nil {
		return errors.New("only one issuer can have introspection: an opaque token does not say whose it is, and would be shown to both")
	}
	v.introspector, err = newIntrospector(issuer, v.issuers[issuer.URL], v.options.Now)
	return err
}

// Reconfigure returns a Verifier for config and leaves v as it is. Fetched keys
// carry over where their source is the same, so a reload during a provider's
// outage locks nobody out. Verified tokens never carry over.
func (v *Verifier) Reconfigure(config Config) (*Verifier, error) {
	next, err := NewVerifier(config, v.options)
	if err != nil {
		return nil, err
	}
	for _, settings := range config.Issuers {
		old, issuer := v.issuers[settings.URL], next.issuers[settings.URL]
		// NewVerifier has just read any key file again, so its keys are newer than the
		// old ones.
		if old != nil && settings.JWKSFile == "" && old.keys.SameSource(issuer.keys) {
			issuer.keys = old.keys
		}
	}
	return next, nil
}

// Verify returns the identity that token proves, or an *Error. The resource is
// the URL that the token was sent to: the audience, for an issuer that sets none.
func (v *Verifier) Verify(ctx context.Context, token, resource string) (*Identity, error) {
	if token == "" {
		return nil, refuse(reasonMissing, "there is no token")
	}
	if len(token) > maxTokenBytes {
		return nil, refuse(reasonTooLarge, "the token has %d bytes, over the limit of %d", len(token), maxTokenBytes)
	}
	hash, now := hashToken(token), v.options.Now()

	if identity := v.static.find(hash); identity != nil {
		if err := (lifetime{expires: identity.Expires}).check(now); err != nil {
			return nil, err
		}
		return identity, nil
	}

	if v.introspector != nil && isOpaque(token) {
		return v.introspector.verify(ctx, token, hash, resource)
	}

	verified, err := v.cache.get(ctx, hash, now)
	if err != nil {
		return nil, err
	}
	if verified == nil {
		if verified, err = v.verifyJWT(ctx, token, now); err != nil {
			return nil, err
		}
		v.cache.put(hash, verified)
	}
	if err := verified.check(now, resource); err != nil {
		return nil, err
	}
	return verified.identity, nil
}

// verifyJWT verifies a JWT that is not cached. The checks that need no key come
// first, so a token that fails them causes no fetch.
func (v *Verifier) verifyJWT(ctx context.Context, token string, now time.Time) (*verifiedJWT, error) {
	parsed, err := parseJWT(token)
	if err != nil {
		return nil, err
	}
	if err := v.checkPurpose(parsed); err != nil {
		return nil, err
	}
	issuer := v.issuers[parsed.issuer]
	if issuer == nil && parsed.issuer == googleWithoutScheme {
		issuer = v.issuers[google]
	}
	if issuer == nil {
		return nil, refuse(reasonIssuer, "the token's iss is %.200q, and no issuer has exactly that URL", parsed.issuer)
	}
	if parsed.isIDToken() && !issuer.idTokens {
		return nil, refuse(reasonType, "the token is an ID token; send an access token, or set id_tokens on issuer %s", issuer.url)
	}
	if err := parsed.lifetime.check(now); err != nil {
		return nil, err
	}
	return issuer.verify(ctx, parsed)
}
