package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/rawjson"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// The test binary is also the stdio server, and that server's child.
func init() {
	if len(os.Args) < 2 {
		return
	}
	switch os.Args[1] {
	case "toolbox":
		serveStdio()
	case "modern":
		serveModernStdio()
	case "linger":
		linger(os.Args[2])
	default:
		return
	}
	syscall.Exit(0) // under the race detector, os.Exit takes a second
}

// A toolbox is a legacy server that tells what it got, and misbehaves on request.
type toolbox struct {
	mu      sync.Mutex
	changed *sync.Cond
	seen    []string
}

func newToolbox() *toolbox {
	b := &toolbox{}
	b.changed = sync.NewCond(&b.mu)
	return b
}

func (b *toolbox) record(m gt.JSON) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seen = append(b.seen, string(m))
	b.changed.Broadcast()
}

// await waits until a message other than asking holds one of the texts.
func (b *toolbox) await(asking gt.JSON, texts ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !slices.ContainsFunc(b.seen, func(m string) bool {
		return m != string(asking) && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(m, text) })
	}) {
		b.changed.Wait()
	}
}

const greeting = `{"protocolVersion":"2025-11-25","serverInfo":{"name":"toolbox","version":"1"},"instructions":"be brief","capabilities":` +
	`{"tools":{"listChanged":true},"resources":{"subscribe":true},"prompts":null,"logging":{},"tasks":{},"experimental":{"x":{}}}}`

func (b *toolbox) handle(m gt.JSON, emit func(string)) {
	reply := func(key, value string) { emit(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%q:%s}`, m.At("id"), key, value)) }
	switch method := m.Text("method"); {
	case method == "" || m.At("id") == "":
	case method == "initialize":
		reply("result", greeting)
	case method == "ping":
		reply("result", `{}`)
	case method == "tools/list":
		reply("result", toolList)
	case method == "resources/read":
		reply("error", `{"code":-32002,"message":"no such resource"}`)
	case method != "tools/call":
		reply("error", `{"code":-32601,"message":"no such method"}`)
	default:
		if result := b.tool(m, m.At("params", "arguments"), emit); result != "" {
			reply("result", result)
		}
	}
}

// tool does what the arguments say, in this order, and then reports.
func (b *toolbox) tool(m, arguments gt.JSON, emit func(string)) (result string) {
	if text := arguments.Text("print"); text != "" {
		emit(strings.NewReplacer("$ID", string(m.At("id")), "$LATIN1", "\xe9").Replace(text))
	}
	if token := m.At("params", "_meta", "progressToken"); token != "" {
		emit(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"message":%q}}`,
			token, "working on "+arguments.Text("until")))
	}
	if text := arguments.Text("until"); text != "" {
		b.await(m, `"say":"`+text+`"`, `"requestId":`+string(m.At("id"))+`}`)
	}
	if text := arguments.Text("await"); text != "" {
		b.await(m, text)
	}
	if arguments.At("mute") != "" {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	dir, _ := os.Getwd()
	report := map[string]any{"pid": os.Getpid(), "got": json.RawMessage(m), "payload": "top secret"}
	if arguments.At("tell") != "" {
		report["seen"], report["dir"], report["args"] = strings.Join(b.seen, "\n"), dir, os.Args[1:]
		report["env"] = strings.Join(os.Environ(), "\n")
	}
	text, _ := json.Marshal(report)
	return `{"content":[],"structuredContent":` + string(text) + `}`
}

// serveStdio adds the misdeeds that only a process can do.
func serveStdio() {
	switch os.Getenv("AT_START") {
	case "exit":
		syscall.Exit(3)
	case "hang":
		fmt.Fprintln(os.Stderr, "hanging")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	fmt.Println("toolbox 1.0 is ready") // as many servers do
	b, stubborn := newToolbox(), false
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 8<<20)
	for lines.Scan() {
		m := gt.JSON(lines.Text())
		b.record(m)
		arguments := m.At("params", "arguments")
		if text := arguments.Text("stderr"); text != "" {
			fmt.Fprintln(os.Stderr, text)
		}
		switch arguments.Text("do") {
		case "die":
			syscall.Exit(3)
		case "hang":
			time.Sleep(gt.Patience)
		case "flood":
			fmt.Print(strings.Repeat("junk\n", 100_000))
			continue
		case "long line":
			fmt.Print(strings.Repeat("x", 2<<20))
			continue
		case "refuse to stop":
			signal.Ignore(syscall.SIGTERM)
			stubborn = true
		case "spawn":
			child := exec.Command(os.Args[0], "linger", arguments.Text("address"))
			child.Stdout, child.Stderr = os.Stdout, os.Stderr
			_ = child.Start() // the test waits for it to connect
		}
		go b.handle(m, func(line string) { fmt.Println(line) })
	}
	if stubborn {
		time.Sleep(gt.Patience)
	}
}

// linger holds a connection, whose end tells the test that the process is dead.
func linger(address string) {
	signal.Ignore(syscall.SIGTERM)
	if connection, err := net.Dial("tcp", address); err == nil {
		_, _ = io.Copy(io.Discard, connection)
	}
}

