package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
	gt "mcp-gateway/internal/test/gatewaytest"
)

type fleet struct {
	*gt.Gateway
	now      *clock.Fake
	replicas []*gt.Upstream
	caller   gt.Client
}

// startFleet has /mcp go to count replicas, and /alone to the first of them.
func startFleet(t *testing.T, count int, settings string) fleet {
	t.Helper()
	t.Parallel()
	f := fleet{now: newClock()}
	var urls []string
	for range count {
		u := gt.StartUpstream(t)
		f.replicas, urls = append(f.replicas, u), append(urls, `"`+u.URL+`"`)
	}
	file := fmt.Sprintf("%supstreams:\n  main: {url: [%s]%s}\n  alone: {url: %s}\n%s  - {path: /alone, upstream: alone, allow: [{tools: echo}]}\n",
		gt.Base, strings.Join(urls, ", "), settings, urls[0], rules)
	f.Gateway = gt.Start(t, file, gt.Options{Clock: f.now})
	f.caller = f.Caller(t, "dev-1", "acme")
	return f
}

// shares says how many requests each replica got since it was last asked.
func (f fleet) shares() string {
	var counts []int
	for _, u := range f.replicas {
		counts = append(counts, len(u.Take()))
	}
	return fmt.Sprint(counts)
}

func (f fleet) call(t *testing.T, c gt.Client, count int) string {
	t.Helper()
	for range count {
		c.Post(echoCall).OK(t)
	}
	return f.shares()
}

func (f fleet) handle(handler gt.Handler) {
	for _, u := range f.replicas {
		u.Handle(handler)
	}
}

func TestADeadReplicaIsLeftOutAndTakenBack(t *testing.T) {
	f := startFleet(t, 3, "")
	dead := strings.TrimPrefix(f.replicas[0].URL, "http://")
	gauge := `mcp_gateway_upstream_up{replica="` + dead + `",upstream="main"} `
	f.replicas[0].Close()
	f.call(t, f.caller, 3)
	equal(t, "without the first", f.call(t, f.caller, 12), "[0 6 6]")
	holds(t, metrics(f.Gateway), gauge+"0")

	lacks(t, f.caller.At("/alone").Post(echoCall).Want(t, 502, -31502).Body, dead)
	equal(t, "readiness", adminGet(f.Gateway, "/readyz").Code, 200)

	listener, err := net.Listen("tcp", dead)
	succeeds(t, err)
	revived := &http.Server{ReadHeaderTimeout: gt.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answering(200, `{"jsonrpc":"2.0","id":1,"result":{}}`)(w, gt.Request{})
	})}
	go func() { _ = revived.Serve(listener) }()
	defer revived.Close()
	equal(t, "while it rests", f.call(t, f.caller, 6), "[0 3 3]")
	f.now.Advance(2 * time.Second)
	equal(t, "once it is back", f.call(t, f.caller, 12), "[0 4 4]")
	holds(t, metrics(f.Gateway), gauge+"1")
}

func TestSessionsAreSpreadAndStayOnTheirReplica(t *testing.T) {
	f := startFleet(t, 2, "")
	f.handle(answering(200, `{"jsonrpc":"2.0","id":1,"result":{}}`, "Mcp-Session-Id", "s"))
	sessions := map[string]gt.Client{}
	for range 2 {
		session := f.caller.With("Mcp-Session-Id", f.caller.Call("initialize", `{}`).OK(t).Session())
		sessions[f.call(t, session, 3)] = session
	}
	for _, shares := range []string{"[4 0]", "[0 4]"} {
		if _, found := sessions[shares]; !found {
			t.Fatalf("no session had the shares %s", shares)
		}
	}
	f.replicas[0].Close()
	// The first call may meet a connection that has just been closed.
	sessions["[4 0]"].Post(echoCall)
	equal(t, "a session that has lost its replica", sessions["[4 0]"].Post(echoCall).Status, 404)
	equal(t, "the other session", f.call(t, sessions["[0 4]"], 1), "[0 1]")
}

func TestACallThatMayHaveArrivedIsNeverSentAgain(t *testing.T) {
	for name, fault := range map[string]gt.Handler{
		"hangs up":    func(http.ResponseWriter, gt.Request) { panic(http.ErrAbortHandler) },
		"answers 503": answering(503, "busy"),
		"is silent":   func(_ http.ResponseWriter, r gt.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t, 2, ", timeout: 1s")
			equal(t, "to warm the connections", f.call(t, f.caller, 2), "[1 1]")
			f.handle(fault)
			equal(t, "the code", f.caller.Post(echoCall).Code(), -31502)
			if shares := f.shares(); shares != "[1 0]" && shares != "[0 1]" {
				t.Errorf("the replicas got %s", shares)
			}
		})
	}
}

func TestAnUpstreamsHealthIsNotTakenForAnothers(t *testing.T) {
	g := start(t, gt.Base+`
upstreams:
  main: {url: "${UPSTREAM}/{tenant}"}
  other: {url: "${UPSTREAM}/other/{tenant}"}
`+rules+"  - {path: /other, upstream: other, allow: [{tools: echo}]}\n")
	g.Upstream.Handle(answering(503, "busy"))
	g.Caller(t, "dev-1", "acme").At("/other").Post(echoCall).Want(t, 502, -31502)
	holds(t, metrics(g), `{replica="per tenant",upstream="main"} 1`, `{replica="per tenant",upstream="other"} 0`)
}
