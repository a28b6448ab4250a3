package cli

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"mcp-gateway/internal/cli/demo/sample"
	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"mcp-gateway": func() { os.Exit(Main()) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "capture": capture, "occupy": occupy, "expand": expand, "diagnostics": diagnostics, "graph": graph,
			"offers": offers,
		},
	})
}

// exits STATUS COMMAND ARGS… runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// capture VARIABLE REGEXP keeps what matches in the last command's stdout.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindString(ts.ReadFile("stdout"))
	if match == "" {
		ts.Fatalf("stdout has no match for %s", args[1])
	}
	ts.Setenv(args[0], match)
}

// occupy VARIABLE listens on a loopback address until the script ends.
func occupy(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	ts.Setenv(args[0], listener.Addr().String())
}

// expand FROM TO copies a file, with the script's variables filled in.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// diagnostics VARIABLE TOKEN runs that sample server until the script ends, and keeps its URL.
func diagnostics(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(sample.NewDiagnostics(sample.DiagnosticsOptions{Token: args[1]}))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL+sample.Path)
}

// graph VARIABLE runs that sample server until the script ends, and keeps its URL.
func graph(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(sample.NewGraph(sample.GraphOptions{}))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL+sample.Path)
}

// offers VARIABLE FILE runs a server until the script ends, and keeps its URL. The server lists the
// tools that FILE holds at the time, with the caller's tenant in place of TENANT. Without the file it fails.
func offers(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(args[1])
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tools, err := os.ReadFile(path)
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		body, _ := io.ReadAll(r.Body)
		request, result := gt.Request{Request: r, Message: gt.JSON(body)}, `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`
		if request.Message.Text("method") == "tools/list" {
			result = fmt.Sprintf(`{"tools":%s}`, strings.ReplaceAll(string(tools), "TENANT", r.Header.Get("X-Auth-Tenant")))
		}
		gt.Result(result)(w, request)
	}))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL)
}
