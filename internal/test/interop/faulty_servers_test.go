//go:build interop

package interop

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// The servers in this file lose their place on a connection, and so give a
// request an answer that belongs to, or quotes, the request before it. The
// gateway must keep that within one tenant, with its default settings.

const busyCalls, busyClients = 10_000, 8

func TestAServerThatAnswersBeforeReadingShowsNoTenantAnothersArguments(t *testing.T) {
	script, err := filepath.Abs("testdata/hasty_server.py")
	if err != nil {
		t.Fatal(err)
	}
	server := "http://" + start(t, "hasty_server.py", python(t, script)).awaitAddress(t)
	calls := callBusily(t, server, sameID)

	var faults struct{ Early400, Early200, Misread int }
	client := http.Client{Timeout: startLimit}
	resp, err := client.Get(server)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&faults); err != nil {
		t.Fatal(err)
	}
	t.Logf("the server's faults: %+v", faults)
	if faults.Early400 == 0 || faults.Early200 == 0 || faults.Misread == 0 {
		t.Error("the server did not commit each kind of fault")
	}
	requireNoneCrossed(t, calls)
	// A 400 costs one call, since the gateway then drops the connection. An early
	// 200 looks like any other, so it also costs the next call on its connection.
	requireAllAnsweredBut(t, calls, faults.Early400+2*faults.Early200)
}

func TestAServerThatRepeatsAnswersShowsNoTenantAnothersAnswer(t *testing.T) {
	server := startRepeater(t)
	calls := callBusily(t, server.url, sameID)
	repeats := server.requireRepeats(t)
	requireNoneCrossed(t, calls)
	requireAllAnsweredBut(t, calls, repeats)
}

func TestARepeatedAnswerIsNeverPassedOffAsAnotherCalls(t *testing.T) {
	server := startRepeater(t)
	calls := callBusily(t, server.url, func(n int) int { return n + 1 })
	repeats := server.requireRepeats(t)
	requireNoneCrossed(t, calls)
	requireAllAnsweredBut(t, calls, repeats)

	wrong := callsWhere(calls, func(c *busyCall) bool {
		own := c.answered() && string(c.message.ID) == strconv.Itoa(c.id)
		return !own && c.status != http.StatusBadGateway
	})
	if len(wrong) > 0 {
		t.Errorf("%d calls got neither their own answer nor a 502; the call with id %d got:\n%s", len(wrong), wrong[0].id, wrong[0].response)
	}
}

// python is [command] for Python. Like [node], it looks behind a version manager's wrapper.
func python(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := exec.Command("python3", "-c", "import sys; print(sys.executable)").Output()
	if err != nil {
		t.Fatalf("this test needs python3: %v", err)
	}
	return command(t, strings.TrimSpace(string(binary)), args...)
}

// A repeater is a server that answers each call with the call's arguments, and
// sends some answers a second time. It holds the copy back until the next
// request arrives on the connection, so the gateway cannot notice it sooner.
type repeater struct {
	url            string
	calls, repeats atomic.Int64
}

// repeatPeriod is how many calls a repeater serves for each answer that it holds a copy of.
const repeatPeriod = 50

func startRepeater(t *testing.T) *repeater {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &repeater{url: "http://" + listener.Addr().String()}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.serve(conn)
		}
	}()
	return r
}

