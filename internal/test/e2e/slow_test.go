package e2e

import (
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeeds(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// dial sends text on a connection of its own, and no more.
func dial(t *testing.T, g *gt.Gateway, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addressOf(g))
	succeeds(t, err)
	t.Cleanup(func() { conn.Close() })
	succeeds(t, conn.SetDeadline(time.Now().Add(gt.Patience)))
	_, _ = io.WriteString(conn, text) // the gateway may have hung up
	return conn
}

// untilClosed returns what the gateway sent before it hung up.
func untilClosed(t *testing.T, conn net.Conn) string {
	t.Helper()
	text, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection stays open, after %q", text)
	}
	return string(text)
}

func postHead(g *gt.Gateway, length int) string {
	var head strings.Builder
	_ = headersOf(g, "acme").Write(&head)
	return fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: gateway\r\nContent-Length: %d\r\n%s\r\n", length, &head)
}

func TestSlowOrHugeHeadersEndTheConnection(t *testing.T) {
	g := start(t, standard+"limits: {header_timeout: 1s, read_timeout: 1h}\n")
	mute, slow := dial(t, g, ""), dial(t, g, "POST /mcp HTTP/1.1\r\nHost: gateway\r\n")
	holds(t, untilClosed(t, dial(t, g, "POST /mcp HTTP/1.1\r\nX-Long: "+strings.Repeat("x", 80<<10))), " 431 ")
	untilClosed(t, mute)
	untilClosed(t, slow)
	g.Upstream.None(t)
}

func TestASlowBodyIsRefusedAndGivesItsSlotBack(t *testing.T) {
	g := start(t, standard+"limits: {read_timeout: 1s, tenant_calls: 1}\n")
	small, large := dial(t, g, postHead(g, 100)+"{"), dial(t, g, postHead(g, 1<<20)+"{")
	stranger := dial(t, g, "POST /mcp HTTP/1.1\r\nHost: gateway\r\nContent-Length: 100\r\n\r\n{")
	holds(t, untilClosed(t, small), " 408 ")
	holds(t, untilClosed(t, large), " 408 ")
	holds(t, untilClosed(t, stranger), " 401 ")
	g.Upstream.None(t)
	admitted(t, g, g.Caller(t, "dev-1", "acme"), "echo", 1)
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	g := start(t, standard+"limits: {connections: 1, header_timeout: 1h, read_timeout: 1h}\n")
	caller := g.Caller(t, "dev-1", "acme")
	answer := feedOnce(g.Upstream)
	call := caller.Open("POST", echoCall) // an idle connection would give up its place
	equal(t, "the answer", untilClosed(t, dial(t, g, postHead(g, len(ping))+ping)), "")
	g.AwaitLog("limits.connections is reached")
	answer.text <- gt.Event(done)
	close(answer.text)
	call.Finish().OK(t)
	g.Upstream.One(t)
	admitted(t, g, caller, "echo", 1)
}

// endlessly has the upstream repeat piece until the gateway hangs up, which closes the channel.
func endlessly(g *gt.Gateway, head, piece string, headers ...string) <-chan struct{} {
	hungUp := make(chan struct{})
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		defer close(hungUp)
		answering(200, head, headers...)(w, r)
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, piece)
		}
	})
	return hungUp
}

// A directClient speaks one version of HTTP over TLS.
type directClient struct {
	t         *testing.T
	g         *gt.Gateway
	major     int
	transport *http.Transport
}

func overEachHTTPVersion(t *testing.T, file string, test func(t *testing.T, g *gt.Gateway, c directClient)) {
	t.Helper()
	t.Parallel()
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			t.Parallel()
			own := newCertificate(t, "gateway")
			g := gt.Start(t, file+withTLS, gt.Options{Files: own.files()})
			transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusting(own)}, ForceAttemptHTTP2: major == 2}
			t.Cleanup(transport.CloseIdleConnections)
			test(t, g, directClient{t, g, major, transport})
		})
	}
}

func (c directClient) open(verb, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), verb, "https://"+addressOf(c.g)+"/mcp", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = headersOf(c.g, "acme")
	response, err := c.transport.RoundTrip(request)
	if err == nil && response.ProtoMajor != c.major {
		c.t.Errorf("the answer came by %s", response.Proto)
	}
	return response, err
}