// A sessionServer is a toolbox over HTTP that insists on sessions.
type sessionServer struct {
	mu      sync.Mutex
	open    map[string]*toolbox
	opened  int
	lost    gt.Handler // answers for a session that it does not know
	deleted chan string
}

func serveSessions(u *gt.Upstream) *sessionServer {
	s := &sessionServer{open: map[string]*toolbox{}, lost: answering(404, ""), deleted: make(chan string, 256)}
	u.Handle(s.serve)
	return s
}

func (s *sessionServer) serve(w http.ResponseWriter, r gt.Request) {
	s.mu.Lock()
	id := r.Header.Get("Mcp-Session-Id")
	if r.Message.Text("method") == "initialize" {
		s.opened++
		id = "s" + strconv.Itoa(s.opened)
		s.open[id] = newToolbox()
	}
	b, lost := s.open[id], s.lost
	s.mu.Unlock()
	switch w.Header().Set("Mcp-Session-Id", id); {
	case b == nil:
		lost(w, r)
	case r.Method == http.MethodDelete:
		s.deleted <- id
	case r.Message.At("id") == "" || r.Message.At("method") == "":
		b.record(r.Message)
		w.WriteHeader(http.StatusAccepted)
	default:
		b.record(r.Message)
		b.handle(r.Message, func(message string) { gt.Emit(w, gt.Event(message)) })
	}
}

func (s *sessionServer) restart(lost gt.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open, s.lost = map[string]*toolbox{}, lost
}

// The settings of each kind of bridged upstream.
const (
	held  = `url: "${UPSTREAM}", sessions: held`
	stdio = `command: ["${TOOLBOX}", toolbox]`
)

// A bridge is a gateway in front of a toolbox. server is nil for a command.
type bridge struct {
	*gt.Gateway
	clock  *clock.Fake
	server *sessionServer
}

func startBridge(t *testing.T, file string) bridge {
	t.Helper()
	t.Parallel()
	return startBridgeAlone(t, file)
}

func startBridgeAlone(t *testing.T, file string) bridge {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	b := bridge{clock: newClock()}
	b.Gateway = gt.Start(t, file, gt.Options{Clock: b.clock, Env: map[string]string{"TOOLBOX": self}})
	if b.Upstream != nil {
		b.server = serveSessions(b.Upstream)
	}
	return b
}

func onBothBridges(t *testing.T, test func(t *testing.T, b bridge)) {
	t.Helper()
	t.Parallel()
	for name, settings := range map[string]string{"held": held, "stdio": stdio} {
		t.Run(name, func(t *testing.T) { test(t, startBridge(t, withUpstream(settings))) })
	}
}

// onEveryBridge is onBothBridges, and the old SSE transport too.
func onEveryBridge(t *testing.T, test func(t *testing.T, b bridge)) {
	t.Helper()
	onBothBridges(t, test)
	t.Run("sse", func(t *testing.T) {
		b, _ := startSSE(t, "")
		test(t, b)
	})
}

// report calls the toolbox and returns what it says of itself.
func report(t *testing.T, c gt.Client, arguments string) gt.JSON {
	t.Helper()
	return c.Tool("echo", arguments).OK(t).Message.At("result", "structuredContent")
}

func pidOf(t *testing.T, c gt.Client) int {
	t.Helper()
	pid, err := strconv.Atoi(string(report(t, c, `{}`).At("pid")))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

// seenBy returns all the messages that have reached c's session.
func seenBy(t *testing.T, c gt.Client) string {
	t.Helper()
	return report(t, c, `{"tell":true}`).Text("seen")
}

// begin starts a call that the toolbox works on until it is told to finish, or cancelled.
func begin(c gt.Client, name string) *gt.Stream {
	stream := c.OpenCall("tools/call", `{"name":"echo","arguments":{"until":"`+name+`"},"_meta":{"progressToken":"p"}}`)
	stream.Until("working on " + name)
	stream.Until("\n\n")
	return stream
}

func finish(t *testing.T, c gt.Client, name string) {
	t.Helper()
	report(t, c, `{"say":"`+name+`"}`)
}

func printing(line, more string) string {
	return `{"print":` + string(rawjson.Quote(line)) + more + `}`
}

// inBackground calls the toolbox, and returns a function that waits for the answer.
func inBackground(t *testing.T, c gt.Client, arguments string) func() gt.Answer {
	answers := make(chan gt.Answer, 1)
	go func() {
		response, err := c.Send(t.Context(), http.MethodPost, strings.Replace(echoCall, "{}", arguments, 1))
		if err != nil {
			answers <- gt.Answer{Body: err.Error()}
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		answers <- gt.Answer{Status: response.StatusCode, Header: response.Header, Body: string(body), Message: gt.JSON(body)}
	}()
	return func() gt.Answer { return gt.Await(t, "an answer", answers) }
}

func running(pid int) bool { return syscall.Kill(pid, 0) == nil }

func (b bridge) awaitEnd(t *testing.T, tenant string, pid int) {
	t.Helper()
	b.AwaitLog(fmt.Sprintf(`"a process has ended" upstream=main tenant=%s pid=%d `, tenant, pid))
	equal(t, "the process runs", running(pid), false)
}
