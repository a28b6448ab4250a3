package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// padding returns arguments of about size bytes.
func padding(size int) string { return `{"pad":"` + strings.Repeat("x", size) + `"}` }

func gauge(g *gt.Gateway, name string) float64 {
	_, rest, _ := strings.Cut(metrics(g), "\nmcp_gateway_"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

// awaitGauge returns once a metric has one of the values.
func awaitGauge(t *testing.T, g *gt.Gateway, name string, want ...float64) {
	t.Helper()
	for deadline := time.Now().Add(gt.Patience); !slices.Contains(want, gauge(g, name)); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("%s stays at %v, want %v", name, gauge(g, name), want)
		}
	}
}

// holdCalls keeps calls of about size bytes running until one is refused, and returns that refusal.
func holdCalls(t *testing.T, g *gt.Gateway, c gt.Client, size int) (running []*gt.Stream, refusal gt.Answer) {
	t.Helper()
	for range 100 {
		feedOnce(g.Upstream)
		s := c.OpenCall("tools/call", `{"name":"echo","arguments":`+padding(size)+`}`)
		if s.StatusCode != http.StatusOK {
			g.Upstream.Handle(gt.Result(`{}`))
			return running, s.Finish()
		}
		g.Upstream.One(t)
		running = append(running, s)
	}
	t.Fatal("no call was refused")
	return nil, refusal
}

func TestATenantsShareAndTheWholeMemoryRefuseBeforeAnythingIsSent(t *testing.T) {
	g := start(t, standard+"limits: {memory: 4MiB}\n")
	acme, globex := g.Caller(t, "dev-1", "acme"), g.Caller(t, "dev-1", "globex")
	first, refusal := holdCalls(t, g, acme, 100<<10)
	denied(t, g, refusal.Want(t, 429, -31429), "tenant_memory_full")
	holds(t, refusal.Body, "limits.memory", `"id":1`)
	equal(t, "Retry-After", refusal.Header.Get("Retry-After"), "1")
	equal(t, "a chunked call", postChunked(t, g, "acme", strings.Replace(echoCall, "{}", padding(200<<10), 1)), 429)
	g.Upstream.None(t)

	second, refusal := holdCalls(t, g, globex, 100<<10)
	denied(t, g, refusal.Want(t, 503, -31503), "memory_full")
	holds(t, refusal.Body, "limits.memory")
	equal(t, "Retry-After", refusal.Header.Get("Retry-After"), "1")

	g.Caller(t, "dev-1", "quiet").Tool("echo", padding(50<<10)).OK(t)
	g.Upstream.One(t)
	canEndCalls(t, g)
	equal(t, "the limit", gauge(g, "memory_limit_bytes"), 4<<20)
	for _, s := range append(first, second...) {
		s.Close()
	}
	awaitGauge(t, g, "memory_held_bytes", 0)
	acme.Tool("echo", padding(3<<20)).OK(t) // one call alone always fits
}

const pinnedRows = gt.Base + `
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - path: /mcp
    upstream: main
    allow: {tools: "*"}
    confine:
      - tools: write
        arguments: {"rows[].acl": {pin: "{subject}"}}
limits: {body: 256KiB}
`

func TestEditsMayGrowACallToTwiceTheLimitOnBodies(t *testing.T) {
	g := start(t, pinnedRows)
	c := g.Caller(t, strings.Repeat("s", 90), "acme") // each row grows to about 100 bytes
	rows := func(count int) string { return `{"rows":[` + strings.Repeat("{},", count-1) + `{}]}` }
	c.Tool("write", rows(5000)).OK(t)
	g.Upstream.One(t)
	for _, count := range []int{5200, 80_000} {
		answer := c.Tool("write", rows(count)).Want(t, 413, -32600)
		holds(t, answer.Body, "twice limits.body")
		denied(t, g, answer, "too_large")
	}
}

func TestGrowthUnderEditsDrawsOnTheTenantsShare(t *testing.T) {
	g := start(t, strings.Replace(pinnedRows, "body: 256KiB", "memory: 4MiB", 1))
	c := g.Caller(t, strings.Repeat("s", 90), "acme")
	feedOnce(g.Upstream)
	c.OpenCall("tools/call", `{"name":"echo","arguments":`+padding(100<<10)+`}`)
	g.Upstream.One(t)
	denied(t, g, c.Tool("write", `{"rows":[`+strings.Repeat("{},", 10_000)+`{}]}`).Want(t, 429, -31429), "tenant_memory_full")
}

