package provider

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

type signingKey struct {
	id      string
	private *rsa.PrivateKey
}

func newSigningKey() signingKey {
	return signingKey{id: rand.Text(), private: must(rsa.GenerateKey(rand.Reader, 2048))}
}

// Token mints an RS256 access token. The defaults are iss, iat, exp, jti and,
// with Options.Audience, aud. It panics if claims cannot be written as JSON.
func (p *Provider) Token(claims Claims) string {
	return p.TokenWithHeader(nil, claims)
}

// TokenWithHeader is Token with fields laid over the JOSE header, such as typ
// or kid. The signature is RS256 by the current key, whatever the header says.
func (p *Provider) TokenWithHeader(header, claims Claims) string {
	p.mu.Lock()
	key := p.signer()
	p.mu.Unlock()
	return key.sign(header, p.withDefaults(claims))
}

// KeyID is the kid of the key that signs now.
func (p *Provider) KeyID() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.signer().id
}

// Rotate signs with a new key from now on, and returns its kid. Earlier keys
// stay published until they are withdrawn.
func (p *Provider) Rotate() string {
	key := newSigningKey()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = append(p.keys, key)
	return key.id
}

// Withdraw takes a key out of the published set. If it is the current key it
// still signs, which yields tokens that nobody can verify.
func (p *Provider) Withdraw(kid string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdrawn[kid] = true
}

// JWKS is the published key set. Calling it does not count as a fetch.
func (p *Provider) JWKS() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, key := range p.keys {
		if !p.withdrawn[key.id] {
			set.Keys = append(set.Keys, jose.JSONWebKey{Key: &key.private.PublicKey, KeyID: key.id, Algorithm: "RS256", Use: "sig"})
		}
	}
	return must(json.Marshal(set))
}

func (p *Provider) serveKeys(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, json.RawMessage(p.JWKS()))
}

// signer is the current key. The caller holds p.mu.
func (p *Provider) signer() signingKey { return p.keys[len(p.keys)-1] }

func (p *Provider) withDefaults(layers ...Claims) Claims {
	now := p.now()
	claims := Claims{"iss": p.issuer, "iat": now.Unix(), "exp": now.Add(p.lifetime).Unix(), "jti": rand.Text()}
	if p.audience != "" {
		claims["aud"] = p.audience
	}
	for _, layer := range layers {
		overlay(claims, layer)
	}
	return claims
}

func (k signingKey) sign(header, claims Claims) string {
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims(claims))
	token.Header["kid"] = k.id
	overlay(token.Header, header)
	return must(token.SignedString(k.private))
}

func overlay(base, layer Claims) {
	maps.Copy(base, layer)
	maps.DeleteFunc(base, func(_ string, value any) bool { return value == nil })
}

// must is for errors that only a mistake in the calling code can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("provider: %v", err))
	}
	return value
}
