package oidc

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxKeyAge is how long a key keeps working after its provider stops
	// publishing it. Keys are fetched again, in the background, at half this age.
	MaxKeyAge = 10 * time.Minute
	// maxFileKeyAge is MaxKeyAge for keys that come from a file.
	maxFileKeyAge = 10 * time.Second
	// outageGrace is how long keys last after the last good fetch while fetches fail.
	outageGrace = time.Hour
	// UnknownKeyCooldown is the least time between fetches that unknown keys cause.
	UnknownKeyCooldown = 10 * time.Second
	// RetryInterval is the least time between a failed fetch and the next.
	RetryInterval = 2 * time.Second

	// failureMemory is how long after a failed fetch requests use old keys
	// without waiting. After that they wait for a new fetch, since the provider
	// may have come back and withdrawn a key.
	failureMemory = time.Minute
)

var (
	// ErrUnavailable means that a token can be neither accepted nor refused.
	ErrUnavailable = errors.New("the issuer's keys are out of reach")
	// ErrUnknownKey means that the issuer does not publish the token's key.
	ErrUnknownKey = errors.New("unknown key")
)

// A Signature describes a token's signature, whichever library parsed the token.
type Signature struct {
	KeyID     string // empty: try every key
	Algorithm string
	// MadeBy reports whether the signature verifies with a key.
	MadeBy func(crypto.PublicKey) bool
}

// A KeyCache holds the keys of one Source. It runs one fetch at a time, and is
// safe for concurrent use.
type KeyCache struct {
	source Source
	roots  *x509.CertPool // CAFile's content when the cache was made, for SameSource
	maxAge time.Duration
	now    func() time.Time
	logger *slog.Logger

	state atomic.Pointer[state]

	mu       sync.Mutex
	flight   chan struct{} // closed when the running fetch ends; nil if none runs
	missedAt time.Time     // when an unknown key last caused a fetch
}

// A state is the outcome of the fetches so far. It is never changed.
type state struct {
	set       *keySet // nil before the first good fetch
	fetchedAt time.Time
	err       error // of the latest fetch
	failedAt  time.Time
}

func (s *state) youngerThan(age time.Duration, now time.Time) bool {
	return s.set != nil && now.Sub(s.fetchedAt) < age
}

func (s *state) failedWithin(span time.Duration, now time.Time) bool {
	return s.err != nil && now.Sub(s.failedAt) < span
}

// NewKeyCache checks source and reads the files that it names. It uses no network.
func NewKeyCache(source Source, now func() time.Time, logger *slog.Logger) (*KeyCache, error) {
	if err := source.check(); err != nil {
		return nil, err
	}
	roots, err := source.roots()
	if err != nil {
		return nil, err
	}
	c := &KeyCache{source: source, roots: roots, maxAge: MaxKeyAge, now: now, logger: logger}
	first := &state{}
	if source.JWKSFile != "" {
		c.maxAge, first.fetchedAt = maxFileKeyAge, now()
		if first.set, err = source.readFile(); err != nil {
			return nil, err
		}
		if len(first.set.keys) == 0 {
			return nil, noUsableKey(source.JWKSFile, first.set)
		}
	}
	c.state.Store(first)
	return c, nil
}

func noUsableKey(file string, s *keySet) error {
	err := fmt.Errorf("jwks_file %s holds no usable key", file)
	for kid, why := range s.refused {
		err = fmt.Errorf("%w; key %.100q: %w", err, kid, why)
	}
	return err
}

// SameSource reports whether both caches trust the same place in the same way.
func (c *KeyCache) SameSource(other *KeyCache) bool {
	return c.source == other.source && c.roots.Equal(other.roots)
}

// Find returns the published key that made sig.
func (c *KeyCache) Find(ctx context.Context, sig Signature) (KeyRef, error) {
	before := c.state.Load()
	current, err := c.current(ctx, c.now())
	if err != nil {
		return KeyRef{}, err
	}
	ref, err := current.set.find(sig)
	if !errors.Is(err, ErrUnknownKey) {
		return ref, err
	}
	if err := wait(ctx, c.fetchForMiss(before)); err != nil {
		return KeyRef{}, err
	}
	latest := c.state.Load()
	if latest.set != current.set {
		ref, err = latest.set.find(sig)
	}
	if errors.Is(err, ErrUnknownKey) && latest.err != nil {
		// The key may be a new one that could not be fetched.
		return KeyRef{}, fmt.Errorf("%w: %w", ErrUnavailable, latest.err)
	}
	return ref, err
}

// StillPublished reports whether a key that Find returned is still published at now.
// While the keys are good it neither waits nor allocates.
func (c *KeyCache) StillPublished(ctx context.Context, ref KeyRef, now time.Time) (bool, error) {
	current, err := c.current(ctx, now)
	return err == nil && current.set.has(ref), err
}

// current returns a state whose keys may be used.
func (c *KeyCache) current(ctx context.Context, now time.Time) (*state, error) {
	s := c.state.Load()
	if s.youngerThan(c.maxAge/2, now) {
		return s, nil
	}
	c.mu.Lock()
	flight := c.fetchLocked(s)
	c.mu.Unlock()

	inOutage := s.failedWithin(failureMemory, now) && s.youngerThan(outageGrace, now)
	if s.youngerThan(c.maxAge, now) || inOutage {
		return s, nil
	}
	if err := wait(ctx, flight); err != nil {
		return nil, err
	}
	s = c.state.Load()
	if s.err != nil && !s.youngerThan(outageGrace, now) {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, s.err)
	}
	return s, nil
}

// fetchForMiss starts a fetch for an unknown key, at most once per cooldown.
// Routine fetches do not start the cooldown, so a key that is published just
// after a routine fetch works at once.
func (c *KeyCache) fetchForMiss(seen *state) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	if c.flight != nil || now.Sub(c.missedAt) < UnknownKeyCooldown {
		return c.flight
	}
	c.missedAt = now
	return c.fetchLocked(seen)
}

// fetchLocked returns the running fetch, or starts one. It returns nil if a
// fetch has ended since seen was loaded, or if one failed a moment ago.
func (c *KeyCache) fetchLocked(seen *state) <-chan struct{} {
	if c.flight == nil && c.state.Load() == seen && !seen.failedWithin(RetryInterval, c.now()) {
		c.flight = make(chan struct{})
		go c.fetch(seen)
	}
	return c.flight
}

// fetch replaces the state. It uses its own context, because several requests
// may wait for it and none of them may cancel it for the others.
func (c *KeyCache) fetch(previous *state) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	next := &state{fetchedAt: c.now()}
	next.set, next.err = c.source.fetchKeys(ctx)
	if next.err != nil {
		next.set, next.fetchedAt, next.failedAt = previous.set, previous.fetchedAt, c.now()
	}
	switch {
	case next.err != nil && previous.err == nil:
		c.logger.Warn("cannot fetch the issuer's keys", "issuer", c.source.Issuer, "error", next.err)
	case next.err == nil && previous.err != nil:
		c.logger.Info("fetched the issuer's keys again", "issuer", c.source.Issuer)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Store(next)
	close(c.flight)
	c.flight = nil
}

func wait(ctx context.Context, flight <-chan struct{}) error {
	if flight == nil {
		return nil
	}
	select {
	case <-flight:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrUnavailable, context.Cause(ctx))
	}
}