func TestAnAnswerWaitsForRoomAndIsNeverLost(t *testing.T) {
	const calls, size = 4, 300 << 10
	result := `{"structuredContent":{"payload":"secret","pad":"` + strings.Repeat("x", size) + `"}}`
	for _, contentType := range []string{"application/json", "text/event-stream"} {
		t.Run(contentType, func(t *testing.T) {
			g := start(t, standard+"limits: {memory: 1MiB}\n")
			finish := make(chan struct{})
			release := sync.OnceFunc(func() { close(finish) })
			defer release()
			g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
				text := r.Reply(result)
				if contentType != "application/json" {
					text = gt.Event(text)
				}
				w.Header().Set("Content-Type", contentType)
				fmt.Fprint(w, text[:size])
				w.(http.Flusher).Flush()
				<-finish
				fmt.Fprint(w, text[size:])
			})
			var answers []func() gt.Answer
			for range calls {
				answers = append(answers, callInBackground(t, g.Caller(t, "dev-1", "acme"), "jobs"))
			}
			awaitGauge(t, g, "answers_waiting", calls-1, calls-2) // one may overdraw the share, and one the whole
			release()
			for _, answer := range answers {
				got := answer().OK(t).Message.At("result", "structuredContent")
				equal(t, "the answer", got.Text("payload")+" "+strconv.Itoa(len(got.Text("pad"))), "[redacted] "+strconv.Itoa(size))
			}
			awaitGauge(t, g, "memory_held_bytes", 0)
		})
	}
}

// callInBackground calls a tool, and returns a function that waits for the answer.
func callInBackground(t *testing.T, c gt.Client, tool string) func() gt.Answer {
	var answer gt.Answer
	var call sync.WaitGroup
	call.Go(func() { answer = c.Tool(tool, `{}`) })
	return func() gt.Answer {
		call.Wait()
		return answer
	}
}

func TestTheBridgeHoldsMemoryForACallThatItsClientAbandoned(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		const size = 20 << 10
		s := c.OpenCall("tools/call", `{"name":"echo","arguments":{"until":"job","pad":"`+strings.Repeat("x", size)+`"},"_meta":{"progressToken":1}}`)
		s.Close()
		b.Audit(s.Header.Get("X-Request-Id"))
		if held := gauge(b.Gateway, "memory_held_bytes"); held < 3*size {
			t.Errorf("%v bytes are held", held)
		}
		finish(t, c, "job")
		awaitGauge(t, b.Gateway, "memory_held_bytes", 0)
	})
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It looks at the heap of the whole test binary, so it does not run in parallel.
func TestAStreamDoesNotKeepItsRequestsBody(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		gt.Emit(w, "")
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	g := gt.Start(t, withUpstream(`url: "`+server.URL+`"`), gt.Options{})
	const streams, size = 16, 2 << 20
	c := g.Caller(t, "dev-1", "acme").Speaking(gt.Modern)
	request := `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["docs://acme/a"]},"_meta":` + padding(size) + `}}`
	before := liveHeap()
	var open []*gt.Stream
	for range streams {
		open = append(open, c.Open(http.MethodPost, request))
	}
	equal(t, "streams", gauge(g, "streams_open"), streams)
	equal(t, "bytes held", gauge(g, "memory_held_bytes"), 0)
	if grown := liveHeap() - before; grown > streams*size/4 {
		t.Errorf("the heap has grown by %d MiB", grown>>20)
	}

	// What it does keep is enough to judge it again.
	rewrite(t, g.File, strings.Replace(withUpstream(`url: "`+server.URL+`"`), "docs://{tenant}/*", "docs://{tenant}/b", 1))
	succeeds(t, g.Proxy.Reload())
	for _, s := range open {
		s.Finish()
	}
}

