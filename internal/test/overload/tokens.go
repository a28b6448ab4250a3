//go:build linux

package main

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	audience = "mcp-overload"
	keyID    = "overload"

	// goodPrefix begins each opaque token that is active.
	goodPrefix        = "good-"
	introspectionTime = 50 * time.Millisecond
)

// A signer makes the issuer's JWTs. Ed25519 signs fast enough for thousands of callers.
type signer struct {
	Issuer string
	Key    ed25519.PrivateKey
}

// token returns a JWT for one of a tenant's callers.
func (s signer) token(tenant string, caller int, groups ...string) string {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": s.Issuer, "aud": audience, "exp": time.Now().Add(time.Hour).Unix(),
		"sub": fmt.Sprint("caller-", caller), "tenant": tenant, "groups": groups,
	})
	token.Header["kid"] = keyID
	signed, err := token.SignedString(s.Key)
	if err != nil {
		panic(err) // the key and the claims are this program's own
	}
	return signed
}

// introspect is the issuer's endpoint for opaque tokens.
func introspect(w http.ResponseWriter, r *http.Request) {
	active := strings.HasPrefix(r.PostFormValue("token"), goodPrefix)
	time.Sleep(introspectionTime)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"active":%t,"sub":"opaque","tenant":"quiet","aud":%q}`, active, audience)
}
