package limit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func budgetOf(size int) *Budget { return NewBudget(func() int { return size }) }

// fill reserves requests of one size for a tenant until one is refused.
func fill(b *Budget, tenant string, size int) (held []*Reservation, refusal error) {
	for {
		r := b.Reserve(tenant)
		if err := r.ReserveRequest(size); err != nil {
			return held, err
		}
		held = append(held, r)
	}
}

func TestATenantHoldsHalfAndTwoCannotFillTheWhole(t *testing.T) {
	b := budgetOf(64 * mib)
	first, err := fill(b, "acme", mib)
	if len(first) != 32 || !errors.Is(err, ErrShareFull) {
		t.Fatalf("the first tenant got %d MiB, then %v", len(first), err)
	}
	if second, err := fill(b, "globex", mib); len(second) != 24 || !errors.Is(err, ErrBudgetFull) {
		t.Fatalf("the second got %d MiB, then %v", len(second), err)
	}
	for _, quiet := range []string{"a", "b", "c", "d"} {
		if held, _ := fill(b, quiet, mib); len(held) != 2 {
			t.Errorf("the quiet tenant %s got %d MiB", quiet, len(held))
		}
	}
	if late := b.Reserve("late"); !errors.Is(late.ReserveRequest(mib), ErrBudgetFull) || late.ReserveRequest(FreeSize) != nil {
		t.Error("a full budget must refuse a large request, and no small one")
	}
	first[0].Release()
	if load := b.Load(); load.Held != 63*mib || load.Size != 64*mib {
		t.Errorf("the load is %+v", load)
	}
}

func TestOneCallAloneAlwaysFits(t *testing.T) {
	b := budgetOf(mib)
	r := b.Reserve("acme")
	if err := errors.Join(r.ReserveRequest(8*mib), r.AwaitAnswer(t.Context(), 128*mib)); err != nil {
		t.Fatal(err)
	}
	if err := b.Reserve("acme").ReserveRequest(mib); err == nil {
		t.Error("a second call fits too")
	}
}

func TestAReservationLastsUntilItsLastUserReleasesIt(t *testing.T) {
	b := budgetOf(64 * mib)
	r := b.Reserve("acme")
	_ = r.ReserveRequest(mib)
	r.Retain()
	r.Release()
	held := b.Load().Held
	r.Release()
	_ = r.ReserveRequest(mib)
	if held != mib || b.Load().Held != 0 || len(b.tenants) != 0 {
		t.Errorf("%d bytes were held, and %d still are", held, b.Load().Held)
	}
}

// awaiting starts an answer's wait, and returns whether it has ended.
func awaiting(ctx context.Context, r *Reservation, size int) (ended func() bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = r.AwaitAnswer(ctx, size)
	}()
	return func() bool {
		synctest.Wait()
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

func TestAnAnswerWaitsForRoomAndOneAtATimeOverdraws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budgetOf(64 * mib)
		calls, _ := fill(b, "acme", 8*mib)
		if !awaiting(t.Context(), calls[0], 8*mib)() {
			t.Fatal("every call waits, so none can ever give anything back")
		}
		second := awaiting(t.Context(), calls[1], 16*mib)
		ctx, hangUp := context.WithCancel(t.Context())
		third := awaiting(ctx, calls[2], 16*mib)
		if second() || third() || b.Load().AnswersWaiting != 2 {
			t.Fatalf("more than one answer overdraws: %+v", b.Load())
		}
		if !awaiting(t.Context(), b.Reserve("globex"), 8*mib)() {
			t.Error("another tenant's answer waits")
		}
		hangUp()
		if !third() {
			t.Error("an answer waits for a client that has gone")
		}
		calls[0].Release()
		if !second() {
			t.Error("the next answer does not take over")
		}
	})
}

func TestAnOverdraftOfTheWholeLeavesTheReserve(t *testing.T) {
	b := budgetOf(64 * mib)
	calls, _ := fill(b, "acme", mib)
	_, _ = fill(b, "globex", mib)
	if err := errors.Join(calls[0].AwaitAnswer(t.Context(), 100*mib), b.Reserve("quiet").ReserveRequest(mib)); err != nil {
		t.Error(err)
	}
}

// In a bubble, a deadlock fails the test at once.
func TestWaitingNeverDeadlocksAndStaysWithinOneOverdraft(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			const size, largest = 64 * mib, 40 * mib
			b := budgetOf(size)
			var calls sync.WaitGroup
			for i := range uint64(60) {
				random := rand.New(rand.NewPCG(seed, i))
				r := b.Reserve([]string{"acme", "globex", "initech"}[i%3])
				if r.ReserveRequest(random.IntN(4*mib)) != nil {
					continue
				}
				calls.Go(func() {
					defer r.Release()
					reader := r
					if i%4 == 0 { // as for a process, whose answers are read on the call's behalf
						reader = r.Sibling()
						defer reader.Release()
					}
					for answer, end := 64<<10, random.IntN(largest); answer < end; answer *= 2 {
						_ = reader.AwaitAnswer(t.Context(), answer)
						if held := b.Load().Held; held > size+largest {
							t.Errorf("%d MiB are held", held/mib)
						}
						time.Sleep(time.Duration(random.IntN(100))) // on the bubble's clock
					}
					if reader != r {
						reader.MoveAnswer(r)
					}
					r.ShrinkAnswer(random.IntN(largest))
					time.Sleep(time.Duration(random.IntN(100)))
				})
			}
			calls.Wait()
			if b.all != (usage{}) || len(b.tenants) != 0 {
				t.Errorf("seed %d leaves %+v and %d tenants", seed, b.all, len(b.tenants))
			}
		})
	}
}

func TestEditsHaveRoomThatNewRequestsCannotTake(t *testing.T) {
	b := budgetOf(64 * mib)
	for tenant, refusal := range []error{ErrShareFull, ErrBudgetFull} {
		calls, _ := fill(b, fmt.Sprint(tenant), mib)
		if err := calls[0].GrowRequest(5 * mib); err != nil {
			t.Errorf("within the leeway: %v", err)
		}
		if err := calls[1].GrowRequest(2 * mib); !errors.Is(err, refusal) {
			t.Errorf("past it: %v", err)
		}
	}
}

func TestALoneAnswerThatOverdrawsLeavesTheReserve(t *testing.T) {
	b := budgetOf(64 * mib)
	if err := errors.Join(b.Reserve("acme").AwaitAnswer(t.Context(), 128*mib), b.Reserve("quiet").ReserveRequest(mib)); err != nil {
		t.Error(err)
	}
}

func TestAnOverdraftEndsOnceOthersHaveMadeRoom(t *testing.T) {
	for name, next := range map[string]string{"of a share": "acme", "of the whole": "initech"} {
		synctest.Test(t, func(t *testing.T) {
			b := budgetOf(64 * mib)
			calls, _ := fill(b, "acme", mib)
			more, _ := fill(b, "globex", mib)
			_ = calls[0].AwaitAnswer(t.Context(), 4*mib) // its client then reads very slowly
			for _, r := range append(more, calls[1:]...) {
				r.Release()
			}
			if !awaiting(t.Context(), b.Reserve(next), 100*mib)() {
				t.Errorf("the overdraft %s is still taken", name)
			}
		})
	}
}
