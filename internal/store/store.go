package store

import (
	"context"
	"errors"
	"time"
)

// FormatVersion covers the layout of keys and records, in both kinds of store.
const FormatVersion = 1

// ErrUnavailable marks every failure to reach or read a store.
var ErrUnavailable = errors.New("the store is out of reach")

// A Store maps keys to values that expire. It is safe for concurrent use.
type Store interface {
	// Get returns nil for a key that is absent or expired.
	Get(ctx context.Context, key string) ([]byte, error)
	// Swap sets key to value for ttl, if it still holds old. A nil old means that
	// the key is absent, and a nil value deletes it. A successful swap is durable.
	// After an error, the swap may or may not have been made.
	Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (swapped bool, err error)
	// Keys calls visit for each key that starts with prefix and exists throughout, at
	// least once, and stops at its first error. visit may use the store.
	Keys(ctx context.Context, prefix string, visit func(key string) error) error
	Close() error
}
