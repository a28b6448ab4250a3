package http1

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-gateway/internal/mcp"
)

// A transport is what the tests use of a Client, so that they can run against http.Transport too.
type transport interface {
	RoundTrip(context.Context, *Request) (*Response, error)
	CloseIdle()
}

// A loggedClient is a Client and its log.
type loggedClient struct {
	*Client
	log *strings.Builder
}

func newClient(*tls.Config) transport {
	log := &strings.Builder{}
	return loggedClient{NewClient(slog.New(slog.NewTextHandler(log, nil))), log}
}

// A wire is a server that a test scripts byte by byte, and a transport in front of it.
type wire struct {
	*testing.T
	transport   transport
	url         *url.URL
	tls         *tls.Config
	requests    chan *received
	connections atomic.Int32
}

type received struct {
	*http.Request
	body string
	conn net.Conn
}

func (r *received) send(text string) { _, _ = io.WriteString(r.conn, text) }

// overBoth runs test against client and against http.Transport, with and without TLS.
func overBoth(t *testing.T, test func(*wire)) {
	for name, newTransport := range map[string]func(*tls.Config) transport{"client": newClient, "reference": newStandardTransport} {
		t.Run(name, func(t *testing.T) { overSchemes(t, newTransport, test) })
	}
}

func overSchemes(t *testing.T, newTransport func(*tls.Config) transport, test func(*wire)) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			if scheme == "https" {
				listener = tls.NewListener(listener, certified.TLS)
			}
			config := certified.Client().Transport.(*http.Transport).TLSClientConfig
			w := &wire{
				T: t, transport: newTransport(config), tls: config,
				url: &url.URL{Scheme: scheme, Host: listener.Addr().String(), Path: "/mcp"}, requests: make(chan *received, 100),
			}
			go w.accept(listener)
			defer listener.Close()
			defer w.transport.CloseIdle()
			test(w)
		})
	}
}

func (w *wire) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		w.connections.Add(1)
		go func() {
			defer conn.Close()
			ctx, hungUp := context.WithCancel(context.Background())
			defer hungUp()
			for reader := bufio.NewReader(conn); ; {
				r, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				body, _ := io.ReadAll(r.Body)
				w.requests <- &received{r.WithContext(ctx), string(body), conn}
			}
		}()
	}
}

func (w *wire) outbound(body string) *Request {
	return &Request{Method: http.MethodPost, URL: w.url, Target: w.url.RequestURI(), Body: []byte(body), Timeout: time.Minute, TLS: w.tls}
}

// begin sends out, has the server answer with text, and returns what each side got.
func (w *wire) begin(ctx context.Context, out *Request, text string, hangUp bool) (r *received, response *Response, err error) {
	var serving sync.WaitGroup
	serving.Go(func() {
		r = <-w.requests
		if r.send(text); hangUp {
			_ = r.conn.Close()
		}
	})
	response, err = w.transport.RoundTrip(ctx, out)
	serving.Wait()
	return r, response, err
}

func (w *wire) call(text string, hangUp bool) (r *received, body string, err error) {
	r, response, err := w.begin(w.Context(), w.outbound("{}"), text, hangUp)
	if err != nil {
		return r, "", err
	}
	defer response.Body.Release()
	content, err := io.ReadAll(response.Body)
	return r, string(content), err
}

const (
	okHead      = "HTTP/1.1 200 OK\r\n"
	okAnswer    = okHead + "Content-Length: 2\r\n\r\nok"
	chunkedHead = okHead + "Transfer-Encoding: chunked\r\n\r\n"
)

func (w *wire) callOK() *received {
	w.Helper()
	r, body, err := w.call(okAnswer, false)
	if body != "ok" || err != nil {
		w.Fatalf("got %q, %v; want ok", body, err)
	}
	return r
}

func (w *wire) wantConnections(want int32) {
	w.Helper()
	if got := w.connections.Load(); got != want {
		w.Errorf("%d connections were made, want %d", got, want)
	}
}

