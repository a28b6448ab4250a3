package authn

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"
)

// maxCacheBytes bounds the token cache, by the estimate of verifiedJWT.size.
const maxCacheBytes = 64 << 20

type tokenHash = [sha256.Size]byte

// hashToken returns the SHA-256 of token. It copies through a small buffer,
// because []byte(token) would allocate.
func hashToken(token string) (hash tokenHash) {
	var chunk [512]byte
	h := sha256.New()
	for token != "" {
		n := copy(chunk[:], token)
		h.Write(chunk[:n])
		token = token[n:]
	}
	h.Sum(hash[:0])
	return hash
}

// A tokenCache holds verified JWTs, so that each signature is checked only
// once. It is keyed by hash and never holds a token's text. The zero value is
// ready to use.
type tokenCache struct {
	mu     sync.RWMutex
	tokens map[tokenHash]*verifiedJWT
	bytes  int
}

// get returns a token that is cached and whose key is still published, or nil.
func (c *tokenCache) get(ctx context.Context, hash tokenHash, now time.Time) (*verifiedJWT, error) {
	c.mu.RLock()
	token := c.tokens[hash]
	c.mu.RUnlock()
	if token == nil {
		return nil, nil
	}
	// An expired token is refused as such, also while its issuer is down.
	if err := token.lifetime.check(now); err != nil {
		return nil, err
	}
	published, err := token.issuer.keys.StillPublished(ctx, token.key, now)
	if err != nil {
		return nil, keyError(token.issuer.url, err)
	}
	if !published {
		return nil, nil
	}
	return token, nil
}

func (c *tokenCache) put(hash tokenHash, token *verifiedJWT) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens == nil {
		c.tokens = map[tokenHash]*verifiedJWT{}
	}
	c.remove(hash)
	for c.bytes+token.size() > maxCacheBytes && len(c.tokens) > 0 {
		c.remove(c.victim())
	}
	c.tokens[hash] = token
	c.bytes += token.size()
}

func (c *tokenCache) remove(hash tokenHash) {
	if token, ok := c.tokens[hash]; ok {
		c.bytes -= token.size()
		delete(c.tokens, hash)
	}
}

// victim chooses the token to evict: of a few random ones, the one that expires
// first. Unlike LRU, this needs no bookkeeping, so a cache hit takes no write
// lock.
func (c *tokenCache) victim() (victim tokenHash) {
	const samples = 8
	var first time.Time
	seen := 0
	for hash, token := range c.tokens {
		if seen == 0 || token.lifetime.expires.Before(first) {
			victim, first = hash, token.lifetime.expires
		}
		seen++
		if seen == samples {
			break
		}
	}
	return victim
}

// size estimates the memory that t holds: its structs, its claims, and the
// strings that were copied out of them.
func (t *verifiedJWT) size() int {
	return 1024 + 3*len(t.identity.Claims)
}
