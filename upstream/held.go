package upstream

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// plan says which session serves c, and how to open it.
func (u *Upstream) plan(c *policy.Caller) (sessionID, connector, error) {
	if u.command != nil {
		return u.planProcess(c)
	}
	// A server may remember what it was told at the handshake, so a caller
	// whose roles have changed gets another session.
	told, err := u.identity.rendering(c)
	if err != nil {
		return sessionID{}, nil, err
	}
	for _, a := range u.server.addresses {
		r, err := u.pool.resolve(a, c)
		if err != nil {
			return sessionID{}, nil, err
		}
		told = append(told, r.id)
	}
	id := sessionID{slot: digest(append(told, u.fingerprint, c.Issuer, c.Subject, c.Tenant)...), tenant: c.Tenant}
	return id, func(func(error)) (link, error) {
		l := &httpLink{}
		l.ctx, l.end = context.WithCancel(context.Background())
		return l, nil
	}, nil
}

func digest(fields ...string) string {
	sum := sha256.Sum256(seal.AppendFields(nil, fields...))
	return string(sum[:])
}

// An httpLink is a session with an HTTP server.
type httpLink struct {
	ctx context.Context // ends with the link
	end context.CancelFunc

	mu               sync.Mutex
	session, replica string
	version          string
	last             via
	forgotten        bool
}

func (l *httpLink) send(ctx context.Context, v via, method string, body []byte) (*Response, error) {
	l.mu.Lock()
	r := &Request{Method: method, Body: body, Session: l.session, RequestID: v.requestID, Header: []Header{{"Accept", mcp.AcceptBoth}}}
	if l.session != "" {
		r.Replica = l.replica
	}
	if l.version != "" {
		r.Header = append(r.Header, Header{"Mcp-Protocol-Version", l.version})
	}
	l.last = v
	l.mu.Unlock()
	response, err := v.upstream.doHTTP(ctx, v.caller, r)
	if errors.Is(err, ErrReplicaGone) {
		return nil, l.forget()
	}
	return response, err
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

func (l *httpLink) notify(ctx context.Context, v via, m jsonrpc.Message) error {
	ctx, done := l.within(ctx)
	defer done()
	response, err := l.send(ctx, v, http.MethodPost, m.Raw)
	if err != nil {
		return err
	}
	if finish(response.Body); response.Status/100 != 2 {
		return fmt.Errorf("the upstream answered %d to %s", response.Status, m.Method)
	}
	return nil
}

// finish gives a body a moment to end, so that its connection can be used again.
func finish(body io.ReadCloser) {
	defer time.AfterFunc(50*time.Millisecond, func() { _ = body.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, body, 4<<10)
	_ = body.Close()
}

func (l *httpLink) call(ctx context.Context, v via, m jsonrpc.Message, progress func([]byte) bool) (jsonrpc.Message, error) {
	ctx, done := l.within(ctx)
	defer done()
	response, err := l.send(ctx, v, http.MethodPost, m.Raw)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	defer finish(response.Body)
	if response.Status != http.StatusOK {
		return l.refusal(ctx, v, m, response)
	}
	if m.Method == "initialize" {
		l.mu.Lock()
		l.session, l.replica = response.Session, response.Replica
		l.mu.Unlock()
	}
	body := io.LimitReader(response.Body, int64(v.upstream.maxResult))
	answer, err := jsonrpc.ReadResponse(body, response.ContentType, v.upstream.maxAnswer, func(aside jsonrpc.Message) {
		if aside.IsRequest() {
			_ = l.notify(ctx, v, answerServer(aside)) // if it is lost, the call times out
		} else if aside.Method == "notifications/progress" && rawjson.Equal(rawjson.At(aside.Params, "progressToken"), m.ID) {
			progress(aside.Params)
		}
	})
	if err == nil && answer.ID != nil && !rawjson.Equal(answer.ID, m.ID) {
		err = errors.New("the response is to another request")
	}
	if version, ok := rawjson.Text(rawjson.At(answer.Result, "protocolVersion")); ok && m.Method == "initialize" && slices.Contains(legacyVersions, version) {
		l.mu.Lock()
		l.version = version
		l.mu.Unlock()
	}
	return answer, err
}

// refusal reads an answer that is not a 200. The specification has a 404 for
// a lost session; the TypeScript SDK's examples, and their copies, send a 400.
func (l *httpLink) refusal(ctx context.Context, v via, m jsonrpc.Message, response *Response) (jsonrpc.Message, error) {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	answer, problem := jsonrpc.Parse(body)
	l.mu.Lock()
	inSession := l.session != ""
	l.mu.Unlock()
	lower, code := bytes.ToLower(body), string(rawjson.At(answer.Error, "code"))
	// An error that names the request and has a code of the methods' own came from past the session check.
	handled := problem == nil && rawjson.Equal(answer.ID, m.ID) && code != "-32000" && code != "-32001" && code != "-32600"
	lost := response.Status == http.StatusNotFound ||
		(response.Status == http.StatusBadRequest && (bytes.Contains(lower, []byte("session")) || bytes.Contains(lower, []byte("not initialized"))))
	switch {
	case inSession && lost && !handled && l.refusesPing(ctx, v, m, response.Status):
		return answer, l.forget()
	case problem == nil && answer.Error != nil && response.Status/100 == 4 && response.Status != http.StatusUnauthorized:
		return answer, nil
	}
	return answer, fmt.Errorf("the upstream answered %d", response.Status)
}

// refusesPing tells a lost session from a call that ran and then failed in
// words like those for one, which a caller's arguments can bring about.
func (l *httpLink) refusesPing(ctx context.Context, v via, failed jsonrpc.Message, status int) bool {
	response, err := l.send(ctx, v, http.MethodPost, jsonrpc.Request(rawjson.Quote("probe-"+string(failed.ID)), "ping", nil).Raw)
	if err != nil {
		return false
	}
	finish(response.Body)
	return response.Status == status
}

func (l *httpLink) close() {
	l.end()
	l.mu.Lock()
	v, open := l.last, l.session != "" && !l.forgotten
	l.mu.Unlock()
	if !open {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	select {
	case v.upstream.pool.farewells <- struct{}{}:
		defer func() { <-v.upstream.pool.farewells }()
	case <-ctx.Done():
		return
	}
	if response, err := l.send(ctx, v, http.MethodDelete, nil); err == nil {
		finish(response.Body)
	}
}
