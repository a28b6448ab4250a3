package proxy

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A batcher makes calls take their steps together. A busy core then runs one
// step for many calls in a row: its code stays in the cache, and a peer wakes
// once for many writes. With nothing else to run, a yield returns at once.
type batcher struct {
	elapsed func() time.Duration
	yield   func()
	// restsUntil is a value of elapsed.
	restsUntil atomic.Int64
}

// A yield that outlasts slowYield has waited behind heavy work, such as another
// tenant's long lists. Batching saves little there and would make small calls
// queue three more times, so it rests for restFactor times as long.
const (
	slowYield  = 5 * time.Millisecond
	restFactor = 20
	maxRest    = 5 * time.Second
)

func newBatcher() *batcher {
	start := time.Now()
	return &batcher{elapsed: func() time.Duration { return time.Since(start) }, yield: runtime.Gosched}
}

// letOthersCatchUp lets the other calls that are ready reach the same step.
func (b *batcher) letOthersCatchUp() {
	before := b.elapsed()
	if before < time.Duration(b.restsUntil.Load()) {
		return
	}
	b.yield()
	if after := b.elapsed(); after-before > slowYield {
		b.restsUntil.Store(int64(after + min(restFactor*(after-before), maxRest)))
	}
}
