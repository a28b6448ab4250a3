package sample_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-gateway/internal/cli/demo/sample"
)

func TestGraphIndexesAndAnswersInYAML(t *testing.T) {
	var rebuilds atomic.Int32
	const api = `"tenant_id":"acme","repo_id":"acme/api"`
	run(t, dial(t, sample.NewGraph(sample.GraphOptions{Taint: true, Rebuilding: func(context.Context) { rebuilds.Add(1) }})),
		step{"graph_status", `{` + api + `,"undeclared":1}`, "nodes: 3\n"},
		step{"codebase_graph_query", `{` + api + `,"query_type":"lexical","query":"order"}`, "total: 2\n"},
		step{"codebase_graph_query", `{` + api + `,"query_type":"lexical","limit":1}`, "total: 1\n"},
		step{"codebase_graph_query", `{` + api + `,"query_type":"lexical","query":"Discount"}`, "total: 0\n"},
		step{"codebase_graph_query", `{` + api + `,"query_type":"sql"}`, "error: unknown query_type"},
		step{"graph_augment", `{` + api + `,"agent_id":"a","additions":[{"source_id":"fn:acme:CancelOrder","target_id":"refund","confidence":0.5}]}`, "written: 1"},
		step{"codebase_graph_query", `{` + api + `,"query_type":"referential"}`, "source: agent:a"},
		step{"graph_rebuild", `{` + api + `,"repo_path":"/workspace/acme/web","changed_files":["cart.ts"]}`, "- cart.ts"},
		step{"graph_status", `{` + api + `}`, "nodes: 4\n"},
		step{"graph_rebuild", `{` + api + `,"repo_path":"/workspace/acme/api","changed_files":null}`, "- auth.go"},
		step{"graph_status", `{` + api + `}`, "nodes: 3\n"},
		step{"taint_analysis", `{` + api + `,"repo_path":"/workspace/acme/api"}`, "- CheckPassword"},
	)
	if rebuilds.Load() != 2 {
		t.Errorf("the hook ran %d times, want 2", rebuilds.Load())
	}
}

func TestGraphInsistsOnALiveSessionAndEndsLinesWithCRLF(t *testing.T) {
	graph := sample.NewGraph(sample.GraphOptions{})
	url := serve(t, graph)
	if got := post(t, url, ping).StatusCode; got != http.StatusBadRequest {
		t.Errorf("with no session: %d", got)
	}
	session := post(t, url, initialize).Header.Get("Mcp-Session-Id")
	stream := post(t, url, ping, "Mcp-Session-Id", session).body
	if !strings.HasSuffix(stream, "}\r\n\r\n") || strings.Count(stream, "\n") != strings.Count(stream, "\r\n") {
		t.Errorf("the stream is %q", stream)
	}
	graph.Close()
	if got := post(t, url, ping, "Mcp-Session-Id", session).StatusCode; got != http.StatusNotFound {
		t.Errorf("after Close: %d", got)
	}
}

func TestGraphServesOverStdio(t *testing.T) {
	near, far := net.Pipe()
	done := make(chan error, 1)
	go func() { done <- sample.NewGraph(sample.GraphOptions{}).ServeStdio(t.Context(), far, far) }()
	session := connect(t, &mcp.IOTransport{Reader: near, Writer: near})
	run(t, session, step{"graph_status", `{"tenant_id":"acme","repo_id":"acme/web"}`, "cart.ts"})
	if version := session.InitializeResult().ProtocolVersion; version != "2025-11-25" {
		t.Errorf("it speaks %s", version)
	}
	session.Close()
	check(t, <-done)
}
