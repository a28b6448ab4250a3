package limit

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
)

var quiet = slog.New(slog.DiscardHandler)

func TestCountlessCallersNeitherLiftALimitNorFillMemory(t *testing.T) {
	now := clock.NewFake(time.Unix(1000, 0))
	r := NewRates(nil, now.Now, quiet)
	for i := range maxKeys + 100 {
		r.Take(t.Context(), "caller", strconv.Itoa(i), 1, time.Hour)
	}
	for _, kind := range []string{"caller", "tenant"} {
		if r.Take(t.Context(), kind, "new", 1, time.Hour) != 0 || r.Take(t.Context(), kind, "new", 1, time.Hour) != time.Hour {
			t.Errorf("a new %s does not get exactly its rate", kind)
		}
	}
	if held := len(r.windows["caller"]); held != maxKeys {
		t.Errorf("%d windows are held", held)
	}
	now.Advance(time.Hour)
	if r.Take(t.Context(), "tenant", "new", 1, time.Hour); len(r.windows["caller"]) != 0 {
		t.Error("windows that have ended are kept")
	}
}

type flakyStore struct {
	err   error
	calls int
}

func (s *flakyStore) Take(context.Context, string, int, time.Duration) (time.Duration, error) {
	s.calls++
	return 0, s.err
}

func TestAStoreThatIsDownIsAskedOnlyNowAndThen(t *testing.T) {
	now, store := clock.NewFake(time.Unix(1000, 0)), &flakyStore{err: errors.New("down")}
	r := NewRates(store, now.Now, quiet)
	take := func() time.Duration { return r.Take(t.Context(), "tenant", "acme", 1, time.Hour) }
	if take() != 0 || take() == 0 || store.calls != 1 || !r.FallenBack() {
		t.Errorf("while it is down: %d calls, fallen back %v", store.calls, r.FallenBack())
	}
	store.err = nil
	if now.Advance(sharedRetry); take()+take() != 0 || store.calls != 3 || r.FallenBack() {
		t.Errorf("once it is back: %d calls, fallen back %v", store.calls, r.FallenBack())
	}
}

// A fullCounter is a shared store whose windows are all used up.
type fullCounter struct{}

func (fullCounter) Take(context.Context, string, int, time.Duration) (time.Duration, error) {
	return time.Minute, nil
}

func TestASharedRateIsKnownToBeUsedUpOnceTheStoreHasRefused(t *testing.T) {
	now := time.Unix(0, 0)
	rates := NewRates(fullCounter{}, func() time.Time { return now }, slog.New(slog.DiscardHandler))
	before := rates.UsedUp("tenant", "acme", 5)
	rates.Take(t.Context(), "tenant", "acme", 5, time.Hour)
	if before != 0 || rates.UsedUp("tenant", "acme", 5) != time.Minute || rates.UsedUp("tenant", "globex", 5) != 0 || rates.UsedUp("tenant", "acme", 6) != 0 {
		t.Error("only the refused key is used up, and only under the count that refused it")
	}
	now = now.Add(time.Minute)
	if wait := rates.UsedUp("tenant", "acme", 5); wait != 0 {
		t.Errorf("after the window: %v", wait)
	}
}
