package login

import (
	"context"
	"crypto"
	"errors"

	"github.com/go-jose/go-jose/v4"

	"mcp-gateway/internal/oidc"
)

// A keySet verifies ID tokens by the gateway's own key cache, so that the
// issuer's jwks_url and jwks_file, and the rules on withdrawn keys, hold for
// sign-ins too. It serves one verification.
type keySet struct {
	cache *oidc.KeyCache
	// unavailable keeps what go-oidc flattens: that the keys were out of reach.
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
