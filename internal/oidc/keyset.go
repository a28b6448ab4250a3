package oidc

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

const (
	maxKeys    = 100
	minRSABits = 2048 // go-jose enforces a maximum of 4096
)

var (
	rsaAlgorithms   = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	curveAlgorithms = map[string]string{"P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}

	// Algorithms lists the signature algorithms that a key can have. All are asymmetric.
	Algorithms = slices.Concat(rsaAlgorithms, []string{"ES256", "ES384", "ES512", "EdDSA"})
)

// A KeyRef names one published key by its content, so a key that is replaced
// under the same kid has another KeyRef.
type KeyRef struct {
	kid, algorithm, thumbprint string
}

type key struct {
	ref        KeyRef
	public     crypto.PublicKey
	algorithms []string
}

// A keySet is a parsed JWK Set.
type keySet struct {
	keys    []key
	refused map[string]error // by kid, to say why a published key does not work
}

// parseSet leaves out the keys that must not verify tokens, since providers
// publish encryption keys beside their signing keys. An empty set is valid: it
// withdraws every key.
func parseSet(data []byte) (*keySet, error) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf("not a JWK Set: %w", err)
	}
	if document.Keys == nil {
		return nil, errors.New(`not a JWK Set: it has no "keys" list`)
	}
	if len(document.Keys) > maxKeys {
		return nil, fmt.Errorf("the set has %d keys, over the limit of %d", len(document.Keys), maxKeys)
	}
	s := &keySet{refused: map[string]error{}}
	for _, raw := range document.Keys {
		if k, err := parseKey(raw); err != nil {
			s.refused[k.ref.kid] = err
		} else {
			s.keys = append(s.keys, k)
		}
	}
	return s, nil
}

// jwkMembers are the parts of a JWK that matter here. Certificate members are
// dropped: go-jose refuses a sound key for a flaw in those.
type jwkMembers struct {
	Kid    string   `json:"kid,omitempty"`
	Kty    string   `json:"kty"`
	Alg    string   `json:"alg,omitempty"`
	Use    string   `json:"use,omitempty"`
	KeyOps []string `json:"key_ops,omitempty"`
	Crv    string   `json:"crv,omitempty"`
	X      string   `json:"x,omitempty"`
	Y      string   `json:"y,omitempty"`
	N      string   `json:"n,omitempty"`
	E      string   `json:"e,omitempty"`
	D      string   `json:"d,omitempty"`
}

// parseKey parses one JWK. Even with an error, the result holds the key's kid.
func parseKey(raw []byte) (key, error) {
	var members jwkMembers
	err := json.Unmarshal(raw, &members)
	k := key{ref: KeyRef{kid: members.Kid, algorithm: members.Alg}}
	switch {
	case err != nil:
		return k, err
	case members.Kty == "oct" || members.D != "":
		return k, errors.New("its secret is published, so anyone could sign with it")
	case members.Use != "" && members.Use != "sig",
		members.KeyOps != nil && !slices.Contains(members.KeyOps, "verify"):
		return k, errors.New("it is not meant for signatures")
	}

	var jwk jose.JSONWebKey
	if raw, err = json.Marshal(members); err != nil {
		return k, err
	}
	if err := jwk.UnmarshalJSON(raw); err != nil {
		return k, err
	}
	if k.algorithms, err = algorithmsOf(jwk.Key); err != nil {
		return k, err
	}
	if members.Alg != "" {
		if !slices.Contains(k.algorithms, members.Alg) {
			return k, fmt.Errorf("its alg %.20q is not a signature algorithm for its type", members.Alg)
		}
		k.algorithms = []string{members.Alg}
	}
	thumbprint, err := jwk.Thumbprint(crypto.SHA256)
	k.public, k.ref.thumbprint = jwk.Key, string(thumbprint)
	return k, err
}

func algorithmsOf(public crypto.PublicKey) ([]string, error) {
	switch public := public.(type) {
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits < minRSABits {
			return nil, fmt.Errorf("it is an RSA key of %d bits, under the least of %d", bits, minRSABits)
		}
		return rsaAlgorithms, nil
	case *ecdsa.PublicKey:
		return []string{curveAlgorithms[public.Params().Name]}, nil
	case ed25519.PublicKey:
		return []string{"EdDSA"}, nil
	}
	return nil, errors.New("its type is not RSA, EC or Ed25519")
}

func (s *keySet) has(ref KeyRef) bool {
	for i := range s.keys {
		if s.keys[i].ref == ref {
			return true
		}
	}
	return false
}

// find returns the key that made sig. The error is ErrUnknownKey when a newer
// set might hold that key.
func (s *keySet) find(sig Signature) (KeyRef, error) {
	named := false
	for _, k := range s.keys {
		if sig.KeyID != "" && sig.KeyID != k.ref.kid {
			continue
		}
		named = true
		if slices.Contains(k.algorithms, sig.Algorithm) && sig.MadeBy(k.public) {
			return k.ref, nil
		}
	}
	switch why := s.refused[sig.KeyID]; {
	case sig.KeyID == "":
		return KeyRef{}, fmt.Errorf("%w: the token has no kid, and no published key made its signature", ErrUnknownKey)
	case named:
		return KeyRef{}, fmt.Errorf("the %s signature was not made by key %.100q", sig.Algorithm, sig.KeyID)
	case why != nil:
		return KeyRef{}, fmt.Errorf("key %.100q is refused: %w", sig.KeyID, why)
	}
	return KeyRef{}, fmt.Errorf("%w: kid %.100q is not among the published keys", ErrUnknownKey, sig.KeyID)
}
