package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/policy"
)

// A Request is one HTTP request to an upstream.
type Request struct {
	Method string // POST, GET or DELETE
	// Header is the protocol's own headers. Nothing else of the client's belongs here.
	Header []Header
	Body   []byte
	// Session is the upstream's session id, and Replica where it, or a task, lives.
	Session, Replica string
	RequestID        string
	// Endless marks a stream that may be silent for as long as it likes.
	Endless bool
}

// A Response is an upstream's answer. Its fields are all the headers that can cross.
type Response struct {
	Status                       int
	ContentType, ContentEncoding string // gzip is already decoded
	Session, Replica             string
	Version, RetryAfter, Allow   string
	Length                       int64 // -1 if unknown
	// Body must be closed. Close may be called while Read blocks, and ends it.
	Body io.ReadCloser
}

// Do sends r for the caller that ctx carries, and returns once the answer
// begins. It never sends again a request that may have arrived.
//
// Do applies no policy. It returns an HTTP server's answer as it came, so the
// caller must check that a response has the id of its request.
func (u *Upstream) Do(ctx context.Context, r *Request) (*Response, error) {
	caller, ok := policy.FromContext(ctx)
	if !ok {
		return nil, errors.New("the context carries no caller")
	}
	request := &backend.Request{
		Caller: caller, RequestID: r.RequestID, Verb: mcp.Verb(r.Method), Message: jsonrpc.Message{Raw: r.Body},
		Session: r.Session, Replica: r.Replica, Endless: r.Endless,
	}
	for _, header := range r.Header {
		request.Header = append(request.Header, mcp.Header(header))
	}
	if u.Held() {
		return u.doHeld(ctx, request)
	}
	got, err := u.server.RoundTrip(ctx, request)
	if err != nil {
		return nil, err
	}
	if got.Length == 0 {
		got.Body.Release()
	}
	return &Response{
		Status: got.Status, ContentType: got.ContentType, ContentEncoding: got.ContentEncoding, Session: got.Session, Replica: got.Replica,
		Version: got.Version, RetryAfter: got.RetryAfter, Allow: got.Allow, Length: got.Length, Body: releasingBody{got.Body},
	}, nil
}

// A releasingBody gives its connection back to the pool when it has been read to its end.
type releasingBody struct{ http1.Body }

func (b releasingBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	if errors.Is(err, io.EOF) {
		b.Release()
	}
	return n, err
}

// doHeld gives the bridge a message, and writes the bridge's messages as an HTTP server would.
func (u *Upstream) doHeld(ctx context.Context, request *backend.Request) (*Response, error) {
	if request.Verb == mcp.Post {
		var problem *jsonrpc.Error
		if request.Message, problem = jsonrpc.Parse(request.Message.Raw); problem != nil {
			return responseOf(&mcp.Answer{Status: mcp.StatusBadRequest, Message: jsonrpc.Failure(request.Message.ID, problem.Code, problem.Message, nil)}), nil
		}
	}
	answer, err := u.bridge.Send(ctx, request)
	if err != nil {
		return nil, err
	}
	return responseOf(answer), nil
}

func responseOf(a *mcp.Answer) *Response {
	r := &Response{Status: int(a.Status), Allow: a.Allow, Body: http.NoBody}
	if data := a.Message.Raw; data != nil {
		r.ContentType, r.Length, r.Body = mcp.TypeJSON, int64(len(data)), io.NopCloser(bytes.NewReader(data))
	} else if a.Stream != nil {
		r.ContentType, r.Length, r.Body = mcp.TypeEvents, -1, &eventReader{stream: a.Stream}
	}
	return r
}

// An eventReader reads a stream of messages as SSE.
type eventReader struct {
	stream  mcp.Stream
	pending []byte
}

func (r *eventReader) Read(p []byte) (int, error) {
	if len(r.pending) == 0 {
		event, err := r.stream.Next()
		if err != nil {
			return 0, err
		}
		r.pending = event.Bytes()
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

func (r *eventReader) Close() error {
	r.stream.Close()
	return nil
}
