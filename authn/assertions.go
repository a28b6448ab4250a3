package authn

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"mcp-gateway/internal/oidc"
)

// AssertionConfig tells a server which gateway stands in front of it.
type AssertionConfig struct {
	// Gateway is the gateway's public_url, which its assertions have as "iss".
	Gateway string
	// Audience is the upstream's assertion.audience, by default its name.
	Audience string
	// Header is the upstream's assertion.header; default X-Auth-Assertion.
	// Authorization must start with Bearer.
	Header string

	// JWKSURL is for a server that reaches the gateway by another address;
	// default Gateway + "/.well-known/jwks.json".
	JWKSURL string
	CAFile  string // PEM roots to trust, in place of the system's, when fetching keys
}

// Assertions lets a server behind the gateway learn who is calling, from the
// JWT that the gateway signs. It is safe for concurrent use.
type Assertions struct {
	header   string
	verifier *Verifier
}

// NewAssertions returns an Assertions for config. It uses no network, so the
// server may start before the gateway.
func NewAssertions(config AssertionConfig, options Options) (*Assertions, error) {
	if config.Gateway == "" || config.Audience == "" {
		return nil, errors.New("assertions need the gateway's public URL and this server's audience")
	}
	gateway := strings.TrimSuffix(config.Gateway, "/")
	verifier, err := NewVerifier(Config{Issuers: []Issuer{{
		URL:      gateway,
		Audience: []string{config.Audience},
		JWKSURL:  cmp.Or(config.JWKSURL, gateway+"/.well-known/jwks.json"),
		CAFile:   config.CAFile,
	}}}, options)
	if err != nil {
		return nil, err
	}
	verifier.checkPurpose = (*parsedJWT).checkAssertion
	header := http.CanonicalHeaderKey(cmp.Or(config.Header, "X-Auth-Assertion"))
	return &Assertions{header: header, verifier: verifier}, nil
}

// checkAssertion refuses a JWT that is not an assertion, even if the gateway
// signed it.
func (p *parsedJWT) checkAssertion() error {
	if p.mediaType != AssertionType {
		return refuse(reasonType, "the token's typ is %.100q, and an assertion's is %q", p.mediaType, AssertionType)
	}
	if p.signature.Algorithm != "ES256" || p.signature.KeyID == "" {
		return refuse(reasonInvalid, "an assertion must be signed with ES256 and have a kid")
	}
	return nil
}

// Verify returns the caller that the assertion in header vouches for, or an
// *Error. The caller's Issuer is the gateway. An assertion that was seen before
// costs no signature check, so call Verify for every call.
func (a *Assertions) Verify(ctx context.Context, header http.Header) (*Caller, error) {
	token, err := a.token(header)
	if err != nil {
		return nil, err
	}
	id, err := a.verifier.Verify(ctx, token, "")
	if err != nil {
		return nil, err
	}
	if len(id.Tenants) != 1 || id.Tenants[0] == "" {
		return nil, refuse(reasonClaims, "the assertion must name exactly one tenant")
	}
	return &Caller{
		Issuer:  id.Issuer,
		Subject: id.Subject,
		Tenant:  id.Tenants[0],
		Email:   id.Email,
		Roles:   slices.Clone(id.Roles),
		Scopes:  slices.Clone(id.Scopes),
	}, nil
}

func (a *Assertions) token(header http.Header) (string, error) {
	values := header.Values(a.header)
	switch {
	case len(values) == 0:
		return "", refuse(reasonMissing, "there is no %s header", a.header)
	case len(values) > 1:
		return "", refuse(reasonInvalid, "there are %d %s headers", len(values), a.header)
	case a.header != "Authorization":
		return values[0], nil
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", refuse(reasonMissing, "the Authorization header does not start with Bearer")
	}
	return token, nil
}

// Handler verifies each request's assertion before it calls next, where
// FromContext returns the caller. It answers 401 to a request without a valid
// assertion, and 503 while the gateway's keys are out of reach.
//
// The caller is removed from the context when next returns. A stateful MCP
// server runs every call of a session with the context values of its initialize
// request, so later calls would otherwise be attributed to that first caller.
// In such a server, call Verify with each call's own header.
func (a *Assertions) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := a.Verify(r.Context(), r.Header)
		if err != nil {
			a.reject(w, r, err)
			return
		}
		ctx := &requestContext{Context: r.Context()}
		ctx.caller.Store(caller)
		defer ctx.caller.Store(nil)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (a *Assertions) reject(w http.ResponseWriter, r *http.Request, err error) {
	a.verifier.options.Logger.WarnContext(r.Context(), "request refused", "error", err)
	status := http.StatusUnauthorized
	if e, ok := errors.AsType[*Error](err); ok && e.Unavailable {
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", strconv.Itoa(int(oidc.RetryInterval.Seconds())))
	} else {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, http.StatusText(status), status)
}

// A requestContext carries a caller until Handler removes it.
type requestContext struct {
	context.Context
	caller atomic.Pointer[Caller]
}

func (c *requestContext) Value(key any) any {
	if key == (callerKey{}) {
		return c.caller.Load()
	}
	return c.Context.Value(key)
}
