package cli

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// stderrPatience is how long a write to stderr may take before the work goes on without it.
const stderrPatience = time.Second

// A lossyWriter drops what a stalled reader would not take. Else one log line
// could hold up a reload that revokes access, or a shutdown.
type lossyWriter struct {
	out io.Writer

	mu      sync.Mutex
	stalled chan struct{} // unless nil, it closes when the write that was given up on ends
	dropped int
}

func (w *lossyWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled != nil {
		select {
		case <-w.stalled:
		default:
			w.dropped++
			return len(line), nil
		}
	}
	var own []byte // the write may outlast the caller's buffer
	if w.dropped > 0 {
		own = fmt.Appendf(nil, "time=%s level=WARN msg=\"log lines were dropped while stderr was not read\" count=%d\n",
			time.Now().Format(time.RFC3339), w.dropped)
	}
	own, w.stalled, w.dropped = append(own, line...), nil, 0
	if len(own) == 0 {
		return 0, nil
	}
	written := make(chan struct{})
	go func() {
		_, _ = w.out.Write(own) // there is nowhere to report it
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(stderrPatience):
		w.stalled = written
		go func() {
			<-written
			_, _ = w.Write(nil) // tells of the dropped lines now, not with the next one
		}()
	}
	return len(line), nil
}