func TestAClientThatDoesNotReadIsCutOff(t *testing.T) {
	overEachHTTPVersion(t, standard+"limits: {write_timeout: 1s}\n", func(t *testing.T, g *gt.Gateway, c directClient) {
		for _, contentType := range []string{"application/json", "text/event-stream"} {
			hungUp := endlessly(g, "", gt.Event(strings.Repeat("x", 8<<10)), "Content-Type", contentType)
			response, err := c.open("POST", echoCall)
			succeeds(t, err)
			gt.Await(t, "the gateway to hang up", hungUp)
			equal(t, contentType, g.Audit(response.Header.Get("X-Request-Id")).Reason, "client_gone")
			response.Body.Close()
		}
	})
}

func TestAnAnswerThatWaitsForItsUpstreamOutlastsEveryServerTimeout(t *testing.T) {
	overEachHTTPVersion(t, standard+"limits: {header_timeout: 1s, read_timeout: 1s, write_timeout: 1s}\n", func(t *testing.T, g *gt.Gateway, c directClient) {
		const reply = `{"jsonrpc":"2.0","id":1,"result":{}}`
		cases := []struct{ verb, body, contentType, before, after string }{
			{"POST", echoCall, "application/json", "", reply},
			{"POST", echoCall, "application/json", reply[:10], reply[10:]},
			{"POST", echoCall, "text/event-stream", ": open\n\n", gt.Event(reply)},
			{"GET", "", "text/event-stream", ": open\n\n", gt.Event(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)},
		}
		arrived, goOn, problems := make(chan bool), make(chan bool), make(chan error, len(cases))
		for _, k := range cases {
			g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) {
				if w.Header().Set("Content-Type", k.contentType); k.before != "" {
					fmt.Fprint(w, k.before)
					_ = http.NewResponseController(w).Flush()
				}
				arrived <- true
				<-goOn
				fmt.Fprint(w, k.after)
			})
			go func() {
				var body []byte
				response, err := c.open(k.verb, k.body)
				if err == nil {
					defer response.Body.Close()
					body, err = io.ReadAll(response.Body)
				}
				if err != nil || !strings.HasSuffix(string(body), k.after) {
					err = fmt.Errorf("%v: got %q, %w", k, body, err)
				}
				problems <- err
			}()
			gt.Await(t, "the request", arrived)
		}
		// The gateway's own timeouts tell the time: they end two connections that began later.
		untilClosed(t, dial(t, g, ""))
		untilClosed(t, dial(t, g, ""))
		close(goOn)
		for range cases {
			if err := gt.Await(t, "an answer", problems); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestEndlessAnswersMeetALimit(t *testing.T) {
	g := start(t, standard+"limits: {answer: 64KiB, result: 256KiB}\n")
	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	var zeros, nothing strings.Builder
	packer := gzip.NewWriter(&zeros)
	_, _ = packer.Write(make([]byte, 1<<20))
	succeeds(t, errors.Join(packer.Close(), gzip.NewWriter(&nothing).Close()))
	events, packed, filler := []string{"Content-Type", "text/event-stream"}, []string{"Content-Encoding", "gzip"}, strings.Repeat("x", 4<<10)
	for name, k := range map[string]struct {
		request, head, piece, limit string
		headers                     []string
	}{
		"a result":             {echoCall, `{"result":"`, filler, "limits.result", nil},
		"a list":               {list, `{"result":"`, filler, "limits.answer", nil},
		"events":               {echoCall, "", gt.Event(filler), "limits.result", events},
		"one event of a list":  {list, "data: ", filler, "limits.answer", events},
		"comments, for a list": {list, "", ":" + filler + "\n\n", "limits.result", events},
		"a gzip bomb":          {echoCall, "", zeros.String(), "limits.answer", packed},
		"a bomb in a list":     {list, "", zeros.String(), "limits.answer", packed},
		"gzip of nothing":      {echoCall, "", strings.Repeat(nothing.String(), 100), "limits.answer", packed},
	} {
		hungUp := endlessly(g, k.head, k.piece, k.headers...)
		stream := g.Caller(t, "dev-1", "acme").Open("POST", k.request)
		if n, _ := io.Copy(io.Discard, stream.Body); n > 257<<10 {
			t.Errorf("%s: the client got %d bytes", name, n)
		}
		gt.Await(t, "the end of "+name, hungUp)
		holds(t, name+": "+g.Audit(stream.Header.Get("X-Request-Id")).Cause, k.limit)
	}
}
