package limit

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

func TestKeysTakeTurnsHoweverManyWaitersEachHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue(1)
		_ = q.Enter(t.Context(), "holder")
		var served strings.Builder
		var waiters sync.WaitGroup
		for _, key := range "aaaabbc" {
			waiters.Go(func() {
				_ = q.Enter(t.Context(), string(key))
				served.WriteRune(key)
				q.Leave()
			})
			synctest.Wait()
		}
		waiting := q.Waiting()
		q.Leave()
		waiters.Wait()
		if served.String() != "abcabaa" || waiting != 7 || q.free != 1 {
			t.Errorf("served %s of %d, and %d places are free", &served, waiting, q.free)
		}
	})
}

func TestLongWorkLetsOtherTenantsInButNotItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budgetOf(mib)
		b.heavy = NewQueue(1)
		long, _ := b.Reserve("acme").Turn(t.Context(), HeavySize)
		var ran []string
		var others sync.WaitGroup
		start := func(tenant string, size int) {
			others.Go(func() {
				turn, _ := b.Reserve(tenant).Turn(t.Context(), size)
				ran = append(ran, tenant)
				turn.End()
			})
			synctest.Wait()
		}
		start("acme", HeavySize)
		start("globex", HeavySize)
		start("small", HeavySize-1)
		for range 2 {
			_ = long.Checkpoint()
			ran = append(ran, "long")
		}
		long.End()
		others.Wait()
		if got := strings.Join(ran, " "); got != "small globex long long acme" {
			t.Errorf("the order is %s", got)
		}
	})
}

func TestWorkStopsWhenItsClientHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budgetOf(mib)
		b.heavy = NewQueue(1)
		ctx, hangUp := context.WithCancel(t.Context())
		running, _ := b.Reserve("acme").Turn(ctx, HeavySize)
		waited := make(chan error)
		go func() {
			turn, err := b.Reserve("acme").Turn(ctx, HeavySize)
			turn.End()
			waited <- err
		}()
		synctest.Wait()
		hangUp()
		if !errors.Is(<-waited, context.Canceled) || !errors.Is(running.Checkpoint(), context.Canceled) {
			t.Error("work goes on")
		}
		running.End()
		if b.heavy.free != 1 || b.heavy.Waiting() != 0 {
			t.Errorf("%d places are free, and %d wait", b.heavy.free, b.heavy.Waiting())
		}
	})
}

func TestACallThatHasBegunComesBeforeItsTenantsNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budgetOf(mib)
		b.heavy = NewQueue(1)
		var ran []string
		var calls sync.WaitGroup
		start := func(name string, r *Reservation) {
			calls.Go(func() {
				turn, _ := r.Turn(t.Context(), HeavySize)
				ran = append(ran, name)
				turn.End()
			})
			synctest.Wait()
		}
		begun := b.Reserve("acme")
		start("first step", begun)
		other, _ := b.Reserve("globex").Turn(t.Context(), HeavySize)
		start("new call", b.Reserve("acme"))
		start("second step", begun)
		other.End()
		calls.Wait()
		if got := strings.Join(ran, ", "); got != "first step, second step, new call" {
			t.Errorf("the order is %s", got)
		}
	})
}
