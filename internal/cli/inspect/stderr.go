package inspect

import (
	"context"
	"log/slog"
	"strings"
	"sync"
)

// maxStderrLines is how many lines are kept of each upstream.
const maxStderrLines = 20

// A stderrLog is a slog.Handler that keeps the last lines which each upstream's
// processes wrote to stderr, and discards all other records.
type stderrLog struct {
	mu    *sync.Mutex
	lines map[string][]string // by upstream
	// upstream is the attribute of the logger that this handler serves.
	upstream string
}

func newStderrLog() stderrLog { return stderrLog{mu: &sync.Mutex{}, lines: map[string][]string{}} }

func (l stderrLog) Enabled(context.Context, slog.Level) bool { return true }

func (l stderrLog) WithGroup(string) slog.Handler { return l }

func (l stderrLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		if attr.Key == "upstream" {
			l.upstream = attr.Value.String()
		}
	}
	return l
}

func (l stderrLog) Handle(_ context.Context, record slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for attr := range record.Attrs {
		if record.Message == "stderr" && attr.Key == "line" {
			kept := l.lines[l.upstream]
			l.lines[l.upstream] = append(kept[max(0, len(kept)+1-maxStderrLines):], attr.Value.String())
		}
	}
	return nil
}

// end returns the last lines of an upstream, fit for a terminal.
func (l stderrLog) end(upstream string, secrets *Secrets) (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines[upstream] {
		lines = append(lines, plain(strings.ReplaceAll(secrets.hide(line), "\t", "    ")))
	}
	return lines
}
