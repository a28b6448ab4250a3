package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// A wireServer answers each request with the bytes that the test gave it last.
type wireServer struct {
	URL string

	mu     sync.Mutex
	answer string
	hangUp bool
	// peer is where the last request came from.
	peer string
}

func startWireServer(t *testing.T) *wireServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	s := &wireServer{URL: "http://" + listener.Addr().String()}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

func (s *wireServer) serve(conn net.Conn) {
	defer conn.Close()
	for reader, hangUp := bufio.NewReader(conn), false; !hangUp; {
		r, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		io.Copy(io.Discard, r.Body)
		s.mu.Lock()
		answer := s.answer
		s.peer, hangUp = conn.RemoteAddr().String(), s.hangUp
		s.mu.Unlock()
		io.WriteString(conn, answer)
	}
}

// answerWith sets the next answers, and returns where the last request came from.
func (s *wireServer) answerWith(answer string, hangUp bool) (lastPeer string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer, s.hangUp = answer, hangUp
	return s.peer
}

// keepsConnection makes a good call, and reports whether it came by the connection of the call before.
func (s *wireServer) keepsConnection(t *testing.T, c gt.Client) bool {
	t.Helper()
	before := s.answerWith(wireJSON(done), false)
	c.Post(echoCall).OK(t)
	return s.answerWith("", true) == before
}

func startOnWire(t *testing.T) (*gt.Gateway, *wireServer, gt.Client) {
	t.Helper()
	server := startWireServer(t)
	g := start(t, withUpstream(`url: "`+server.URL+`", connections: shared`))
	return g, server, g.Caller(t, "dev-1", "acme")
}

func wireAnswer(contentType string, length int, body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", contentType, length, body)
}

func wireJSON(body string) string { return wireAnswer("application/json", len(body), body) }

func wireEvents(body string) string { return wireAnswer("text/event-stream", len(body), body) }

const (
	oldHead = "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n"
	private = `{"jsonrpc":"2.0","id":1,"result":{"content":[],"owner":"globex"}}`
	stray   = `{"jsonrpc":"2.0","id":2,"result":{"content":[],"owner":"globex"}}`
)

// padded returns a response that is larger than the gateway's first buffer.
func padded(response string) string {
	return strings.Replace(response, `"content"`, `"pad":"`+strings.Repeat("x", 200<<10)+`","content"`, 1)
}

// The tool echo passes untouched, and jobs is filtered.
var bothWaysBack = []string{"echo", "jobs"}

func TestACutOrMismatchedAnswerIsABadGateway(t *testing.T) {
	g, server, c := startOnWire(t)
	for name, row := range map[string]struct {
		answer string
		hangUp bool
	}{
		"another id":               {wireJSON(stray), false},
		"another id, large":        {wireJSON(padded(stray)), false},
		"another id with an error": {wireJSON(`{"jsonrpc":"2.0","id":2,"error":{"code":1,"message":"globex"}}`), false},
		"a result without an id":   {wireJSON(strings.Replace(private, `"id":1`, `"id":null`, 1)), false},
		"two ids":                  {wireJSON(strings.Replace(private, `}}`, `},"id":2}`, 1)), false},
		"a request":                {wireJSON(`{"jsonrpc":"2.0","id":1,"method":"globex"}`), false},
		"two responses":            {wireJSON(done + stray), false},
		"a short Content-Length":   {wireAnswer("application/json", len(private)-1, private), false},
		"a Content-Length of 0":    {wireAnswer("application/json", 0, private), false},
		"a long Content-Length":    {wireAnswer("application/json", len(private)+1, private), true},
		"a cut HTTP/1.0 body":      {oldHead + private[:len(private)-1], true},
	} {
		for _, tool := range bothWaysBack {
			t.Run(name+"/"+tool, func(t *testing.T) {
				server.answerWith(row.answer, row.hangUp)
				answer := c.Tool(tool, `{}`).Want(t, 502, -31502)
				lacks(t, answer.Body, "globex")
				logged := g.AwaitLog("request_id=" + answer.RequestID())
				holds(t, logged, "upstream=main", "cause="+strconv.Quote(g.Audit(answer.RequestID()).Cause))
				lacks(t, logged, "globex")
				equal(t, "the connection is kept", server.keepsConnection(t, c), false)
			})
		}
	}
}

func TestAStrayResponseInAStreamIsNotPassedOn(t *testing.T) {
	_, server, c := startOnWire(t)
	for _, tool := range bothWaysBack {
		for _, events := range []string{gt.Event(stray), gt.Event(progress) + gt.Event(stray), gt.Event(padded(stray))} {
			server.answerWith(wireEvents(events), false)
			lacks(t, c.Tool(tool, `{}`).Want(t, 200, -31502).Body, "globex", "xxx")
			equal(t, "the connection is kept", server.keepsConnection(t, c), false)
		}
	}
}

func TestAStrayResponseIsNoticedWhereverTheStreamIsSplit(t *testing.T) {
	g := start(t, standard)
	f := feedOnce(g.Upstream)
	s := streamKinds["untouched"](g.Caller(t, "dev-1", "acme"))
	f.text <- "data: " + progress[:20]
	s.Until(progress[:20])
	f.text <- progress[20:] + "\n\n" + gt.Event(stray)
	answer := s.Finish().Want(t, 200, -31502)
	holds(t, answer.Body, progress[20:])
	lacks(t, answer.Body, "globex")
}