func TestTransportsSendTheRequestAndKeepTheListedHeaders(t *testing.T) {
	overBoth(t, func(w *wire) {
		for _, size := range []int{2, 1 << 20} {
			out := w.outbound(strings.Repeat("x", size))
			out.Host, out.Header = "inner:3000", []mcp.Header{{Name: "X-Auth-Tenant", Value: "acme"}, {Name: "X-Auth-Email", Value: ""}}
			r, response, err := w.begin(w.Context(), out, "HTTP/1.1 404 Not Found\r\ncontent-type: a/b\r\nMCP-SESSION-ID:  s \r\nMcp-Session-Id: t\r\n"+
				"Content-Encoding: br\r\nContent-Encoding: gzip\r\nRetry-After: 1\r\nAllow: POST\r\nMcp-Protocol-Version: v\r\n"+
				"X-Long: "+strings.Repeat("y", 10_000)+"\r\nContent-Length: 0\r\n\r\n", false)
			if err != nil {
				w.Fatal(err)
			}
			_ = response.Body.Close()
			got := fmt.Sprint(r.Method, " ", r.Host, r.URL, " ", r.Header, " ", len(r.body))
			if want := fmt.Sprintf("POST inner:3000/mcp map[Content-Length:[%[1]d] User-Agent:[mcp-gateway] X-Auth-Email:[] X-Auth-Tenant:[acme]] %[1]d", size); got != want {
				w.Errorf("the server got %s\nwant %s", got, want)
			}
			want := Response{Status: 404, ContentType: "a/b", ContentEncoding: "br, gzip", Session: "s", Version: "v", RetryAfter: "1", Allow: "POST", Body: response.Body}
			if *response != want {
				w.Errorf("got %+v\nwant %+v", *response, want)
			}
		}
	})
}

func TestTransportsRefuseAHeaderThatWouldSplit(t *testing.T) {
	overBoth(t, func(w *wire) {
		out := w.outbound("{}")
		out.Header = []mcp.Header{{Name: "X-A", Value: "a\r\nX-Auth-Tenant: globex"}}
		if _, err := w.transport.RoundTrip(w.Context(), out); err == nil {
			w.Fatal("it was sent")
		}
		if r := w.callOK(); r.Header.Get("X-A") != "" {
			w.Errorf("the server got %v", r.Header)
		}
	})
}

func TestTransportsReadEachFramingAndKeepTheConnection(t *testing.T) {
	overBoth(t, func(w *wire) {
		for answer, want := range map[string]string{
			okAnswer: "ok",
			chunkedHead + "1\r\no\r\n1;x=y\r\nk\r\n0\r\n\r\n":          "ok",
			chunkedHead + "2\r\nok\r\n0\r\nTrailer: t\r\n\r\n":         "ok",
			"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + okAnswer:   "ok",
			"HTTP/1.1 200\nContent-Length: 2\nContent-Length: 2\n\nok": "ok",
			"HTTP/1.1 204 No Content\r\n\r\n":                          "",
		} {
			if _, body, err := w.call(answer, false); body != want || err != nil {
				w.Errorf("%q: got %q, %v", answer, body, err)
			}
		}
		w.wantConnections(1)
	})
}

func TestTransportsLeaveAConnectionThatIsNotForKeeping(t *testing.T) {
	for _, c := range []struct {
		answer string
		hangUp bool
	}{
		{okHead + "Connection: x, Close\r\nContent-Length: 2\r\n\r\nok", false},
		{"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", false},
		{okHead + "\r\nok", true},
	} {
		overBoth(t, func(w *wire) {
			if _, body, err := w.call(c.answer, c.hangUp); body != "ok" || err != nil {
				w.Errorf("%q: got %q, %v", c.answer, body, err)
			}
			w.callOK()
			w.wantConnections(2)
		})
	}
}

