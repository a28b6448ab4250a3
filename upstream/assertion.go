package upstream

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"mcp-gateway/authn"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

const (
	// An assertion is reused for half its life, so each has a minute left when it is sent.
	assertionLife = 2 * time.Minute
	// maxAssertionBytes bounds the assertions that a Pool keeps for reuse.
	maxAssertionBytes = 16 << 20
)

// An asserter signs the JWTs that vouch for callers to one upstream.
type asserter struct {
	headerName, prefix string
	issuer, audience   string
	layers             []claimLayer
	key                *ecdsa.PrivateKey
	keyID              string
	clock              clock.Clock
	cache              *assertionCache
}

// An assertionCache holds signed assertions, by a digest of all that they say and of their key.
type assertionCache = otter.Cache[[sha256.Size]byte, signed]

func newAssertionCache() *assertionCache {
	return otter.Must(&otter.Options[[sha256.Size]byte, signed]{
		MaximumWeight: maxAssertionBytes,
		Weigher:       func(_ [sha256.Size]byte, s signed) uint32 { return uint32(200 + min(len(s.value), maxAssertionBytes)) },
	})
}

type claimLayer struct {
	who    *policy.Grant // nil for everyone
	claims *template.JSON
}

type signed struct {
	value string
	at    time.Time
}

func newAsserter(header string, config Config, env Environment, pool *Pool) (*asserter, error) {
	if env.SigningKey == nil {
		return nil, errors.New("there is no key to sign with")
	}
	a := &asserter{
		headerName: header, issuer: env.Issuer, audience: cmp.Or(config.Assertion.Audience, config.Name),
		key: env.SigningKey, keyID: publicKey(env.SigningKey).KeyID, clock: pool.clock, cache: pool.assertions(),
	}
	if header == "Authorization" {
		a.prefix = "Bearer "
	}
	layers := []ExtraClaims{{Claims: []byte(`{"sub":"{subject}","tenant":"{tenant}","roles":"{roles}"}`)}}
	if config.Assertion.Claims != nil {
		layers = append(layers, ExtraClaims{Claims: config.Assertion.Claims})
	}
	for _, extra := range append(layers, config.Assertion.Extra...) {
		layer, err := newClaimLayer(extra, env.Policy)
		if err != nil {
			return nil, err
		}
		a.layers = append(a.layers, layer)
	}
	return a, nil
}

func newClaimLayer(config ExtraClaims, p *policy.Policy) (layer claimLayer, err error) {
	if layer.claims, err = template.ParseJSON(config.Claims); err != nil {
		return layer, err
	}
	if rawjson.KindOf(config.Claims) != rawjson.Object {
		return layer, errors.New("claims must be a mapping")
	}
	for _, name := range []string{"iss", "aud", "iat", "exp"} {
		if value, err := rawjson.Get(config.Claims, name); value != nil || err != nil {
			return layer, fmt.Errorf("claims cannot replace %s, which the gateway sets", name)
		}
	}
	if config.Who != nil {
		layer.who, err = p.Grant(config.Who)
	}
	return layer, err
}

func (a *asserter) claims(c *policy.Caller) ([]byte, error) {
	var claims []byte
	for _, layer := range a.layers {
		if layer.who == nil || layer.who.Covers(c) {
			rendered, err := layer.claims.Render(c)
			if err != nil {
				return nil, err
			}
			claims = rawjson.Merge(claims, rendered)
		}
	}
	return claims, nil
}

// header renders the claims each time, and signs only those it has not seen lately.
func (a *asserter) header(c *policy.Caller) (mcp.Header, error) {
	claims, err := a.claims(c)
	if err != nil {
		return mcp.Header{}, err
	}
	key := sha256.Sum256(append(seal.AppendFields(nil, a.keyID, a.issuer, a.audience, a.prefix, c.Issuer, c.Subject, c.Tenant), claims...))
	now := a.clock.Now()
	if cached, ok := a.cache.GetIfPresent(key); ok && now.Sub(cached.at) < assertionLife/2 {
		return mcp.Header{Name: a.headerName, Value: cached.value}, nil
	}
	payload := jwt.MapClaims{}
	for name, value := range rawjson.Members(claims) {
		payload[string(name)] = json.RawMessage(value)
	}
	payload["iss"], payload["aud"] = a.issuer, a.audience
	payload["iat"] = now.Unix()
	payload["exp"] = now.Add(assertionLife).Unix()
	token := jwt.NewWithClaims(jwt.SigningMethodES256, payload)
	token.Header["kid"], token.Header["typ"] = a.keyID, authn.AssertionType
	value, err := token.SignedString(a.key)
	if err != nil {
		return mcp.Header{}, err
	}
	a.cache.Set(key, signed{a.prefix + value, now})
	return mcp.Header{Name: a.headerName, Value: a.prefix + value}, nil
}

func publicKey(key *ecdsa.PrivateKey) jose.JSONWebKey {
	public := jose.JSONWebKey{Key: &key.PublicKey, Algorithm: "ES256", Use: "sig"}
	thumbprint, _ := public.Thumbprint(crypto.SHA256) // fails only for unknown types of key
	public.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return public
}

// KeySet returns the JWK set by which upstreams verify the assertions that keys sign.
func KeySet(keys []*ecdsa.PrivateKey) ([]byte, error) {
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, key := range keys {
		set.Keys = append(set.Keys, publicKey(key))
	}
	return json.Marshal(set)
}