func TestALongStreamWithTheIDLastKeepsItsConnection(t *testing.T) {
	_, server, c := startOnWire(t)
	// Some servers write every member of a message, and leave the unused ones null.
	events := gt.Event(`{"jsonrpc":"2.0","id":9,"method":"ping","result":null,"error":null}`) + gt.Event(padded(`{"result":{"content":[]},"id":1}`))
	for _, tool := range bothWaysBack {
		server.answerWith(wireEvents(events), false)
		c.Tool(tool, `{}`).OK(t)
		equal(t, "the connection is kept", server.keepsConnection(t, c), true)
	}
}

func TestAResponseToANotificationIsNotPassedOn(t *testing.T) {
	_, server, c := startOnWire(t)
	const notification = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	for _, answer := range []string{wireJSON(stray), wireEvents(gt.Event(stray))} {
		server.answerWith(answer, false)
		lacks(t, c.Post(notification).Body, "globex")
		equal(t, "the connection is kept", server.keepsConnection(t, c), false)
	}
	server.answerWith(wireJSON(stray), false)
	lacks(t, c.Do(http.MethodGet, "").Want(t, 502, -31502).Body, "globex")
}

func TestALargeAnswerThatIsCutBreaksTheClientsConnection(t *testing.T) {
	g, server, c := startOnWire(t)
	large := padded(done)
	for name, answer := range map[string]string{
		"a short Content-Length":       wireAnswer("application/json", len(large)-1, large),
		"a long Content-Length":        wireAnswer("application/json", len(large)+1, large),
		"a cut HTTP/1.0 body":          oldHead + large[:len(large)-1],
		"another id, last":             wireJSON(padded(`{"result":{"content":[]},"id":2}`)),
		"another id, last in an event": wireEvents(gt.Event(padded(`{"result":{"content":[]},"id":2}`))),
		"a cut event":                  wireEvents("data: " + large[:len(large)-1]),
	} {
		server.answerWith(answer, true)
		stream := c.Open(http.MethodPost, echoCall)
		if _, err := io.ReadAll(stream.Body); err == nil {
			t.Fatalf("%s: the answer ended cleanly", name)
		}
		g.AwaitLog("request_id=" + stream.Header.Get("X-Request-Id"))
	}
	server.answerWith(oldHead+large, true)
	equal(t, "a whole HTTP/1.0 body", c.Post(echoCall).Body == large, true)
}

func TestSurplusBytesCloseTheServersConnection(t *testing.T) {
	g, server, c := startOnWire(t)
	server.answerWith(wireJSON(done)+wireJSON(private), false)
	equal(t, "the answer", c.Post(echoCall).Body, done)
	equal(t, "the connection is kept", server.keepsConnection(t, c), false)
	g.AwaitLog("more bytes after the end of its answer")
}

func TestAHarmlessQuirkInAnAnswerIsRelayed(t *testing.T) {
	_, server, c := startOnWire(t)
	for name, row := range map[string]struct {
		body string
		kept bool
	}{
		"an id in another spelling": {`{"jsonrpc":"2.0","id":1.0,"result":{}}`, true},
		"an id as a string":         {`{"jsonrpc":"2.0","id":"1","result":{}}`, true},
		"a null error":              {`{"result":{},"error":null,"id":1}` + "\r\n", true},
		"a byte order mark":         {"\ufeff" + done, true},
		"Latin-1 and NaN":           {"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":\"\xe9\",\"a\":NaN}}", true},
		"deep nesting":              {`{"id":1,"result":{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}}`, true},
		"a large answer, id last":   {padded(`{"result":{"content":[]},"jsonrpc":"2.0","id":1}`), true},
		// Nothing shows that this one is the request's own, so the next call gets a new connection.
		"an error with a null id": {`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}`, false},
	} {
		server.answerWith(wireJSON(row.body), false)
		answer := c.Post(echoCall)
		equal(t, name+": relayed", answer.Status == http.StatusOK && answer.Body == row.body, true)
		equal(t, name+": the connection is kept", server.keepsConnection(t, c), row.kept)
	}
}

// A server that forgives case would list every caller's tasks for this method.
func TestAnotherSpellingOfTasksListSealsNobodyElsesTask(t *testing.T) {
	g := start(t, standard+`  - {path: /any, upstream: main, allow: {tools: echo, methods: "*"}}`+"\n")
	c := g.Caller(t, "dev-1", "acme").At("/any")
	own := newTask(t, g.Upstream, c, gt.Legacy, "task-1")
	g.Upstream.Handle(gt.Result(`{"tasks":[{"taskId":"task-1"},{"taskId":"task-2","owner":"globex"}]}`))
	for _, method := range []string{"Tasks/List", "taſks/list", "tasks/search"} {
		denied(t, g, c.Call(method, `{}`).Want(t, 200, -32602), "unknown_task")
		answer := c.Call(method, taskParams(own)).OK(t)
		holds(t, answer.Body, own)
		lacks(t, answer.Body, "globex")
		g.Upstream.One(t)
	}
}
