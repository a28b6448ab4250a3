// Package authcache caches what a remote service says about credentials, and
// shares out the requests to that service. Token introspection and the delegate
// both use it.
//
// Anybody can make the gateway ask about a made-up credential, so a [Cache] keeps
// strangers from using up what admitted callers need. Refusals are stored apart
// and never evict an accepted credential, and requests take turns in a queue.
package authcache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/panics"
)

const (
	// maxAcceptedBytes bounds the answers that accept a credential, by their Size.
	maxAcceptedBytes = 32 << 20
	// maxRefusals bounds the number of answers that refuse a credential.
	maxRefusals = 16384
)

// A Key is the hash of a credential. The cache never holds the credential itself.
type Key = [sha256.Size]byte

// An Answer is what the service has said about one credential.
type Answer[T any] struct {
	// Refusal is why the credential is refused. If it is nil, Value is what the credential proves.
	Refusal error
	Value   T
	// Until is when the service must be asked again.
	Until time.Time
	// Size estimates the memory of Value, in bytes.
	Size int
	// Tenants are those that an accepted credential names. They choose its line in the queue.
	Tenants []string
}

// An Ask puts a credential to the service. An error means that the service gave
// no answer, and is not cached. The context is never canceled, so an Ask needs
// a timeout of its own.
type Ask[T any] func(context.Context) (*Answer[T], error)

// A Cache holds the answers of one service. It is safe for concurrent use.
type Cache[T any] struct {
	accepted, refused *otter.Cache[Key, *Answer[T]]
	asking            singleflight.Group
	queue             *limit.Queue
	places            int
	wait              time.Duration
	now               func() time.Time
}

// New returns an empty Cache. It has at most places requests to the service
// under way, and lets each further one wait for its turn no longer than wait.
func New[T any](places int, wait time.Duration, now func() time.Time) *Cache[T] {
	size := func(_ Key, a *Answer[T]) uint32 { return uint32(max(1, min(a.Size, maxAcceptedBytes))) }
	return &Cache[T]{
		accepted: otter.Must(&otter.Options[Key, *Answer[T]]{MaximumWeight: maxAcceptedBytes, Weigher: size}),
		refused:  otter.Must(&otter.Options[Key, *Answer[T]]{MaximumSize: maxRefusals}),
		queue:    limit.NewQueue(places), places: places, wait: wait, now: now,
	}
}

// Get returns the answer for key, or nil if there is none or it is too old.
func (c *Cache[T]) Get(key Key) *Answer[T] {
	a, ok := c.accepted.GetIfPresent(key)
	if !ok {
		a, ok = c.refused.GetIfPresent(key)
	}
	if !ok || !c.now().Before(a.Until) {
		return nil
	}
	return a
}

// Fetch waits for a turn, calls ask and caches its answer. Concurrent calls with
// the same key share one place in the queue, and one answer.
func (c *Cache[T]) Fetch(ctx context.Context, key Key, ask Ask[T]) (*Answer[T], error) {
	for {
		results := c.asking.DoChan(string(key[:]), func() (a any, err error) {
			panicked := panics.Catch(slog.Default(), func() { a, err = c.askInTurn(ctx, key, ask) })
			return a, errors.Join(err, panicked)
		})
		select {
		case result := <-results:
			if errors.Is(result.Err, context.Canceled) && ctx.Err() == nil {
				continue // the request that held the place has gone, so this one takes over
			}
			a, _ := result.Val.(*Answer[T])
			return a, result.Err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *Cache[T]) askInTurn(ctx context.Context, key Key, ask Ask[T]) (*Answer[T], error) {
	waiting, stop := context.WithTimeout(ctx, c.wait)
	defer stop()
	if c.queue.Enter(waiting, c.lineOf(ctx, key)) != nil {
		return nil, fmt.Errorf("waiting behind %d other requests: %w", c.places, waiting.Err())
	}
	defer c.queue.Leave()
	if a := c.Get(key); a != nil {
		return a, nil // another request has asked meanwhile
	}
	a, err := ask(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	if a.Refusal == nil {
		c.accepted.Set(key, a)
		c.refused.Invalidate(key)
	} else {
		c.refused.Set(key, a)
		c.accepted.Invalidate(key)
	}
	return a, nil
}

// lineOf chooses where a credential waits. A new one waits in the line of its
// client's address, so junk from one address delays others little. One that was
// accepted when last asked about waits in the line of its tenants.
func (c *Cache[T]) lineOf(ctx context.Context, key Key) string {
	if last, ok := c.accepted.GetIfPresent(key); ok {
		return "tenants " + strings.Join(last.Tenants, " ")
	}
	return limit.AddressKeyOf(ctx)
}
