package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/sse"
)

// minResumePause is the shortest wait before an answer is resumed a second time, so that polling cannot spin.
const minResumePause = 100 * time.Millisecond

// A resumingStream is the SSE answer to a call in an HTTP session. If the server
// closes it before the response, and has given its events ids, the rest is
// fetched with a GET. The call itself is never sent again.
type resumingStream struct {
	// Stream is not replaced once the response has come, which is when Close may race with Next.
	mcp.Stream
	ctx  context.Context
	link *httpLink
	from sender
	id   []byte // of the request

	lastEventID string
	retry       time.Duration // the pause that the server has asked for
	advanced    time.Time     // when the last message came
	resumed     bool
	answered    bool
}

// Next implements mcp.Stream.
func (s *resumingStream) Next() (mcp.Event, error) {
	for {
		event, err := s.Stream.Next()
		closed := errors.Is(err, io.EOF) || errors.Is(err, backend.ErrCut)
		if closed && s.lastEventID != "" && !s.answered && s.ctx.Err() == nil {
			if err := s.resume(); err != nil {
				return mcp.Event{}, err
			}
			continue
		} else if err != nil {
			return event, err
		}
		m := &event.Message
		if m.IsResponse() && s.resumed && !jsonrpc.SameID(m.ID, s.id) && string(m.ID) != "null" {
			continue // some servers replay all of a session's events
		}
		if m.IsResponse() {
			s.answered = true
		} else {
			s.note(event)
		}
		return event, nil
	}
}

func (s *resumingStream) note(event mcp.Event) {
	frame := sse.Event{Raw: event.Frame}
	if id, ok := frame.Field("id"); ok && len(id) <= jsonrpc.MaxIDLength {
		s.lastEventID = id
	}
	text, _ := frame.Field("retry")
	if milliseconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		s.retry = min(time.Duration(milliseconds)*time.Millisecond, maxBackOff)
	}
	if event.Message.Raw != nil {
		s.advanced = s.from.bridge.pool.clock.Now()
	}
}

func (s *resumingStream) resume() error {
	b, pause := s.from.bridge, s.retry
	if s.resumed {
		pause = max(pause, minResumePause)
	}
	if err := b.pool.sleep(s.ctx, pause); err != nil {
		return err
	}
	if b.pool.clock.Now().Sub(s.advanced) >= b.Timeout {
		return backend.ErrTimeout
	}
	rest, err := s.link.openStream(s.ctx, s.from, s.lastEventID)
	if errors.Is(err, errForgotten) {
		return errExpired // the call has run, so it must not be sent to a new session
	} else if err != nil {
		return fmt.Errorf("%w, and could not be resumed: %w", backend.ErrCut, err)
	}
	s.Stream, s.resumed = rest, true
	return nil
}