func TestARateThatIsUsedUpRefusesBeforeTheBodyHasCome(t *testing.T) {
	g, _ := startWithClock(t, rated+"limits: {read_timeout: 1h}\n")
	caller := g.Caller(t, "dev-1", "acme")
	admitted(t, g, caller, "echo", 3)
	call := strings.Replace(echoCall, "{}", padding(1<<20), 1)
	holds(t, untilClosed(t, dial(t, g, postHead(g, len(call))+call[:2000])), " 429 ", "Retry-After: 60", `"id":1`, "rate limit")

	// With the method last it must be read, but it is not decided: this one would be malformed.
	late := `{"params":{"name":7,"arguments":` + padding(1<<20) + `},"jsonrpc":"2.0","id":1,"method":"tools/call"}`
	denied(t, g, caller.Post(late).Want(t, 429, -31429), "rate_limited")

	caller.Post(`{"jsonrpc":"2.0","id":7,"result":`+padding(1<<20)+`}`).Want(t, 202, 0)
	caller.Post(strings.Replace(cancellation, `"requestId"`, `"reason":"`+strings.Repeat("x", 1<<20)+`","requestId"`, 1)).Want(t, 202, 0)
	equal(t, "requests upstream", len(g.Upstream.Take()), 2)
}

func TestAClientThatSendsItsWholeBodyFirstStillGetsItsRefusal(t *testing.T) {
	g := start(t, standard+"limits: {body: 1KiB}\n")
	const size = 16 << 20 // more than the sockets' buffers hold
	conn := dial(t, g, postHead(g, size))
	_, err := conn.Write(make([]byte, size))
	succeeds(t, err)
	holds(t, untilClosed(t, conn), " 413 ", "limits.body")
	g.Upstream.None(t)
}

func TestAStrangersRefusalDoesNotWaitForTheBody(t *testing.T) {
	g := start(t, standard+"limits: {read_timeout: 1h}\n")
	var conns []net.Conn
	for _, framing := range []string{"Content-Length: 100", "Content-Length: 100000", "Transfer-Encoding: chunked"} {
		conns = append(conns, dial(t, g, "POST /mcp HTTP/1.1\r\nHost: gateway\r\n"+framing+"\r\n\r\n"))
	}
	for _, conn := range conns {
		holds(t, untilClosed(t, conn), " 401 ", "Connection: close")
	}
	g.Upstream.None(t)
}

func TestARequestWithTooManyHeadersIsRefused(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme")
	c.With("X-Many", slices.Repeat([]string{"a"}, 240)...).Post(ping).OK(t)
	g.Upstream.One(t)
	many := c.With("X-Many", slices.Repeat([]string{"a"}, 257)...)
	answer := many.Post(ping).Want(t, 431, -32600)
	holds(t, answer.Body, "256")
	denied(t, g, answer, "too_many_headers")
	many.At("/healthz").Do(http.MethodGet, "").Want(t, 431, 0)
}

