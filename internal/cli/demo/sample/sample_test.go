package sample_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-gateway/internal/cli/demo/sample"
)

const (
	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	ping       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve returns the server's MCP address.
func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	if closer, ok := handler.(interface{ Close() }); ok {
		t.Cleanup(closer.Close)
	}
	return server.URL + sample.Path
}

type answer struct {
	*http.Response
	body string
}

// post sends body with the usual headers, and then pairs of others.
func post(t *testing.T, url, body string, headers ...string) answer {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	check(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Mcp-Protocol-Version", "2025-11-25")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(t, err)
	return answer{resp, string(text)}
}

func toolCall(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
}

func connect(t *testing.T, transport mcp.Transport) *mcp.ClientSession {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	check(t, err)
	t.Cleanup(func() { session.Close() })
	return session
}

func dial(t *testing.T, handler http.Handler) *mcp.ClientSession {
	return connect(t, &mcp.StreamableClientTransport{Endpoint: serve(t, handler)})
}

// step is a call and what its result holds. A refusal starts with "error: ".
type step struct{ tool, arguments, want string }

func run(t *testing.T, session *mcp.ClientSession, steps ...step) {
	t.Helper()
	for _, s := range steps {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: s.tool, Arguments: json.RawMessage(s.arguments)})
		check(t, err)
		text := result.Content[0].(*mcp.TextContent).Text
		want, refusal := strings.CutPrefix(s.want, "error: ")
		if result.IsError != refusal || !strings.Contains(text, want) {
			t.Errorf("%s %s gave %s (isError %t), want %s", s.tool, s.arguments, text, result.IsError, s.want)
		}
	}
}

func TestEachServerHasItsTransportHabits(t *testing.T) {
	servers := []string{
		serve(t, sample.NewDiagnostics(sample.DiagnosticsOptions{})),
		serve(t, sample.NewSpawner(sample.SpawnerOptions{})),
		serve(t, sample.NewSpawner(sample.SpawnerOptions{Sessions: true})),
		serve(t, sample.NewGraph(sample.GraphOptions{})),
	}
	for _, c := range []struct {
		name, body string
		headers    []string
		want       [4]int
	}{
		{"initialize", initialize, nil, [4]int{200, 200, 200, 200}},
		{"accepting JSON alone", initialize, []string{"Accept", "application/json"}, [4]int{200, 400, 400, 400}},
		{"accepting SSE alone", initialize, []string{"Accept", "text/event-stream"}, [4]int{400, 400, 400, 400}},
		{"a foreign Host", initialize, []string{"Host", "app.example:3000"}, [4]int{403, 200, 200, 421}},
		{"a Host with no port", initialize, []string{"Host", "localhost"}, [4]int{200, 200, 200, 421}},
		{"a batch", " [" + initialize + "]", nil, [4]int{400, 200, 200, 400}},
		{"2026-07-28", ping, []string{"Mcp-Protocol-Version", "2026-07-28"}, [4]int{400, 400, 400, 400}},
		{"an unknown session", ping, []string{"Mcp-Session-Id", "unknown"}, [4]int{200, 200, 404, 404}},
	} {
		var got [4]int
		for i, url := range servers {
			got[i] = post(t, url, c.body, c.headers...).StatusCode
		}
		if got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
	for i, want := range []string{"application/json false", "application/json false", "application/json true", "text/event-stream true"} {
		header := post(t, servers[i], initialize).Header
		if got := fmt.Sprint(header.Get("Content-Type"), " ", header.Get("Mcp-Session-Id") != ""); got != want {
			t.Errorf("server %d: type and session are %s, want %s", i, got, want)
		}
	}
}

func TestTheSDKClientFallsBackAndSeesEveryTool(t *testing.T) {
	for want, handler := range map[int]http.Handler{
		12: sample.NewDiagnostics(sample.DiagnosticsOptions{}),
		13: sample.NewDiagnostics(sample.DiagnosticsOptions{WritingTool: true}),
		24: sample.NewSpawner(sample.SpawnerOptions{}),
		4:  sample.NewGraph(sample.GraphOptions{}),
		5:  sample.NewGraph(sample.GraphOptions{Taint: true}),
	} {
		session := dial(t, handler)
		list, err := session.ListTools(t.Context(), nil)
		check(t, err)
		if version := session.InitializeResult().ProtocolVersion; len(list.Tools) != want || version != "2025-11-25" {
			t.Errorf("%T has %d tools on %s, want %d", handler, len(list.Tools), version, want)
		}
	}
}
