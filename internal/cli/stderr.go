package cli

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"

	"mcp-gateway/internal/stall"
)

// stderrPatience is how long a write to stderr may take before the work goes on without it.
const stderrPatience = time.Second

// A lossyWriter drops lines while an earlier write is stalled, and reports how
// many once that write ends. Without it, one log line could hold up a shutdown,
// or a reload that revokes access.
type lossyWriter struct {
	out io.Writer

	mu      sync.Mutex // guards stalled and dropped, and keeps lines in order
	stalled bool
	dropped int
}

func (w *lossyWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled {
		w.dropped++
	} else {
		w.send(bytes.Clone(line)) // a stalled write outlasts the caller's buffer
	}
	return len(line), nil
}

// send writes line with w.mu held. An error is ignored, as there is nowhere to report it.
func (w *lossyWriter) send(line []byte) {
	if stalled := stall.Run(stderrPatience, nil, func() { _, _ = w.out.Write(line) }); stalled != nil {
		w.stalled = true
		go w.resumeAfter(stalled)
	}
}

func (w *lossyWriter) resumeAfter(stalled <-chan struct{}) {
	<-stalled
	w.mu.Lock()
	defer w.mu.Unlock()
	dropped := w.dropped
	w.stalled, w.dropped = false, 0
	if dropped > 0 {
		w.send(fmt.Appendf(nil, "time=%s level=WARN msg=\"log lines were dropped while stderr was not read\" count=%d\n",
			time.Now().Format(time.RFC3339), dropped))
	}
}
