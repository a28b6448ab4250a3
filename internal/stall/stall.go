// Package stall bounds the wait for work that can hang and cannot be
// interrupted, such as a write to a pipe that nobody reads. The audit log and
// stderr both use [Run], so that neither can hold up a reload or a shutdown.
package stall

import "time"

// Run calls work in a new goroutine and waits for it. If work returns in time,
// Run returns nil. Otherwise work goes on in the background, and Run returns a
// channel that is closed when work returns. Until then, the caller must not
// touch the variables that work uses.
//
// Each value from progress restarts the limit, so that slow work is not taken
// for stalled work. progress may be nil.
func Run(limit time.Duration, progress <-chan struct{}, work func()) (stalled <-chan struct{}) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return nil
		case <-progress:
		case <-time.After(limit):
			return done
		}
	}
}
