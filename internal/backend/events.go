package backend

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"

	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/sse"
)

// newStream reads a 200 answer of the SSE type.
func (h *HTTP) newStream(ctx context.Context, r *Request, body http1.Body) mcp.Stream {
	// A stream can last for hours, so it keeps only what it needs of the request, and not its body.
	kept := &Request{Verb: r.Verb, Reservation: r.Reservation, Message: jsonrpc.Message{ID: bytes.Clone(r.Message.ID), Method: r.Message.Method}}
	source := &eventBody{Body: body, request: kept, room: h.Limits.Result}
	if r.Endless {
		source.room = math.MaxInt
	}
	if r.Passthrough {
		return &rawStream{source: source}
	}
	events := sse.NewReader(source, h.Limits.Answer)
	// An event is held twice, as its frame and as its data.
	events.Reserve = func(size int) error { return kept.Reservation.AwaitAnswer(ctx, (AnswerCopies+1)*size) }
	return &messageStream{ctx: ctx, source: source, events: events}
}

// An eventBody is the body of a stream, within limits.result.
type eventBody struct {
	http1.Body
	request *Request
	room    int
	// answered says that the request's response has been seen.
	answered bool
}

func (b *eventBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	b.room -= n
	if b.room < 0 {
		return 0, ErrResultTooLarge
	}
	return n, markCut(err)
}

// end gives up the body after err, which is io.EOF for a stream that is whole, and returns err.
func (b *eventBody) end(err error) (mcp.Event, error) {
	finish(b.Body, b.answered && errors.Is(err, io.EOF))
	return mcp.Event{}, err
}

// A messageStream reads each event whole, and parses its message.
type messageStream struct {
	ctx    context.Context
	source *eventBody
	events *sse.Reader
}

func (s *messageStream) Next() (mcp.Event, error) {
	s.source.request.Reservation.ShrinkAnswer(0) // the last event has been passed on
	frame, err := s.events.Next()
	if errors.Is(err, sse.ErrTooLarge) {
		err = Invalid(errors.New("an event is larger than limits.answer"))
	}
	if err != nil {
		return s.source.end(err)
	}
	event := mcp.Event{Frame: frame.Raw}
	if len(bytes.TrimSpace(frame.Data)) == 0 {
		return event, nil
	}
	if event.Message, err = parse(s.ctx, s.source.request, frame.Data); err != nil {
		return s.source.end(err)
	}
	// A GET stream may replay the response to any earlier request.
	if r := s.source.request; r.Verb == mcp.Post && event.Message.IsResponse() {
		if s.source.answered, err = checkID(r, &event.Message); err != nil {
			return s.source.end(err)
		}
	}
	return event, nil
}

func (s *messageStream) Close() { _ = s.source.Close() }

// rawStreamBuffer is the most that a stream which needs no filter holds at once.
const rawStreamBuffer = 16 << 10

// A rawStream passes the bytes on as they come, without waiting for the end of an event.
type rawStream struct {
	source   *eventBody
	buffer   [rawStreamBuffer]byte
	position sse.Position
	err      error // that of the last read, which comes after its bytes
}

func (s *rawStream) Next() (mcp.Event, error) {
	var n int
	for n == 0 {
		if s.err != nil {
			return s.source.end(s.err)
		}
		n, s.err = s.source.Read(s.buffer[:])
	}
	piece := s.buffer[:n]
	if s.position.BetweenEvents() && s.source.request.Verb == mcp.Post {
		if err := s.checkIDs(piece); err != nil {
			return s.source.end(err)
		}
	}
	s.position.Advance(piece)
	return mcp.Event{Frame: piece}, nil
}

// checkIDs looks at the responses in a piece that starts between events.
func (s *rawStream) checkIDs(piece []byte) error {
	events := sse.NewReader(bytes.NewReader(piece), len(piece))
	for event, end := events.Next(); end == nil; event, end = events.Next() {
		certain, err := checkHead(s.source.request, event.Data)
		if err != nil {
			return err
		}
		s.source.answered = s.source.answered || certain
	}
	return nil
}

func (s *rawStream) Close() { _ = s.source.Close() }