var brokenAnswers = []string{
	"", "junk\r\n\r\n", "HTTP/1.1 20 OK\r\n\r\n", okHead,
	okHead + "Content-Length: 3\r\n\r\nok",
	okHead + "Content-Length: 2\r\nContent-Length: 1\r\n\r\nok",
	okHead + "Content-Length: +2\r\n\r\nok",
	okHead + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
	okHead + "no colon\r\n\r\n",
	okHead + strings.Repeat("X: "+strings.Repeat("y", 1000)+"\r\n", 70) + "\r\n",
	okHead + "X: " + strings.Repeat("y", 70_000) + "\r\n\r\n",
	chunkedHead + "2\r\nok\r\n", chunkedHead + "2\r\nok\r\n0\r\n", chunkedHead + "zz\r\nok\r\n0\r\n\r\n",
}

func TestTransportsNeverTakeABrokenAnswerForWholeNorSendAgain(t *testing.T) {
	overBoth(t, func(w *wire) {
		for _, answer := range brokenAnswers {
			w.callOK() // so that the broken one comes on a connection from the pool
			if _, body, err := w.call(answer, true); err == nil || errors.Is(err, io.EOF) && answer != "" || Undelivered(err) {
				w.Errorf("%.60q: got %q, %v", answer, body, err)
			}
			if len(w.requests) > 0 {
				w.Fatalf("%.60q: the request was sent again", answer)
			}
		}
	})
}

func TestTransportsStreamAndEndAtACancelOrAClose(t *testing.T) {
	overBoth(t, func(w *wire) {
		for _, byClose := range []bool{false, true} {
			ctx, cancel := context.WithCancel(w.Context())
			r, response, err := w.begin(ctx, w.outbound("{}"), chunkedHead+"3\r\none\r\n", false)
			if err != nil {
				w.Fatal(err)
			}
			first := make([]byte, 3)
			if _, err := io.ReadFull(response.Body, first); err != nil || string(first) != "one" {
				w.Fatalf("got %q, %v", first, err)
			}
			if byClose {
				go response.Body.Close()
			} else {
				go cancel()
			}
			if _, err := response.Body.Read(first); err == nil || errors.Is(err, io.EOF) {
				w.Errorf("the read gave %v", err)
			}
			<-r.Context().Done() // the server sees the hang-up
			cancel()
		}
	})
}

func TestTransportsEndAWaitForTheHeadAtACancel(t *testing.T) {
	overBoth(t, func(w *wire) {
		ctx, cancel := context.WithCancel(w.Context())
		go func() {
			<-w.requests
			cancel()
		}()
		if _, err := w.transport.RoundTrip(ctx, w.outbound("{}")); !errors.Is(err, context.Canceled) {
			w.Errorf("got %v", err)
		}
	})
}

func TestTransportsTimeOutOnSilence(t *testing.T) {
	overBoth(t, func(w *wire) {
		for _, start := range []string{"", chunkedHead} {
			out := w.outbound("{}")
			out.Timeout = 100 * time.Millisecond
			over := make(chan struct{})
			go func() {
				select {
				case r := <-w.requests:
					r.send(start)
				case <-over:
				}
			}()
			response, err := w.transport.RoundTrip(w.Context(), out)
			if err == nil {
				_, err = io.ReadAll(response.Body)
			}
			if close(over); !errors.Is(err, ErrTimeout) {
				w.Errorf("after %q: got %v", start, err)
			}
		}
	})
}

func TestTransportsSayWhenNothingWasDelivered(t *testing.T) {
	overBoth(t, func(w *wire) {
		out := w.outbound("{}")
		closed := httptest.NewServer(nil)
		closed.Close()
		out.URL = &url.URL{Scheme: w.url.Scheme, Host: closed.Listener.Addr().String()}
		if _, err := w.transport.RoundTrip(w.Context(), out); !Undelivered(err) {
			w.Errorf("got %v", err)
		}
	})
}

