package limit

import (
	"context"
	"hash/maphash"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// A rate is counted in windows. The first request opens one, and the window
// admits its count and no more until it ends. What is refused is not counted.

const (
	// maxKeys bounds the windows of one kind in memory. Past it, a new window takes
	// the place of any other: refusing it would let one tenant lock out the rest.
	maxKeys = 250_000
	// sharedTimeout is how long a call waits for the store.
	sharedTimeout = 250 * time.Millisecond
	// sharedRetry is how long a store that failed is left alone.
	sharedRetry = 2 * time.Second
)

// A Counter keeps windows where all replicas see them.
type Counter interface {
	Take(ctx context.Context, key string, count int, per time.Duration) (wait time.Duration, err error)
}

// Rates is safe for concurrent use.
type Rates struct {
	now    func() time.Time
	logger *slog.Logger
	shared Counter
	// retryAt is when to try the store again, in Unix nanoseconds; zero while it works.
	retryAt atomic.Int64

	seed maphash.Seed

	mu sync.Mutex
	// windows are kept by kind, and then by the hash of a key, whose length a caller may choose.
	windows map[string]map[uint64]window
	swept   time.Time
}

type window struct {
	ends  time.Time
	taken int
}

// NewRates counts in shared, and in memory while that is nil or down.
func NewRates(shared Counter, now func() time.Time, logger *slog.Logger) *Rates {
	return &Rates{now: now, logger: logger, shared: shared, seed: maphash.MakeSeed(), windows: map[string]map[uint64]window{}}
}

// Take counts one request for key. It returns zero, or how long to wait if the request is refused.
// Keys of one kind, however many, never push those of another out of memory.
func (r *Rates) Take(ctx context.Context, kind, key string, count int, per time.Duration) time.Duration {
	if r.shared == nil || !r.sharedIsDue() {
		return r.takeLocal(kind, key, count, per)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharedTimeout)
	defer cancel()
	wait, err := r.shared.Take(ctx, key, count, per)
	if err != nil {
		if r.retryAt.Swap(r.now().Add(sharedRetry).UnixNano()) == 0 {
			r.logger.Warn("the store is down; each replica counts rates by itself", "error", err)
		}
		return r.takeLocal(kind, key, count, per)
	}
	if r.retryAt.Load() != 0 && r.retryAt.Swap(0) != 0 {
		r.logger.Info("the store is back; replicas count rates together")
	}
	if wait > 0 {
		r.noteRefusal(kind, key, count, wait)
	}
	return wait
}

// UsedUp returns how long a request for key is known to have to wait, or zero.
// It counts nothing and never asks the store, so it knows of a shared window
// only once Take has been refused by it.
func (r *Rates) UsedUp(kind, key string, count int) time.Duration {
	if r.shared != nil && !r.FallenBack() {
		kind += refusedSuffix
	}
	now, hash := r.now(), maphash.String(r.seed, key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if w := r.windows[kind][hash]; w.taken >= count && now.Before(w.ends) {
		return w.ends.Sub(now)
	}
	return 0
}

// refusedSuffix marks the kind under which the store's refusals are remembered.
const refusedSuffix = " refused"

func (r *Rates) noteRefusal(kind, key string, count int, wait time.Duration) {
	now, hash := r.now(), maphash.String(r.seed, key)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.windowsWithRoom(kind+refusedSuffix, hash, now)[hash] = window{ends: now.Add(wait), taken: count}
}

// sharedIsDue lets one request at a time find out whether the store is back.
func (r *Rates) sharedIsDue() bool {
	at := r.retryAt.Load()
	return at == 0 || (r.now().UnixNano() >= at && r.retryAt.CompareAndSwap(at, r.now().Add(sharedRetry).UnixNano()))
}

// FallenBack reports whether rates are counted in memory because the store is down.
func (r *Rates) FallenBack() bool { return r.retryAt.Load() != 0 }

func (r *Rates) takeLocal(kind, key string, count int, per time.Duration) time.Duration {
	now, hash := r.now(), maphash.String(r.seed, key)
	r.mu.Lock()
	defer r.mu.Unlock()
	windows := r.windowsWithRoom(kind, hash, now)
	w := windows[hash]
	if !now.Before(w.ends) {
		w = window{ends: now.Add(per)}
	}
	if w.taken >= count {
		return w.ends.Sub(now)
	}
	w.taken++
	windows[hash] = w
	return 0
}

// windowsWithRoom returns the windows of a kind, with room for one under hash. r.mu must be held.
func (r *Rates) windowsWithRoom(kind string, hash uint64, now time.Time) map[uint64]window {
	r.sweep(now)
	windows := r.windows[kind]
	if windows == nil {
		windows = map[uint64]window{}
		r.windows[kind] = windows
	}
	if _, known := windows[hash]; !known && len(windows) >= maxKeys {
		for other := range windows {
			delete(windows, other)
			break
		}
	}
	return windows
}

func (r *Rates) sweep(now time.Time) {
	if now.Sub(r.swept) < time.Minute {
		return
	}
	r.swept = now
	for _, windows := range r.windows {
		maps.DeleteFunc(windows, func(_ uint64, w window) bool { return !now.Before(w.ends) })
	}
}
