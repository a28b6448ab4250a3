package login

import (
	"context"
	"crypto"
	"errors"

	"github.com/go-jose/go-jose/v4"

	"mcp-gateway/internal/oidc"
)

// A keySet lets go-oidc verify an ID token with the gateway's key cache, so
// that jwks_url, jwks_file and the rules on withdrawn keys apply to sign-ins
// too. Each verification needs a new keySet.
type keySet struct {
	cache *oidc.KeyCache
	// unavailable records that the keys could not be fetched. go-oidc does not wrap
	// the error, so the caller could not tell an outage from a bad token.
	unavailable bool
}

// VerifySignature implements go-oidc's KeySet.
func (k *keySet) VerifySignature(ctx context.Context, token string) (payload []byte, err error) {
	algorithms := make([]jose.SignatureAlgorithm, len(oidc.Algorithms))
	for i, name := range oidc.Algorithms {
		algorithms[i] = jose.SignatureAlgorithm(name)
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, err
	}
	header := signed.Signatures[0].Header
	_, err = k.cache.Find(ctx, oidc.Signature{KeyID: header.KeyID, Algorithm: header.Algorithm, MadeBy: func(key crypto.PublicKey) bool {
		var mismatch error
		payload, mismatch = signed.Verify(key)
		return mismatch == nil
	}})
	k.unavailable = errors.Is(err, oidc.ErrUnavailable)
	return payload, err
}
