package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// errStopped ends the link of a process that has not failed.
var errStopped = errors.New("the process was stopped")

// A stdioLink is a session with a process, whose one pair of pipes all calls share.
type stdioLink struct {
	*mux
	child *process.Process
	input chan []byte // the calls' messages; it is unbuffered, so a message that was not taken was not sent
}

func newStdioLink(child *process.Process, maxLine int, reading *limit.Reservation, logger *slog.Logger, clock clock.Clock, on hooks) *stdioLink {
	l := &stdioLink{mux: newMux("process", reading, logger, clock, on), child: child, input: make(chan []byte)}
	l.stopPeer = child.Kill
	l.startWorker(l.write)
	l.startWorker(l.logStderr)
	l.startWorker(func() {
		defer func() { _ = child.Stdout.Close() }()
		defer reading.Release()
		if err := l.read(maxLine); err != nil {
			l.kill(err)
		} else {
			l.fail(fmt.Errorf("the process ended (%s)", child.Stop()))
		}
	})
	return l
}

func (l *stdioLink) close() {
	l.fail(errStopped)
	status := l.child.Stop()
	l.workers.Wait()
	l.logger.Info("a process has ended", "status", status)
}

func (l *stdioLink) write() {
	for {
		var message []byte
		select {
		case message = <-l.input:
		case message = <-l.replies:
		case <-l.over.Done():
			return
		}
		message = rawjson.Compact(message)
		if _, err := l.child.Stdin.Write(append(message[:len(message):len(message)], '\n')); err != nil {
			l.child.Stop() // the reader then reports how it ended
			return
		}
	}
}

func (l *stdioLink) notify(ctx context.Context, _ sender, m jsonrpc.Message) error {
	select {
	case l.input <- m.Raw:
		return nil
	case <-l.over.Done():
		return l.cause
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *stdioLink) call(ctx context.Context, from sender, m jsonrpc.Message, progress func([]byte) bool) (jsonrpc.Message, error) {
	return l.exchange(from, m.ID, progress, func(w *waiter) (jsonrpc.Message, error) { return l.await(ctx, w, l.input, m.Raw) })
}
