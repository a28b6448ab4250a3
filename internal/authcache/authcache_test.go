package authcache

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-gateway/internal/limit"
)

func keyOf(credential string) Key { return sha256.Sum256([]byte(credential)) }

func accept(context.Context) (*Answer[string], error) {
	return &Answer[string]{Value: "ann", Until: time.Now().Add(time.Minute), Size: 1024, Tenants: []string{"acme"}}, nil
}

func refuse(context.Context) (*Answer[string], error) {
	return &Answer[string]{Refusal: errors.New("no"), Until: time.Now().Add(time.Minute)}, nil
}

// mustFetch is Fetch for a test that expects an answer and does not look at it.
func mustFetch(ctx context.Context, t *testing.T, c *Cache[string], credential string, ask Ask[string]) {
	if _, err := c.Fetch(ctx, keyOf(credential), ask); err != nil && ctx.Err() == nil {
		t.Error(err)
	}
}

// occupy takes the cache's only place, until the returned function is called.
func occupy(t *testing.T, c *Cache[string]) (release func()) {
	released := make(chan struct{})
	go mustFetch(t.Context(), t, c, "slow", func(ctx context.Context) (*Answer[string], error) {
		<-released
		return refuse(ctx)
	})
	synctest.Wait()
	return func() { close(released) }
}

func TestAFloodFromOneAddressDelaysOthersByOneTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[string](1, time.Second, time.Now)
		c.accepted.Set(keyOf("known"), &Answer[string]{Tenants: []string{"acme"}}) // accepted once, and now too old
		release := occupy(t, c)
		var order []string
		var all sync.WaitGroup
		fetch := func(credential, address string) {
			all.Go(func() {
				mustFetch(limit.WithAddress(t.Context(), address), t, c, credential, func(ctx context.Context) (*Answer[string], error) {
					order = append(order, credential)
					return refuse(ctx)
				})
			})
			synctest.Wait()
		}
		for i := range 3 {
			fetch("junk"+strconv.Itoa(i), "192.0.2.1")
		}
		fetch("known", "192.0.2.1")
		fetch("new", "192.0.2.2")
		release()
		all.Wait()
		if want := []string{"junk0", "known", "new", "junk1", "junk2"}; !slices.Equal(order, want) {
			t.Errorf("asked in the order %v, want %v", order, want)
		}
	})
}

func TestAWaitForAPlaceEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[string](1, time.Second, time.Now)
		defer occupy(t, c)()
		if a, err := c.Fetch(t.Context(), keyOf("late"), accept); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v and %v, want a timeout", a, err)
		}
	})
}

func TestRequestsWithOneKeyShareAnAnswerThoughTheFirstLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, asked := New[string](1, time.Second, time.Now), 0
		release := occupy(t, c)
		ask := func(ctx context.Context) (*Answer[string], error) { asked++; return accept(ctx) }
		first, leave := context.WithCancel(t.Context())
		go mustFetch(first, t, c, "shared", ask)
		synctest.Wait()
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				if a, err := c.Fetch(t.Context(), keyOf("shared"), ask); err != nil || a.Value != "ann" {
					t.Errorf("got %v and %v", a, err)
				}
			})
		}
		synctest.Wait()
		leave()
		synctest.Wait()
		release()
		if all.Wait(); asked != 1 {
			t.Errorf("asked %d times, want once", asked)
		}
	})
}

func TestRefusalsAreBoundedAndEvictNoAcceptedCredential(t *testing.T) {
	now := time.Now()
	c := New[string](1, time.Minute, func() time.Time { return now })
	mustFetch(t.Context(), t, c, "known", accept)
	for i := range 2 * maxRefusals {
		mustFetch(t.Context(), t, c, strconv.Itoa(i), refuse)
	}
	c.refused.CleanUp()
	if c.Get(keyOf("known")) == nil || c.accepted.EstimatedSize() != 1 || c.refused.EstimatedSize() > maxRefusals {
		t.Errorf("the cache holds %d accepted and %d refused credentials", c.accepted.EstimatedSize(), c.refused.EstimatedSize())
	}
}