// A reader of idle connections cannot be waited for, so in the reference these would race.
func TestNoCallerGetsWhatCameUnasked(t *testing.T) {
	const planted = okHead + "Content-Length: 6\r\n\r\nglobex"
	for name, spoil := range map[string]func(*wire){
		"behind the answer": func(w *wire) { _, _, _ = w.call(okAnswer+planted, false) },
		"behind an answer that fills the buffer": func(w *wire) {
			head := okHead + "Content-Length: 4055\r\n\r\n"
			_, _, _ = w.call(head+strings.Repeat("x", 4096-len(head))+planted, false)
		},
		"in the same TLS record as a long answer": func(w *wire) {
			for range 20 { // TLS sends short records at first
				_, _, _ = w.call(okHead+"Content-Length: 9000\r\n\r\n"+strings.Repeat("x", 9000), false)
			}
			head := okHead + "Content-Length: 4055\r\n\r\n"
			_, _, _ = w.call(head+strings.Repeat("x", 4096-len(head))+planted, false)
		},
		"while idle":        func(w *wire) { w.callOK().send(planted); w.awaitIdleInput() },
		"closed while idle": func(w *wire) { _ = w.callOK().conn.Close(); w.awaitIdleInput() },
	} {
		t.Run(name, func(t *testing.T) {
			overSchemes(t, newClient, func(w *wire) {
				spoil(w)
				w.callOK()
				w.wantConnections(2)
				if log := w.transport.(loggedClient).log.String(); strings.Contains(log, "more bytes") == (name == "closed while idle") {
					w.Errorf("the log is %q", log)
				}
			})
		})
	}
}

// awaitIdleInput returns when the kernel has something for the idle connection, without taking it.
func (w *wire) awaitIdleInput() {
	pool := &w.transport.(loggedClient).idle
	pool.mu.Lock()
	idle := pool.oldest()
	pool.mu.Unlock()
	_ = idle.socket.SetReadDeadline(time.Time{})
	_ = idle.raw.Read(func(fd uintptr) bool { return !quiet(fd) })
}

// FuzzAnswer holds our reading of an answer against net/http's: what we accept,
// it reads the same, and ends at the same byte.
func FuzzAnswer(f *testing.F) {
	for _, answer := range append([]string{okAnswer, chunkedHead + "2\r\nok\r\n0\r\nT: t\r\n\r\nrest"}, brokenAnswers[:9]...) {
		f.Add([]byte(answer))
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		ours := &body{conn: &conn{reader: bufio.NewReader(bytes.NewReader(answer))}}
		if readHead(ours.conn.reader, ours) != nil || bytes.HasPrefix(answer[8:], []byte(" 1")) {
			return
		}
		content, err := io.ReadAll(readerFunc(ours.next))
		reader := bufio.NewReader(bytes.NewReader(answer))
		theirs, refusal := http.ReadResponse(reader, nil)
		if err != nil || refusal != nil {
			return // each is strict about things that the other does not read
		}
		defer theirs.Body.Close()
		want, err := io.ReadAll(theirs.Body)
		if err != nil {
			return
		}
		ourRest, _ := io.ReadAll(ours.conn.reader)
		theirRest, _ := io.ReadAll(reader)
		if ours.response.Status != theirs.StatusCode || !bytes.Equal(content, want) || (ours.reusable && (theirs.Close || !bytes.Equal(ourRest, theirRest))) {
			t.Errorf("we read %d %q then %q; net/http reads %d %q then %q", ours.response.Status, content, ourRest, theirs.StatusCode, want, theirRest)
		}
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestTransportsReadAnAnswerThatComesBeforeTheBodyIsTaken(t *testing.T) {
	for _, newTransport := range []func(*tls.Config) transport{newClient, newStandardTransport} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				_, _ = http.ReadRequest(bufio.NewReader(conn))
				_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
				<-t.Context().Done()
			}
		}()
		w := &wire{T: t, url: &url.URL{Scheme: "http", Host: listener.Addr().String()}}
		response, err := newTransport(nil).RoundTrip(t.Context(), w.outbound(strings.Repeat("x", 32<<20)))
		if _ = listener.Close(); err != nil || response.Status != http.StatusRequestEntityTooLarge {
			t.Fatalf("got %+v, %v", response, err)
		}
		_ = response.Body.Close()
	}
}
