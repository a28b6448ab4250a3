package authn

import (
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"sync"

	"mcp-gateway/internal/claims"
)

// staticTokens finds a token by the first bytes of its hash, then compares the
// whole hash in constant time. Timing therefore reveals nothing about the token
// itself.
type staticTokens map[[8]byte][]staticEntry

type staticEntry struct {
	hash     tokenHash
	identity *Identity
}

func newStaticTokens(tokens []StaticToken) (staticTokens, error) {
	index := make(staticTokens, len(tokens))
	for _, token := range tokens {
		identity, err := token.Identity()
		if err != nil {
			return nil, fmt.Errorf("static token of %q: %w", token.Subject, err)
		}
		if other := index.find(token.SHA256); other != nil {
			return nil, fmt.Errorf("%q and %q have the same static token", other.Subject, token.Subject)
		}
		prefix := [8]byte(token.SHA256[:])
		index[prefix] = append(index[prefix], staticEntry{token.SHA256, identity})
	}
	return index, nil
}

func (s staticTokens) find(hash tokenHash) *Identity {
	for _, entry := range s[[8]byte(hash[:])] {
		if subtle.ConstantTimeCompare(entry.hash[:], hash[:]) == 1 {
			return entry.identity
		}
	}
	return nil
}

// Identity returns the identity that the token proves.
func (t StaticToken) Identity() (*Identity, error) {
	mapping, err := staticMapping()
	if err != nil {
		return nil, err
	}
	return t.identity(mapping)
}

var staticMapping = sync.OnceValues(func() (*mapping, error) { return newMapping(Issuer{URL: StaticIssuer, TrustEmail: true}) })

func (t StaticToken) identity(m *mapping) (*Identity, error) {
	if t.Subject == "" {
		return nil, errors.New("it has no subject")
	}
	id := &Identity{
		Issuer:  StaticIssuer,
		Subject: t.Subject,
		Tenants: slices.Clone(t.Tenants),
		Roles:   slices.Clone(t.Roles),
		Scopes:  slices.Clone(t.Scopes),
		Claims:  []byte("{}"),
		Expires: t.Expires,
	}
	if len(t.Claims) == 0 {
		return id, nil
	}
	if err := claims.Check(t.Claims); err != nil {
		return nil, fmt.Errorf("claims: %w", err)
	}
	id.Claims = bytes.Clone(t.Claims)
	return id, errors.Join(m.readEmail(id), m.readGroups(id))
}