func TestAHeadOfThousandsOfLinesIsRefusedBeforeItEnds(t *testing.T) {
	g := start(t, standard+"limits: {header_timeout: 1h, read_timeout: 1h}\n")
	// The lines of a body are no headers, and each request on a connection is counted by itself.
	body := strings.Repeat("\n ", 1000) + ping
	conn := dial(t, g, postHead(g, len(body))+body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	succeeds(t, err)
	equal(t, "the first request", response.StatusCode, 200)
	g.Upstream.One(t)
	io.WriteString(conn, "POST /mcp HTTP/1.1\r\n"+strings.Repeat("a:\r\n", 9000))
	holds(t, untilClosed(t, conn), " 431 ", "256")
	g.Upstream.None(t)
}

func TestIdleStrangersCannotKeepACallerOut(t *testing.T) {
	g := start(t, standard+"limits: {connections: 4, header_timeout: 1h, read_timeout: 1h}\n")
	caller := g.Caller(t, "dev-1", "acme")
	work := feedOnce(g.Upstream)
	running := caller.Open(http.MethodPost, echoCall)
	g.Upstream.One(t)
	oldest := dial(t, g, "")
	for range 4 {
		dial(t, g, "POST /mcp HTTP/1.1\r\n")
	}
	admitted(t, g, caller, "echo", 1)
	equal(t, "what the oldest stranger got", untilClosed(t, oldest), "")
	work.text <- gt.Event(done)
	close(work.text)
	running.Finish().OK(t)
	equal(t, "strangers closed", gauge(g, `connections_shed_total{kind="stranger"}`), 3)
	equal(t, "connections", gauge(g, "connections_open"), 4)
}

func TestHeadsThatNeverEndAreClosedWhenTheyHoldTooMuch(t *testing.T) {
	g := start(t, standard+"limits: {memory: 8MiB, header_timeout: 1h, read_timeout: 1h}\n")
	head := "POST /mcp HTTP/1.1\r\n" + strings.Repeat("a: "+strings.Repeat("x", 200)+"\r\n", 200)
	dial(t, g, head)
	dial(t, g, head)
	awaitGauge(t, g, `connections_shed_total{kind="long_head"}`, 1)
	admitted(t, g, g.Caller(t, "dev-1", "acme"), "echo", 1)
}

func TestAGoodTokenWaitsBehindJunkAndIsNotRefused(t *testing.T) {
	c := startCompany(t, introspectingFile+"limits: {failed_attempts: 1000/m}\n")
	stalled, release := c.stallProvider()
	defer release()
	ctx, hangUp := context.WithCancel(t.Context())
	var junk sync.WaitGroup
	defer junk.Wait()
	defer hangUp()
	for i := range 64 {
		junk.Go(func() { _, _ = c.g.Bearer(t, fmt.Sprint("junk-", i)).Send(ctx, http.MethodPost, ping) })
		gt.Await(t, "an introspection", stalled)
	}
	_, good := c.opaque(nil)
	answer := callInBackground(t, good, "echo")
	awaitGauge(t, c.g, "connections_open", 65)
	release()
	answer().OK(t)
}

func TestCallersWhoSeeOtherToolsShareNoList(t *testing.T) {
	g := start(t, standard)
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		header := strings.ToUpper(r.Header.Get("X-Auth-Tenant"))
		gt.Result(`{"tools":[{"name":"query","inputSchema":{"properties":{"tenant_id":{"x-mcp-header":"`+header+`"}}}}]}`)(w, r)
	})
	for range 2 {
		for _, tenant := range []string{"acme", "globex"} {
			g.Caller(t, "dev-1", tenant).Speaking(gt.Modern).Tool("query", `{}`).OK(t)
			h := toolCalls(g.Upstream)[0].Header
			equal(t, "the headers", h.Get("Mcp-Param-Acme")+h.Get("Mcp-Param-Globex"), tenant)
		}
	}
}

func TestAProcessWhoseAnswerWaitsForRoomDoesNotTimeOut(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", per: caller, timeout: 1m")+"limits: {memory: 1MiB}\n")
	loud, patient := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-2", "acme")
	pid := pidOf(t, patient)
	unfinished := inBackground(t, loud, `{"do":"long line"}`)
	for gauge(b.Gateway, "memory_held_bytes") < 2<<20 {
		runtime.Gosched()
	}
	waiting := inBackground(t, patient, `{"tell":true,"pad":"`+strings.Repeat("x", 1500)+`"}`)
	awaitGauge(t, b.Gateway, "answers_waiting", 1)
	b.clock.Advance(time.Minute)
	unfinished().Want(t, 504, -31502)
	waiting().OK(t)
	equal(t, "the process", pidOf(t, patient), pid)
}

func TestACancellationWithLongHeadersGetsThroughAFullShare(t *testing.T) {
	g := start(t, standard+"limits: {memory: 1MiB}\n")
	c := g.Caller(t, "dev-1", "acme")
	holdCalls(t, g, c, 1<<20)
	c.With("X-Padding", strings.Repeat("x", 12<<10)).Post(cancelFirst).Want(t, 202, 0)
	g.Upstream.One(t)
}

func TestRequestsWithOneTokenTakeOnePlaceAtTheProvider(t *testing.T) {
	c := startCompany(t, introspectingFile)
	stalled, release := c.stallProvider()
	defer release()
	_, busy := c.opaque(nil)
	var answers []func() gt.Answer
	for range 70 {
		answers = append(answers, callInBackground(t, busy, "echo"))
	}
	gt.Await(t, "an introspection", stalled)
	awaitGauge(t, c.g, "connections_open", 70)
	_, other := c.opaque(claims{"sub": "dev-2"})
	answers = append(answers, callInBackground(t, other, "echo"))
	gt.Await(t, "the other token's introspection", stalled)
	release()
	for _, answer := range answers {
		answer().OK(t)
	}
}
