package authn

import (
	"crypto"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"mcp-gateway/internal/claims"
	"mcp-gateway/internal/oidc"
)

// AssertionType is the JOSE "typ" of the assertions that the gateway signs for
// its upstreams. A Verifier refuses tokens of this type, and Assertions accepts
// no other.
const AssertionType = "mcp-gateway-assertion+jwt"

// clockSkew is how far an issuer's clock may run ahead. Expiry gets no slack.
const clockSkew = time.Minute

var jwtParser = jwt.NewParser(jwt.WithStrictDecoding(), jwt.WithJSONNumber())

// A parsedJWT is well formed and not verified: it may be used to refuse the
// token and to choose a key, and for nothing else.
type parsedJWT struct {
	mediaType string // the header's typ, in lower case and without "application/"
	issuer    string
	claims    []byte
	lifetime  lifetime
	signature oidc.Signature
}

func parseJWT(text string) (*parsedJWT, error) {
	if strings.Count(text, ".") != 2 {
		return nil, refuse(reasonInvalid, "the token is neither a known static token nor a signed JWT")
	}
	token, parts, err := jwtParser.ParseUnverified(text, jwt.MapClaims{})
	if err != nil {
		return nil, refuse(reasonInvalid, "the token is not a JWT: %w", err)
	}
	header, err := strictSegment("header", parts[0])
	if err != nil {
		return nil, err
	}
	payload, err := strictSegment("claims", parts[1])
	if err != nil {
		return nil, err
	}
	algorithm := token.Method.Alg()
	if !slices.Contains(oidc.Algorithms, algorithm) {
		return nil, refuse(reasonInvalid, "the algorithm %s is not one of %s", algorithm, strings.Join(oidc.Algorithms, ", "))
	}
	if _, ok := token.Header["crit"]; ok {
		return nil, refuse(reasonInvalid, "the header asks for extensions by crit, and none is supported")
	}

	kid, _ := textOf(header, "kid")
	mediaType, _ := textOf(header, "typ")
	signed := text[:len(parts[0])+1+len(parts[1])]
	p := &parsedJWT{
		mediaType: strings.TrimPrefix(strings.ToLower(mediaType), "application/"),
		claims:    payload,
		signature: oidc.Signature{KeyID: kid, Algorithm: algorithm, MadeBy: func(key crypto.PublicKey) bool {
			return token.Method.Verify(signed, token.Signature, key) == nil
		}},
	}
	p.issuer, _ = textOf(payload, "iss")
	p.lifetime, err = readLifetime(payload)
	return p, err
}

// strictSegment decodes one part of a JWT. It refuses JSON that golang-jwt
// accepts but that is ambiguous, such as a repeated key.
func strictSegment(what, segment string) ([]byte, error) {
	raw, err := jwtParser.DecodeSegment(segment)
	if err == nil {
		err = claims.Check(raw)
	}
	if err != nil {
		return nil, refuse(reasonInvalid, "the token's %s cannot be read: %w", what, err)
	}
	return raw, nil
}

// checkBearer refuses the JWTs that an issuer signs for other purposes.
func (p *parsedJWT) checkBearer() error {
	if p.mediaType == AssertionType {
		return refuse(reasonType, "the token is a gateway's assertion to an upstream, which is never a credential")
	}
	if _, bound := claims.Member(p.claims, "cnf"); bound {
		return refuse(reasonBound, "the token is bound to a key by cnf, and cannot be used as a plain bearer")
	}
	// An explicit type names one purpose: oauth-id-jag+jwt, logout+jwt, dpop+jwt.
	if strings.Contains(p.mediaType, "+jwt") && p.mediaType != "at+jwt" && p.mediaType != "id_token+jwt" {
		return refuse(reasonType, "the token's typ is %.100q, which is not an access token", p.mediaType)
	}
	switch kind, _ := textOf(p.claims, "typ"); kind {
	case "Refresh", "Offline", "Logout": // Keycloak
		return refuse(reasonType, "the token's typ claim is %q, which is not an access token", kind)
	}
	return nil
}

func (p *parsedJWT) isIDToken() bool {
	_, hashed := claims.Member(p.claims, "at_hash")
	kind, _ := textOf(p.claims, "typ")
	use, _ := textOf(p.claims, "token_use")
	return hashed || strings.EqualFold(kind, "id") || use == "id" || p.mediaType == "id" || p.mediaType == "id_token+jwt"
}

// A lifetime is the period in which a credential is valid. A zero time means no
// limit on that side.
type lifetime struct {
	notBefore, expires time.Time
}

func readLifetime(payload []byte) (l lifetime, err error) {
	if l.expires, err = timeOf(payload, "exp"); err != nil {
		return l, &Error{Reason: reasonClaims, Err: err}
	}
	if l.notBefore, err = timeOf(payload, "nbf"); err != nil {
		return l, &Error{Reason: reasonClaims, Err: err}
	}
	if l.expires.IsZero() {
		return l, refuse(reasonClaims, "the token has no exp, so it would never expire")
	}
	return l, nil
}

func (l lifetime) check(now time.Time) error {
	if !l.expires.IsZero() && !now.Before(l.expires) {
		return refuse(reasonExpired, "the token expired at %s", l.expires.UTC().Format(time.RFC3339))
	}
	if l.notBefore.After(now.Add(clockSkew)) {
		return refuse(reasonEarly, "the token is not valid before %s", l.notBefore.Format(time.RFC3339))
	}
	return nil
}
