package proxy

import "runtime"

// letOthersCatchUp lets the other calls that are ready reach the same step, so
// that a busy core takes each step for many calls in a row. The step's code then
// stays in the cache, and a peer wakes once for many writes. With nothing else
// to run it returns at once. docs/performance.md has what it saves.
func letOthersCatchUp() { runtime.Gosched() }
