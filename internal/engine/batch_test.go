package engine

import (
	"testing"
	"time"
)

func TestBatchingRestsAfterAYieldBehindHeavyWork(t *testing.T) {
	for wait, wantRest := range map[time.Duration]time.Duration{
		5 * time.Millisecond:  0,
		10 * time.Millisecond: 200 * time.Millisecond,
		time.Hour:             5 * time.Second, // as when the machine was suspended
	} {
		var now time.Duration
		var yields []time.Duration
		b := &batcher{elapsed: func() time.Duration { return now }, gosched: func() {
			yields = append(yields, now)
			now += wait
		}}
		for b.yield(); len(yields) < 2; now += time.Millisecond {
			b.yield()
		}
		if rest := yields[1] - wait; rest != wantRest {
			t.Errorf("after a wait of %s it rested for %s, want %s", wait, rest, wantRest)
		}
	}
}