// serve returns when the gateway closes conn.
func (r *repeater) serve(conn net.Conn) {
	defer conn.Close()
	requests, held := bufio.NewReader(conn), ""
	for {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		var call struct {
			ID     json.RawMessage
			Params struct{ Arguments json.RawMessage }
		}
		if body, err := io.ReadAll(request.Body); err != nil || json.Unmarshal(body, &call) != nil {
			return
		}
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[],"structuredContent":%s}}`, call.ID, call.Params.Arguments)
		answer := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		if held != "" {
			r.repeats.Add(1)
		}
		if _, err := io.WriteString(conn, held+answer); err != nil {
			return
		}
		held = ""
		if r.calls.Add(1)%repeatPeriod == 0 {
			held = answer
		}
	}
}

// requireRepeats returns how many answers were sent twice, and fails the test if none was.
func (r *repeater) requireRepeats(t *testing.T) int {
	t.Helper()
	repeats := int(r.repeats.Load())
	t.Logf("the server repeated %d answers", repeats)
	if repeats == 0 {
		t.Error("the server did not commit its fault")
	}
	return repeats
}

// A busyCall is one call of [callBusily], and the gateway's response to it.
type busyCall struct {
	tenant string
	id     int
	// note is an argument that names the tenant, and that no other call has.
	// Its spaces make Python quote a misread body in a 400, which the gateway
	// relays. Without them Python answers 501, whose body the gateway withholds.
	note string

	status   int
	response string // with its status line and headers
	message  struct {
		ID     json.RawMessage
		Result struct{ StructuredContent struct{ Note string } }
	}
}

// answered reports whether the call got its own arguments back.
func (c *busyCall) answered() bool {
	return c.status == http.StatusOK && c.message.Result.StructuredContent.Note == c.note
}

// sameID gives every call the id 1, so that no check of ids can tell their answers apart.
func sameID(int) int { return 1 }

// callBusily starts a gateway in front of upstream, and has two tenants call it
// without a pause. idOf gives the JSON-RPC id of the nth call.
func callBusily(t *testing.T, upstream string, idOf func(n int) int) []busyCall {
	t.Helper()
	g := startGateway(t, echoPolicy("", upstream)+`
listen: 127.0.0.1:0
audit: {path: audit.jsonl}
tenants: {"*": {}}
`)
	ctx, cancel := context.WithTimeout(t.Context(), runLimit)
	defer cancel()
	calls := make([]busyCall, busyCalls)
	var clients sync.WaitGroup
	for i := range busyClients {
		client := newCaller(t, g.url, []string{"acme", "globex"}[i%2])
		clients.Go(func() {
			for n := i; n < len(calls); n += busyClients {
				calls[n] = busyCall{tenant: client.tenant, id: idOf(n), note: fmt.Sprintf("note %d of %s", n, client.tenant)}
				if err := calls[n].send(ctx, client); err != nil {
					t.Errorf("call %d got no whole response: %v", n, err)
					return
				}
			}
		})
	}
	clients.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return calls
}

func (c *busyCall) send(ctx context.Context, from caller) error {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo","arguments":{"note":%q}}}`, c.id, c.note)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, from.url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = from.request(ctx, "echo").Header
	resp, err := from.client.Do(request)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	whole, err := httputil.DumpResponse(resp, true)
	c.status, c.response = resp.StatusCode, string(whole)
	_ = json.NewDecoder(resp.Body).Decode(&c.message) // an error page is not JSON
	return err
}

// requireNoneCrossed looks for the other tenant's name, which is in all of that
// tenant's arguments and answers, anywhere in each response.
func requireNoneCrossed(t *testing.T, calls []busyCall) {
	t.Helper()
	crossed := callsWhere(calls, func(c *busyCall) bool { return strings.Contains(c.response, otherTenant[c.tenant]) })
	if len(crossed) > 0 {
		t.Errorf("%d of %d responses hold the other tenant's data; %s got:\n%s", len(crossed), len(calls), crossed[0].tenant, crossed[0].response)
	}
}

// requireAllAnsweredBut lets the server's faults cost at most spoiled calls.
func requireAllAnsweredBut(t *testing.T, calls []busyCall, spoiled int) {
	t.Helper()
	answered := len(callsWhere(calls, (*busyCall).answered))
	t.Logf("%d of %d calls got their own answer", answered, len(calls))
	if want := len(calls) - spoiled; answered < want {
		t.Errorf("want at least %d: the faults explain only %d failures", want, spoiled)
	}
}

func callsWhere(calls []busyCall, matches func(*busyCall) bool) (found []*busyCall) {
	for i := range calls {
		if matches(&calls[i]) {
			found = append(found, &calls[i])
		}
	}
	return found
}
