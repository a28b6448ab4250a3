package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const (
	progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}`
	done     = `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`
)

// streamKinds opens each kind of stream that the gateway relays in its own way.
var streamKinds = map[string]func(gt.Client) *gt.Stream{
	"untouched": func(c gt.Client) *gt.Stream { return c.OpenCall("tools/call", `{"name":"echo"}`) },
	"pinned":    func(c gt.Client) *gt.Stream { return c.OpenCall("tools/call", `{"name":"query"}`) },
	"redacted":  func(c gt.Client) *gt.Stream { return c.OpenCall("tools/call", `{"name":"jobs"}`) },
	"GET":       func(c gt.Client) *gt.Stream { return c.Open(http.MethodGet, "") },
	"listen":    func(c gt.Client) *gt.Stream { return c.Speaking(gt.Modern).OpenCall("subscriptions/listen", `{}`) },
}

func TestEachEventArrivesBeforeTheNextIsSent(t *testing.T) {
	g := start(t, standard)
	for kind, open := range streamKinds {
		t.Run(kind, func(t *testing.T) {
			f := feedOnce(g.Upstream)
			s := open(g.Caller(t, "dev-1", "acme"))
			equal(t, "X-Accel-Buffering", s.Header.Get("X-Accel-Buffering"), "no")
			f.text <- gt.Event(progress)
			s.Until(gt.Event(progress))
			f.text <- gt.Event(done)
			close(f.text)
			equal(t, "the rest", s.Finish().Body, gt.Event(done))
		})
	}
}

func TestAStreamOutlastsEveryServerTimeout(t *testing.T) {
	g := start(t, standard+"limits: {header_timeout: 2s, read_timeout: 2s, write_timeout: 2s}\n")
	c := g.Caller(t, "dev-1", "acme")
	feeds := map[*gt.Stream]feed{}
	for _, open := range streamKinds {
		f := feedOnce(g.Upstream)
		feeds[open(c)] = f
	}
	// When the gateway drops a silent connection that is younger than the streams, their timeouts have passed too.
	silent, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if err := silent.SetDeadline(time.Now().Add(gt.Patience)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(silent); err != nil {
		t.Fatalf("a silent connection was not dropped: %v", err)
	}
	for s, f := range feeds {
		f.text <- gt.Event(done)
		close(f.text)
		s.Finish().OK(t)
	}
}

func TestAStreamEndsWhenItsTokenExpires(t *testing.T) {
	g, now := startWithClock(t, standard)
	for kind, open := range streamKinds {
		t.Run(kind, func(t *testing.T) {
			c := g.Bearer(t, g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": "acme", "exp": now.Now().Unix() + 100}))
			f := feedOnce(g.Upstream)
			s := open(c)
			f.text <- gt.Event(progress)
			s.Until(gt.Event(progress))
			now.Advance(99 * time.Second)
			f.text <- gt.Event(progress)
			s.Until(gt.Event(progress))

			now.Advance(time.Second)
			gt.Await(t, "the upstream's stream to end", f.hungUp)
			if rest := s.Finish(); kind != "GET" && kind != "listen" {
				equal(t, "the last message's code", rest.Code(), -32001)
				equal(t, "its id", rest.Message.At("id"), "1")
			}
		})
	}
}

func TestAnIdleStreamIsKeptAliveWhateverEndsItsLines(t *testing.T) {
	g, now := startWithClock(t, standard)
	c := g.Bearer(t, g.Provider.Token(provider.Claims{"sub": "dev-1", "tenant": "acme", "exp": now.Now().AddDate(200, 0, 0).Unix()}))
	for _, kind := range []string{"untouched", "GET"} {
		// The last is a CRLF stream whose final LF comes in a packet of its own.
		for _, ending := range []string{"\n\n", "\r\n\r\n", "\r\r", "\r\n\r"} {
			f := feedOnce(g.Upstream)
			s := streamKinds[kind](c)
			f.text <- "data: " + progress + ending
			s.Until(progress + ending)

			// A stream that is still busy with the event skips its turn, so time runs until there is one.
			ctx, stopTime := context.WithCancel(t.Context())
			go func() {
				for ; ctx.Err() == nil; runtime.Gosched() {
					now.Advance(time.Second)
				}
			}()
			s.Until(": keep-alive\n")
			stopTime()
			s.Close()
		}
	}
}

func TestAKeepAliveNeverSplitsALine(t *testing.T) {
	g, now := startWithClock(t, standard)
	f := feedOnce(g.Upstream)
	s := streamKinds["untouched"](g.Caller(t, "dev-1", "acme"))
	f.text <- "data: " + done[:20]
	s.Until(done[:20])
	now.Advance(time.Minute)
	f.text <- done[20:] + "\n\n"
	close(f.text)
	equal(t, "the rest", s.Finish().Body, done[20:]+"\n\n")
}

func TestHangingUpReachesTheUpstream(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme")
	for kind, open := range streamKinds {
		f := feedOnce(g.Upstream)
		open(c).Close()
		gt.Await(t, "the end of the stream: "+kind, f.hungUp)
	}

	ctx, hangUp := context.WithCancel(t.Context())
	abandoned := make(chan string)
	g.Upstream.Handle(func(_ http.ResponseWriter, r gt.Request) {
		hangUp()
		<-r.Context().Done()
		abandoned <- r.Header.Get("X-Request-Id")
	})
	if _, err := c.Send(ctx, http.MethodPost, echoCall); err == nil {
		t.Fatal("the call was answered")
	}
	line := g.Audit(gt.Await(t, "the end of the call", abandoned))
	equal(t, "the audited reason", line.Reason, "client_gone")
	equal(t, "the audited decision", line.Decision, "allow")
}

func TestASilentUpstreamTimesOut(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}", timeout: 500ms`))
	g.Upstream.Handle(func(_ http.ResponseWriter, r gt.Request) { <-r.Context().Done() })
	inBothEras(t, func(t *testing.T, version string) {
		answer := g.Caller(t, "dev-1", "acme").Speaking(version).Tool("echo", `{}`).Want(t, 504, -31502)
		equal(t, "the audited reason", g.Audit(answer.RequestID()).Reason, "upstream_timeout")
	})
}

