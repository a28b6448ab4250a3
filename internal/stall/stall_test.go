package stall

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStalledWorkGoesOnInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, finished := make(chan struct{}), false
		stalled := Run(time.Second, nil, func() {
			<-release
			finished = true
		})
		if stalled == nil {
			t.Fatal("the stall was not reported")
		}
		close(release)
		<-stalled
		if !finished {
			t.Error("the channel was closed before the work had finished")
		}
	})
}

func TestWorkThatMakesProgressIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		progress := make(chan struct{}, 10)
		stalled := Run(time.Second, progress, func() {
			for range cap(progress) {
				time.Sleep(time.Second / 2) // on the bubble's clock
				progress <- struct{}{}
			}
		})
		if stalled != nil {
			<-stalled
			t.Error("slow work was taken for stalled work")
		}
	})
}
