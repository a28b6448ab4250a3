package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// newSDKServer returns a server of the Go SDK whose tools return their arguments. With versions, it speaks only those.
func newSDKServer(versions []string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "from-the-sdk", Version: "1"}, &sdk.ServerOptions{SupportedProtocolVersions: versions})
	schema := json.RawMessage(`{"type":"object","properties":{"tenant_id":{"type":"string","x-mcp-header":"Tenant"}}}`)
	for _, name := range []string{"query", "hidden_tool"} {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: schema}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{}, StructuredContent: r.Params.Arguments}, nil
		})
	}
	return server
}

// serveModernStdio is the test binary as a stdio server of the modern era alone.
func serveModernStdio() {
	_ = newSDKServer([]string{gt.Modern}).Run(context.Background(), &sdk.StdioTransport{}) // the test sees a failure as a 502
}

// useSDKServer does a whole job on newSDKServer, as clients of both eras.
func useSDKServer(t *testing.T, b bridge) {
	t.Helper()
	greeting := b.Caller(t, "dev-1", "acme").Call("initialize", `{"protocolVersion":"2025-03-26"}`).OK(t).Message.At("result")
	equal(t, "the greeting", greeting.Text("protocolVersion")+" "+greeting.Text("serverInfo", "name"), "2025-03-26 from-the-sdk")
	inBothEras(t, func(t *testing.T, version string) {
		for _, tenant := range []string{"acme", "globex"} {
			c := b.Caller(t, "dev-1", tenant).Speaking(version)
			list := c.Call("tools/list", `{}`).OK(t).Body
			holds(t, list, "query")
			lacks(t, list, "hidden_tool")
			equal(t, "the pin", c.Tool("query", `{}`).OK(t).Message.Text("result", "structuredContent", "tenant_id"), tenant)
		}
	})
}

func TestTheBridgeReachesAServerOfTheModernEraAlone(t *testing.T) {
	t.Run("held", func(t *testing.T) {
		b := startBridge(t, withUpstream(held))
		server := newSDKServer([]string{gt.Modern})
		handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true})
		b.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) { handler.ServeHTTP(w, r.Request) })
		useSDKServer(t, b)
		requests := b.Upstream.Take()
		h := requests[len(requests)-1].Header
		equal(t, "the headers", h.Get("Mcp-Protocol-Version")+" "+h.Get("Mcp-Name")+" "+h.Get("Mcp-Param-Tenant"), gt.Modern+" query globex")
	})
	t.Run("stdio", func(t *testing.T) {
		useSDKServer(t, startBridge(t, withUpstream(`command: ["${TOOLBOX}", modern]`)))
	})
}

func TestTheBridgeFindsTheRevisionThatAServerSpeaks(t *testing.T) {
	refusing := func(status int, failure string) gt.Handler {
		return func(w http.ResponseWriter, r gt.Request) {
			answering(status, `{"jsonrpc":"2.0","id":`+string(r.Message.At("id"))+`,"error":`+failure+`}`)(w, r)
		}
	}
	for name, test := range map[string]struct {
		refuse   gt.Handler
		attempts int
	}{
		"in the data":    {refusing(200, `{"code":-32602,"message":"no","data":{"supported":["2025-03-26","2024-11-05"]}}`), 2},
		"in the message": {refusing(400, `{"code":-32600,"message":"only 2025-03-26"}`), 2},
		"in plain text":  {answering(400, "use 2025-03-26"), 2},
		"not named":      {refusing(200, `{"code":-32602,"message":"Unsupported protocol version"}`), 3},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(held))
			b.on("initialize", func(w http.ResponseWriter, r gt.Request) {
				if r.Message.Text("params", "protocolVersion") == "2025-03-26" {
					b.server.serve(w, r)
				} else {
					test.refuse(w, r)
				}
			})
			report(t, b.Caller(t, "dev-1", "acme"), `{}`)
			equal(t, "attempts", countMethod(b.Upstream, "initialize"), test.attempts)
		})
	}
}

func TestAServerWithNoCommonRevisionIsABadGateway(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.Upstream.Handle(answering(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32022,"message":"version 2031-01-01 only"}}`))
	answer := b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, 502, -31502)
	holds(t, b.Audit(answer.RequestID()).Cause, "2031-01-01")
	equal(t, "calls", countCalls(b.Upstream), 0)
}
