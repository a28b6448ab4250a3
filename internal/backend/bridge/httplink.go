package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// An httpLink is a session with an HTTP server.
type httpLink struct {
	ctx context.Context // ends with the link
	end context.CancelFunc

	mu               sync.Mutex // guards the rest
	session, replica string
	version          string
	// last is who sent the last message. The session is closed in their name.
	last      sender
	forgotten bool
}

func (b *Bridge) dialHTTP(func(error)) (link, error) {
	l := &httpLink{}
	l.ctx, l.end = context.WithCancel(context.Background())
	return l, nil
}

// newRequest returns the request that carries m into the session.
func (l *httpLink) newRequest(from sender, verb mcp.Verb, m jsonrpc.Message) *backend.Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = from
	r := &backend.Request{
		Caller: from.caller, RequestID: from.requestID, Verb: verb, Message: m, Session: l.session, Reservation: from.reservation,
		Header: []mcp.Header{{Name: mcp.HeaderAccept, Value: mcp.AcceptBoth}},
	}
	if l.session != "" {
		r.Replica = l.replica
	}
	if l.version != "" {
		r.Header = append(r.Header, mcp.Header{Name: mcp.HeaderVersion, Value: l.version})
	}
	return r
}

func (l *httpLink) roundTrip(ctx context.Context, from sender, r *backend.Request) (*backend.Response, error) {
	response, err := from.bridge.Server.RoundTrip(ctx, r)
	if errors.Is(err, backend.ErrReplicaGone) {
		return nil, l.forget()
	}
	return response, err
}

// status sends a message of whose answer only the status matters.
func (l *httpLink) status(ctx context.Context, from sender, verb mcp.Verb, m jsonrpc.Message) (int, error) {
	response, err := l.roundTrip(ctx, from, l.newRequest(from, verb, m))
	if err != nil {
		return 0, err
	}
	// The connection is kept only if the body proves empty. Any other could be a
	// stray response, with the real answer still to come.
	defer time.AfterFunc(backend.DrainTimeout, func() { _ = response.Body.Close() }).Stop()
	if n, _ := response.Body.Read(make([]byte, 1)); n == 0 {
		response.Body.Release()
	}
	_ = response.Body.Close()
	return response.Status, nil
}

func (l *httpLink) forget() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgotten = true
	return errForgotten
}

// within returns a context that also ends with the link.
func (l *httpLink) within(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (l *httpLink) notify(ctx context.Context, from sender, m jsonrpc.Message) error {
	ctx, done := l.within(ctx)
	defer done()
	status, err := l.status(ctx, from, mcp.Post, m)
	if err == nil && status/100 != 2 {
		return fmt.Errorf("%w to %s", backend.StatusError(status), m.Method)
	}
	return err
}

func (l *httpLink) call(ctx context.Context, from sender, m jsonrpc.Message, progress func([]byte) bool) (none jsonrpc.Message, _ error) {
	ctx, done := l.within(ctx)
	defer done()
	request := l.newRequest(from, mcp.Post, m)
	response, err := l.roundTrip(ctx, from, request)
	if err != nil {
		return none, err
	}
	if response.Status != http.StatusOK {
		return l.rejection(ctx, from, m, response)
	}
	if m.Method == mcp.Initialize {
		l.setSession(response.Session, response.Replica)
	}
	if !mcp.IsType(response.ContentType, mcp.TypeEvents) {
		response.ContentType = mcp.TypeJSON // no client sees the server's label, so a wrong one does no harm
	}
	answer, err := (&backend.HTTP{Limits: from.bridge.Limits}).Read(ctx, request, response)
	if err != nil {
		return none, err
	}
	reply, err := backend.AwaitResponse(answer, func(aside jsonrpc.Message) {
		if aside.IsRequest() {
			_ = l.notify(ctx, from, backend.AnswerServer(aside)) // if it is lost, the call times out
		} else if aside.Method == mcp.Progress && rawjson.Equal(rawjson.At(aside.Params, "progressToken"), m.ID) {
			progress(aside.Params)
		}
	})
	if m.Method == mcp.Initialize {
		l.setVersion(reply.Result)
	}
	return reply, err
}

func (l *httpLink) setSession(session, replica string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session, l.replica = session, replica
}

func (l *httpLink) setVersion(initResult []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version, _ := rawjson.Text(rawjson.At(initResult, "protocolVersion")); slices.Contains(mcp.LegacyVersions, version) {
		l.version = version
	}
}

// rejection reads an answer that is not a 200. The specification has a 404 for
// a lost session, but the TypeScript SDK's examples, and their copies, send a 400.
func (l *httpLink) rejection(ctx context.Context, from sender, m jsonrpc.Message, response *backend.Response) (jsonrpc.Message, error) {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	_ = response.Body.Close()
	reply, problem := jsonrpc.Parse(body)
	l.mu.Lock()
	inSession := l.session != ""
	l.mu.Unlock()
	lower, code := bytes.ToLower(body), string(rawjson.At(reply.Error, "code"))
	// The SDKs' transports use these three codes. An error with another code, which
	// also names the request, was made after the session had been found.
	handled := problem == nil && rawjson.Equal(reply.ID, m.ID) && code != "-32000" && code != "-32001" && code != "-32600"
	lost := response.Status == http.StatusNotFound ||
		(response.Status == http.StatusBadRequest && (bytes.Contains(lower, []byte("session")) || bytes.Contains(lower, []byte("not initialized"))))
	switch {
	case inSession && lost && !handled && l.refusesPing(ctx, from, m, response.Status):
		return reply, l.forget()
	case problem == nil && reply.Error != nil && response.Status/100 == 4 && response.Status != http.StatusUnauthorized:
		return reply, nil
	}
	return reply, response.StatusError()
}

// refusesPing reports whether a ping gets the same status as a failed call did.
// A call can run and then fail in the words of a lost session, and a caller's
// arguments can bring that about. Such a call must not be sent again.
func (l *httpLink) refusesPing(ctx context.Context, from sender, failed jsonrpc.Message, status int) bool {
	got, err := l.status(ctx, from, mcp.Post, jsonrpc.Request(rawjson.Quote("probe-"+string(failed.ID)), mcp.Ping, nil))
	return err == nil && got == status
}

func (l *httpLink) close() {
	l.end()
	l.mu.Lock()
	from, open := l.last, l.session != "" && !l.forgotten
	l.mu.Unlock()
	if !open {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	cleanups := from.bridge.pool.cleanups
	select {
	case cleanups <- struct{}{}:
		defer func() { <-cleanups }()
		_, _ = l.status(ctx, from, mcp.EndSession, jsonrpc.Message{}) // the server will time the session out in any case
	case <-ctx.Done():
	}
}