func TestSilenceEndsACallButNotAStreamThatWaitsForNews(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}", timeout: 2s`))
	c := g.Caller(t, "dev-1", "acme")
	news := feedOnce(g.Upstream)
	waiting := c.Open(http.MethodGet, "")
	feedOnce(g.Upstream)
	equal(t, "the id of the error", c.Tool("echo", `{}`).Want(t, 200, -31502).Message.At("id"), "1")
	news.text <- gt.Event(progress)
	waiting.Until(progress)
}

func TestAnAnswerThatIsCutShortDoesNotLookWhole(t *testing.T) {
	g := start(t, standard)
	for _, contentType := range []string{"application/json", "text/event-stream"} {
		g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) {
			w.Header().Set("Content-Type", contentType)
			io.WriteString(w, `data: "`+strings.Repeat("x", 100<<10))
			panic(http.ErrAbortHandler)
		})
		if _, err := io.ReadAll(g.Caller(t, "dev-1", "acme").Open(http.MethodPost, echoCall).Body); err == nil {
			t.Errorf("half an answer of type %s ended cleanly", contentType)
		}
	}
}

func stopInBackground(g *gt.Gateway) <-chan struct{} {
	stopped := make(chan struct{})
	go func() {
		g.Stop()
		close(stopped)
	}()
	return stopped
}

func TestShutdownEndsIdleStreamsAndLetsCallsFinish(t *testing.T) {
	g := start(t, standard+"limits: {shutdown_timeout: 10m}\n")
	c := g.Caller(t, "dev-1", "acme")
	feedOnce(g.Upstream)
	idle := c.Open(http.MethodGet, "")
	work := feedOnce(g.Upstream)
	call := c.Open(http.MethodPost, echoCall)

	stopped := stopInBackground(g)
	idle.Finish()
	work.text <- gt.Event(done)
	close(work.text)
	answer := call.Finish().OK(t)
	gt.Await(t, "the shutdown", stopped)
	holds(t, g.AuditText(), answer.RequestID())
}

func TestShutdownGivesUpOnCallsPastItsTimeout(t *testing.T) {
	g := start(t, standard+"limits: {shutdown_timeout: 10ms}\n")
	work := feedOnce(g.Upstream)
	call := g.Caller(t, "dev-1", "acme").Open(http.MethodPost, echoCall)
	gt.Await(t, "the shutdown", stopInBackground(g))
	gt.Await(t, "the end of the call", work.hungUp)
	holds(t, g.AuditText(), call.Header.Get("X-Request-Id"))
}
