package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/mcp/sse"
	"mcp-gateway/upstream"
)

// A stream is an SSE answer that is being relayed. The handler copies events;
// its watch, on other goroutines, keeps it alive and ends it.
type stream struct {
	*exchange
	ctx    context.Context
	source io.Closer

	writing sync.Mutex // guards the ResponseWriter, tail and over
	tail    []byte     // the last bytes written, which tell where in an event the stream stands
	over    bool

	watching  sync.Mutex // guards stopTimer and ended
	stopTimer func() bool
	ended     *refusal
}

func (x *exchange) relayStream(ctx context.Context, response *upstream.Response) *refusal {
	x.copyHeaders(response)
	x.w.Header().Set("Cache-Control", "no-store")
	x.w.Header().Set("X-Accel-Buffering", "no")
	s := &stream{exchange: x, ctx: ctx, source: response.Body, tail: []byte("\n\n")}
	s.watch()
	s.writing.Lock()
	x.begin(http.StatusOK, typeEvents, -1)
	s.writing.Unlock()
	err := s.emit(nil)
	if x.endless() {
		x.audit(nil) // now, not in some hours
	}
	var source io.Reader = response.Body
	if !x.endless() {
		source = &cappedReader{source, x.snapshot.Limits.Result}
	}
	if err == nil && x.filter != nil {
		err = s.copyFiltered(source)
	} else if err == nil {
		err = s.copyUntouched(source)
	}

	failure := s.unwatch()
	if failure == nil && !errors.Is(err, io.EOF) {
		failure = x.upstreamFailure(ctx, err)
	}
	if failure != nil && x.audited && failure.reason != "" && failure.reason != reasonClientGone {
		x.gateway.logger.Info("ended a stream", "request_id", x.requestID, "reason", failure.reason, "cause", failure.cause)
	}
	if failure != nil {
		s.report(failure)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.over = true
	x.extendWrite()
	return failure
}

// report tells a waiting client why no response will come, if the stream stands between events.
func (s *stream) report(failure *refusal) {
	s.writing.Lock()
	between := betweenEvents(s.tail)
	s.writing.Unlock()
	failure.reported = between
	if between && !s.endless() && s.message.IsRequest() && failure.code != 0 {
		_ = s.emit(sse.Message(s.body(failure)))
	}
}

// betweenEvents reports whether tail ends in an empty line, whatever ends the lines.
func betweenEvents(tail []byte) bool {
	line := bytes.TrimSuffix(bytes.TrimSuffix(tail, []byte("\n")), []byte("\r"))
	return bytes.HasSuffix(line, []byte("\n")) || bytes.HasSuffix(line, []byte("\r"))
}

// isComment reports whether data is one whole comment line.
func isComment(data []byte) bool {
	return bytes.HasPrefix(data, []byte(":")) && bytes.HasSuffix(data, []byte("\n")) && !bytes.ContainsAny(bytes.TrimRight(data, "\r\n"), "\r\n")
}

// emit sends data at once.
func (s *stream) emit(data []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !isComment(data) || !betweenEvents(s.tail) {
		s.tail = append(s.tail, data[max(0, len(data)-3):]...)
		s.tail = s.tail[:copy(s.tail, s.tail[max(0, len(s.tail)-3):])]
	}
	return s.flush(data)
}

// flush leaves no deadline behind: under HTTP/2 one would end an idle stream.
func (s *stream) flush(data []byte) error {
	s.extendWrite()
	control := http.NewResponseController(s.w)
	if s.write(data) != nil || control.Flush() != nil {
		return errClientGone
	}
	_ = control.SetWriteDeadline(time.Time{})
	return nil
}

// keepAlive writes a comment, unless the stream is busy or in the middle of a line.
func (s *stream) keepAlive() {
	if !s.writing.TryLock() {
		return
	}
	defer s.writing.Unlock()
	if !s.over && s.record.Status != 0 && (betweenEvents(s.tail) || bytes.HasSuffix(s.tail, []byte("\n"))) {
		_ = s.flush([]byte(": keep-alive\n")) // a failure ends the request's context
	}
}

// copyUntouched starts with a small buffer, since most streams are idle or short.
func (s *stream) copyUntouched(source io.Reader) error {
	buffer := make([]byte, 2<<10)
	for {
		n, err := source.Read(buffer)
		if n > 0 {
			if err := s.emit(buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		if n == len(buffer) && n < 32<<10 {
			buffer = make([]byte, 32<<10)
		}
	}
}

func (s *stream) copyFiltered(source io.Reader) error {
	events := sse.NewReader(source, s.snapshot.Limits.Answer)
	for {
		event, err := events.Next()
		if errors.Is(err, sse.ErrTooLarge) {
			return unreadable{errors.New("an event is larger than limits.answer")}
		} else if err != nil {
			return err
		}
		out := event.Raw
		if len(bytes.TrimSpace(event.Data)) > 0 {
			data, err := s.filter.message(event.Data)
			if err != nil {
				return err
			}
			if !bytes.Equal(data, event.Data) {
				out = event.WithData(data)
			}
		}
		if err := s.emit(out); err != nil {
			return err
		}
	}
}

type cappedReader struct {
	source io.Reader
	room   int
}

func (r *cappedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if r.room -= n; r.room < 0 {
		return 0, errResultTooLarge
	}
	return n, err
}
