package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// An sseServer is a toolbox behind the HTTP+SSE transport of 2024-11-05.
type sseServer struct {
	mu       sync.Mutex
	endpoint string // the session's id is appended to it
	sessions map[string]*sseSession
	opened   int
	hungUp   chan string
}

type sseSession struct {
	*toolbox
	events chan string
	end    context.CancelFunc
}

func startSSE(t *testing.T, more string) (bridge, *sseServer) {
	t.Helper()
	b := startBridge(t, withUpstream(`url: "${UPSTREAM}/sse", transport: sse`+more))
	s := &sseServer{endpoint: "/messages?session=", sessions: map[string]*sseSession{}, hungUp: make(chan string, 16)}
	b.Upstream.Handle(s.serve)
	return b, s
}

func (s *sseServer) serve(w http.ResponseWriter, r gt.Request) {
	if r.Method == http.MethodGet {
		s.stream(w, r)
		return
	}
	session := s.session(r.URL.Query().Get("session"))
	if session == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	session.record(r.Message)
	go session.handle(r.Message, func(message string) { session.events <- gt.Event(message) })
	answering(http.StatusAccepted, "Accepted")(w, r)
}

func (s *sseServer) stream(w http.ResponseWriter, r gt.Request) {
	ctx, end := context.WithCancel(r.Context())
	defer end()
	session := &sseSession{newToolbox(), make(chan string, 64), end}
	s.mu.Lock()
	s.opened++
	id := "s" + strconv.Itoa(s.opened)
	s.sessions[id] = session
	endpoint := s.endpoint + id
	s.mu.Unlock()
	w.Header().Set("Set-Cookie", "node="+id)
	gt.Emit(w, ": hello\n\nevent: endpoint\ndata: "+endpoint+"\n\nevent: ping\ndata: ping\n\n")
	for {
		select {
		case event := <-session.events:
			gt.Emit(w, event)
		case <-ctx.Done():
			s.hungUp <- id
			return
		}
	}
}

func (s *sseServer) session(id string) *sseSession {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions[id]
}

func (s *sseServer) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// lastPost makes a call, and returns it as it reached the upstream.
func lastPost(t *testing.T, b bridge, c gt.Client) gt.Request {
	t.Helper()
	report(t, c, `{}`)
	requests := b.Upstream.Take()
	return requests[len(requests)-1]
}

func TestTheOldTransportReachesTheSDKsServerUnderThePolicy(t *testing.T) {
	b := startBridge(t, withUpstream(`url: "${UPSTREAM}/sse", transport: sse`))
	handler := sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return newSDKServer(nil) }, nil)
	b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) { handler.ServeHTTP(w, r.Request) })
	useSDKServer(t, b)
}

func TestEachCallerHasAnSSESessionOfItsOwn(t *testing.T) {
	b, _ := startSSE(t, "")
	for range 2 {
		for i, who := range [][2]string{{"dev-1", "acme"}, {"dev-1", "globex"}, {"dev-2", "acme"}} {
			r, id := lastPost(t, b, b.Caller(t, who[0], who[1])), fmt.Sprint("s", i+1)
			equal(t, "the request", r.URL.String()+" "+r.Header.Get("X-Auth-Tenant")+" "+r.Header.Get("Cookie"), "/messages?session="+id+" "+who[1]+" node="+id)
		}
	}
}

func TestAnSSEEndpointMustBeOnTheSameOrigin(t *testing.T) {
	b, s := startSSE(t, ", host: mcp.internal")
	other := gt.StartUpstream(t)
	c := b.Caller(t, "dev-1", "acme")
	for _, prefix := range []string{
		other.URL, strings.TrimPrefix(other.URL, "http:"), strings.Replace(b.Upstream.URL, "http", "https", 1),
		strings.Replace(b.Upstream.URL, "//", "//user@", 1), "/a?b c", "mailto:",
	} {
		s.change(func() { s.endpoint = prefix + "/messages?session=" })
		answer := c.Tool("echo", `{}`).Want(t, 502, -31502)
		holds(t, b.Audit(answer.RequestID()).Cause, "SSE endpoint")
		equal(t, "the only request", b.Upstream.One(t).Method, http.MethodGet)
		other.None(t)
	}
	for i, prefix := range []string{b.Upstream.URL + "/", "http://MCP.internal:80/", ""} {
		s.change(func() { s.endpoint = prefix + "messages?session=" })
		equal(t, "the path", lastPost(t, b, b.Caller(t, fmt.Sprint("dev-", i), "acme")).URL.Path, "/messages")
	}
}

func TestAnSSESessionEndsWithItsStreamAndNothingRunsTwice(t *testing.T) {
	b, s := startSSE(t, "")
	c := b.Caller(t, "dev-1", "acme")
	wait := inBackground(t, c, `{"mute":true}`)
	report(t, c, `{"await":"mute"}`)
	s.session("s1").end()
	wait().Want(t, 502, -31502)
	lacks(t, seenBy(t, c), "mute")

	s.change(func() { delete(s.sessions, "s2") }) // its stream stays open, but its endpoint is gone
	equal(t, "the session", lastPost(t, b, c).URL.Query().Get("session"), "s3")
}

func TestAnSSESessionAnswersPingsAndClosesWhenIdle(t *testing.T) {
	b, s := startSSE(t, ", idle: 1m")
	c := b.Caller(t, "dev-1", "acme")
	report(t, c, `{}`)
	s.session("s1").events <- gt.Event(`{"jsonrpc":"2.0","id":"alive?","method":"ping"}`)
	report(t, c, `{"await":"\"alive?\",\"result\":{}"}`)
	b.clock.Advance(time.Minute)
	equal(t, "closed", gt.Await(t, "the end of the stream", s.hungUp), "s1")
}

func TestAURLThatIsNoSSEStreamIsABadGateway(t *testing.T) {
	b, _ := startSSE(t, "")
	for cause, handler := range map[string]gt.Handler{
		"answered 405":      answering(405, ""),
		"does not give":     answering(200, "{}"),
		"closed its SSE":    func(w http.ResponseWriter, _ gt.Request) { gt.Emit(w, ": bye\n\n") },
		"endpoint is empty": func(w http.ResponseWriter, _ gt.Request) { gt.Emit(w, "event: endpoint\ndata:\n\n") },
	} {
		b.Upstream.Handle(handler)
		answer := b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, 502, -31502)
		holds(t, b.Audit(answer.RequestID()).Cause, cause)
	}
}
