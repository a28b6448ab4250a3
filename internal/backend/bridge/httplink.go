package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// An httpLink is a session with a server that speaks Streamable HTTP.
type httpLink struct {
	ctx     context.Context // ends with the link
	end     context.CancelFunc
	cookies cookieJar
	// reading holds the events of the session's GET stream, which listener reads.
	reading  *limit.Reservation
	listener sync.WaitGroup
	notified func(method string)

	mu               sync.Mutex // guards the rest
	session, replica string
	version          string
	// last is who sent the last message. The session is closed in their name.
	last      sender
	forgotten bool
}

func newHTTPLink(reading *limit.Reservation, notified func(method string)) *httpLink {
	l := &httpLink{reading: reading, notified: notified}
	l.ctx, l.end = context.WithCancel(context.Background())
	return l
}

// newRequest returns the request that carries m into the session.
func (l *httpLink) newRequest(from sender, verb mcp.Verb, m jsonrpc.Message) *backend.Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last, l.last.vet = from, nil
	r := &backend.Request{
		Caller: from.caller, RequestID: from.requestID, Verb: verb, Message: m, Session: l.session, Reservation: from.reservation,
		Header: []mcp.Header{{Name: mcp.HeaderAccept, Value: mcp.AcceptBoth}},
	}
	if l.session != "" {
		r.Replica, r.Header = l.replica, l.cookies.appendHeader(r.Header)
	}
	if l.version != "" {
		r.Header = append(r.Header, mcp.Header{Name: mcp.HeaderVersion, Value: l.version})
	}
	return r
}

func (l *httpLink) roundTrip(ctx context.Context, from sender, r *backend.Request) (*backend.Response, error) {
	response, err := from.bridge.Server.RoundTrip(ctx, r)
	// The standing stream is tried again later, so a replica that restarts its listener keeps its sessions.
	if errors.Is(err, backend.ErrReplicaGone) && !r.Endless {
		return nil, l.forget()
	} else if err != nil {
		return nil, err
	}
	l.cookies.keep(response.Cookies, from.bridge.pool.clock.Now())
	return response, nil
}

// status sends a message of whose answer only the status matters.
func (l *httpLink) status(ctx context.Context, from sender, verb mcp.Verb, m jsonrpc.Message) (int, error) {
	response, err := l.roundTrip(ctx, from, l.newRequest(from, verb, m))
	if err != nil {
		return 0, err
	}
	backend.Discard(response.Body)
	return response.Status, nil
}

func (l *httpLink) forget() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgotten = true
	return errForgotten
}

func (l *httpLink) isForgotten() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.forgotten
}

func (l *httpLink) notify(ctx context.Context, from sender, m jsonrpc.Message) error {
	ctx, done := within(ctx, l.ctx)
	defer done()
	status, err := l.status(ctx, from, mcp.Post, m)
	if err == nil && status/100 != 2 {
		return fmt.Errorf("%w to %s", backend.StatusError(status), m.Method)
	}
	if err == nil && m.Method == mcp.Initialized && l.inSession() {
		l.startListening(from)
	}
	return err
}

func (l *httpLink) call(ctx context.Context, from sender, m jsonrpc.Message, progress func([]byte) bool) (none jsonrpc.Message, err error) {
	ctx, done := within(ctx, l.ctx)
	defer done()
	if l.isForgotten() {
		return none, errForgotten
	}
	if m.Method == mcp.Initialize || m.Method == mcp.Discover {
		l.setSession("", "") // a handshake that was refused may have named one
	}
	request := l.newRequest(from, mcp.Post, m)
	request.Vet = from.vet
	if err := addModernHeaders(ctx, from, request); err != nil {
		return none, err
	}
	response, err := l.roundTrip(ctx, from, request)
	if err != nil {
		return none, err
	}
	if response.Status != http.StatusOK {
		return l.rejection(ctx, from, request, response)
	}
	if m.Method == mcp.Initialize {
		l.setSession(response.Session, response.Replica)
	}
	reply, err := l.awaitResponse(ctx, from, request, response, progress)
	if m.Method == mcp.Initialize {
		l.setVersion(reply.Result)
	}
	if request.Session != "" && speaksOfSession(reply.Error) && l.failsListing(ctx, from, response.Status, reply) {
		err = errExpired
	}
	return reply, err
}

// awaitResponse reads the 200 answer to a request. progress may be nil.
func (l *httpLink) awaitResponse(ctx context.Context, from sender, r *backend.Request, response *backend.Response, progress func([]byte) bool) (jsonrpc.Message, error) {
	if !mcp.IsType(response.ContentType, mcp.TypeEvents) {
		response.ContentType = mcp.TypeJSON // no client sees the server's label, so a wrong one does no harm
	}
	answer, err := (&backend.HTTP{Limits: from.bridge.Limits}).Read(ctx, r, response)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	// Without a session, nothing ties an event's id to this caller, so the answer is not resumed.
	if answer.Stream != nil && l.inSession() {
		answer.Stream = &resumingStream{Stream: answer.Stream, ctx: ctx, link: l, from: from, id: r.Message.ID, advanced: from.bridge.pool.clock.Now()}
	}
	return backend.AwaitResponse(answer, func(aside jsonrpc.Message) {
		if aside.IsRequest() {
			_ = l.notify(ctx, from, backend.AnswerServer(aside)) // if it is lost, the call times out
		} else if progress != nil && aside.Method == mcp.Progress && jsonrpc.SameID(rawjson.At(aside.Params, "progressToken"), r.Message.ID) {
			progress(aside.Params)
		} else {
			l.notified(aside.Method)
		}
	})
}

// hasSession reports whether the server named a session, even if it has forgotten that since.
func (l *httpLink) hasSession() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session != ""
}

func (l *httpLink) inSession() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session != "" && !l.forgotten
}

func (l *httpLink) setSession(session, replica string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session, l.replica, l.version = session, replica, ""
}

func (l *httpLink) setVersion(initResult []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version, _ := rawjson.Text(rawjson.At(initResult, "protocolVersion")); slices.Contains(mcp.LegacyVersions, version) {
		l.version = version
	}
}

func (l *httpLink) close() {
	l.end()
	l.listener.Wait()
	l.reading.Release()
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
