//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

const heldConfig = `
version: 1
listen: 127.0.0.1:0
auth:
  tokens:
    - {subject: curl, token: token-for-curl-0123456789}
    - {subject: sdk, token: token-for-the-sdk-0123456789}
upstreams:
  everything: {url: "http://%s/mcp", sessions: held}
routes:
  - path: /mcp
    upstream: everything
    allow: [{tools: echo}]
`

func TestStatelessClientsCallALegacyServerAlsoRightAfterItRestarts(t *testing.T) {
	address := freeAddress(t)
	server := startNodeEverythingAt(t, address)
	route := startGateway(t, fmt.Sprintf(heldConfig, address)).url + "/mcp"

	direct := "http://" + address + "/mcp"
	if got := curlCall(t, direct, "none", "echo", object{"message": "hello"}, "-H", "Accept: application/json, text/event-stream"); got.status != "400" {
		t.Fatalf("the server itself takes a call without a session: %v", got)
	}
	if version := connectSDK(t, direct, "none").InitializeResult().ProtocolVersion; version >= "2026-07-28" {
		t.Fatalf("the server itself speaks %s", version)
	}

	session := connectSDK(t, route, "token-for-the-sdk-0123456789")
	if version := session.InitializeResult().ProtocolVersion; version != "2026-07-28" {
		t.Fatalf("the SDK's client fell back to %s", version)
	}
	// They are two callers, so each has a held session of its own to lose.
	bothCall := func(message string) {
		t.Helper()
		arguments, want := object{"message": message}, "Echo: "+message
		if got := curlCall(t, route, "token-for-curl-0123456789", "echo", arguments); !got.ok || got.text != want {
			t.Errorf("curl got %v, want %q", got, want)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo", Arguments: arguments})
		if err != nil || result.IsError || textOf(result) != want {
			t.Errorf("the SDK's client got %+v (%v), want %q", result, err, want)
		}
	}
	bothCall("before")
	_ = server.stop() // it dies of the signal
	server = startNodeEverythingAt(t, address)
	bothCall("after")
	bothCall("again")

	_ = server.stop() // so that its output is complete
	if output, _ := server.output.read(); strings.Count(output, "Session initialized") != 2 {
		t.Errorf("want one new session for each caller, but the server says:\n%s", output)
	}
}

// startNodeEverythingAt is [startNodeEverything] on a port that a restart can take again.
func startNodeEverythingAt(t *testing.T, address string) *process {
	t.Helper()
	_, port, _ := net.SplitHostPort(address)
	cmd := node(t, "--import", nodeFile(t, "loopback.js"), npmProgram(t, "mcp-server-everything"), "streamableHttp")
	cmd.Env = []string{"PORT=" + port}
	server := start(t, "server-everything", cmd)
	server.awaitAddress(t)
	return server
}

func connectSDK(t *testing.T, url, token string) *mcp.ClientSession {
	t.Helper()
	pool := &http.Transport{}
	t.Cleanup(pool.CloseIdleConnections)
	source := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})
	session, err := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint:             url,
		HTTPClient:           &http.Client{Transport: &oauth2.Transport{Source: source, Base: pool}},
		DisableStandaloneSSE: true,
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() }) // its server may be gone
	return session
}

func textOf(result *mcp.CallToolResult) (text string) {
	for _, block := range result.Content {
		if block, ok := block.(*mcp.TextContent); ok {
			text += block.Text
		}
	}
	return text
}

// An object is a tool's arguments.
type object map[string]any

// A curlAnswer is what came of one POST.
type curlAnswer struct {
	status, body string
	ok           bool   // it holds a result that is not an error
	text         string // of the result
}

func (a curlAnswer) String() string { return a.status + " " + a.body }

// curlCall calls a tool with one POST by the real curl: no handshake, and no MCP header.
func curlCall(t *testing.T, url, token, tool string, arguments object, options ...string) curlAnswer {
	t.Helper()
	message, err := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{"name": tool, "arguments": arguments}})
	if err != nil {
		t.Fatal(err)
	}
	options = append(options, "--silent", "--show-error", "--write-out", "\n%{http_code}", url,
		"-H", "Authorization: Bearer "+token, "-H", "Content-Type: application/json", "-d", string(message))
	out := mustRun(t, command(t, "curl", options...))
	end := strings.LastIndexByte(out, '\n')
	answer := curlAnswer{status: out[end+1:], body: out[:end]}
	var response struct {
		Result *mcp.CallToolResult `json:"result"`
	}
	if json.Unmarshal([]byte(answer.body), &response) == nil && response.Result != nil {
		answer.ok, answer.text = !response.Result.IsError, textOf(response.Result)
	}
	return answer
}
