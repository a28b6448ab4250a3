package jsonrpc

import (
	"errors"
	"io"
	"strings"

	"mcp-gateway/internal/mcp/sse"
)

// ErrTooLarge reports a body past its limit.
var ErrTooLarge = errors.New("the message is larger than the limit")

// ReadAll reads a body of at most limit bytes. length is what was announced, or -1.
func ReadAll(body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	// An announced length costs the sender nothing, so memory follows what arrives.
	const firstChunk = 64 << 10
	size := 512
	if length >= 0 {
		size = int(min(length, firstChunk)) + 1
	}
	data := make([]byte, 0, size)
	for {
		n, err := body.Read(data[len(data):cap(data)])
		switch data = data[:len(data)+n]; {
		case len(data) > limit:
			return nil, ErrTooLarge
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, err
		case len(data) == cap(data):
			size = min(2*len(data), limit+1)
			if length >= int64(len(data)) {
				size = min(16*len(data), int(length)+1)
			}
			data = append(make([]byte, 0, size), data...)
		}
	}
}

// ErrNoResponse reports an answer that ended without a response.
var ErrNoResponse = errors.New("the answer ended without a response")

// ReadResponse returns the first response in a JSON or SSE body. Other
// messages go to aside, which may be nil.
func ReadResponse(body io.Reader, contentType string, limit int, aside func(Message)) (Message, error) {
	next := func() ([]byte, error) { return ReadAll(body, -1, limit) }
	streamed := strings.HasPrefix(strings.ToLower(contentType), "text/event-stream")
	if streamed {
		events := sse.NewReader(body, limit)
		next = func() ([]byte, error) {
			event, err := events.Next()
			return event.Data, err
		}
	}
	for more := true; more; more = streamed {
		data, err := next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Message{}, err
		} else if len(data) == 0 {
			continue
		}
		m, problem := Parse(data)
		if problem != nil {
			return Message{}, problem
		}
		if m.Method == "" {
			return m, nil
		}
		if aside != nil {
			aside(m)
		}
	}
	return Message{}, ErrNoResponse
}
