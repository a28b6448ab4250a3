package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// startSDKServer fronts a server that refuses a call whose Mcp-Param headers
// differ from its body. Its tool returns the arguments that it got.
func startSDKServer(t *testing.T, options *mcp.StreamableHTTPOptions) *gt.Gateway {
	t.Helper()
	g := start(t, gt.Base+`
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - path: /mcp
    upstream: main
    allow: [{tools: read}]
    confine:
      - tools: read
        arguments:
          tenant_id: {pin: "{tenant}"}
          path: {within: "/data/{tenant}"}
`)
	// A page holds one tool, so read is not on the first.
	server := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, &mcp.ServerOptions{PageSize: 1})
	for _, name := range []string{"hidden_tool", "read"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object","required":["tenant_id","path"],"properties":{
			"tenant_id":{"type":"string","x-mcp-header":"Tenant-Id"},
			"path":{"type":"string","x-mcp-header":"Path"},
			"region":{"type":"string","x-mcp-header":"Region"}}}`)},
			func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{}, StructuredContent: call.Params.Arguments}, nil
			})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) { handler.ServeHTTP(w, r.Request) })
	return g
}

func toolCalls(u *gt.Upstream) (calls []gt.Request) {
	for _, r := range u.Take() {
		if r.Message.Text("method") == "tools/call" {
			calls = append(calls, r)
		}
	}
	return calls
}

func TestParamHeadersFollowAPinAndARewrittenPath(t *testing.T) {
	g := startSDKServer(t, &mcp.StreamableHTTPOptions{Stateless: true})
	c := g.Caller(t, "dev-1", "acme").Speaking(gt.Modern).With("Mcp-Param-Region", "eu").With("Mcp-Param-Unknown", "kept").
		With("Mcp-Param-Tenant_Id", "globex")
	for path, headers := range map[string]struct{ sent, forwarded string }{
		"a/./b": {"a/./b", "/data/acme/a/b"},
		"é":     {"=?base64?w6k=?=", "=?base64?L2RhdGEvYWNtZS/DqQ==?="},
	} {
		answer := c.With("Mcp-Param-Path", headers.sent).Tool("read", `{"path":"`+path+`","region":"eu"}`).OK(t)
		equal(t, "the tenant that the tool saw", answer.Message.Text("result", "structuredContent", "tenant_id"), "acme")
		h := toolCalls(g.Upstream)[0].Header
		equal(t, "the pinned header", h.Get("Mcp-Param-Tenant-Id"), "acme")
		equal(t, "its look-alike", h.Get("Mcp-Param-Tenant_Id"), "")
		equal(t, "the rewritten header", h.Get("Mcp-Param-Path"), headers.forwarded)
		equal(t, "an unknown header", h.Get("Mcp-Param-Unknown"), "kept")
	}
}

func TestAParamHeaderCannotSayWhatTheBodyMayNot(t *testing.T) {
	g := startSDKServer(t, &mcp.StreamableHTTPOptions{Stateless: true})
	c := g.Caller(t, "dev-1", "acme").Speaking(gt.Modern)
	for _, forged := range []gt.Client{
		c.With("Mcp-Param-Tenant-Id", "globex"), c.With("Mcp-Param-Path", "/data/globex/a"), c.With("Mcp-Param-Path", "a", "/data/globex/a"),
	} {
		forged.Tool("read", `{"path":"a"}`).Want(t, 400, -32020)
	}
	equal(t, "calls upstream", len(toolCalls(g.Upstream)), 0)

	c.Speaking(gt.Legacy).With("Mcp-Param-Tenant-Id", "globex").Tool("read", `{"path":"a"}`).OK(t)
	equal(t, "the header of a legacy call", g.Upstream.One(t).Header.Get("Mcp-Param-Tenant-Id"), "")
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func TestTheSDKsClientWorksInEachEra(t *testing.T) {
	for version, stateless := range map[string]bool{gt.Legacy: false, gt.Modern: true} {
		t.Run(version, func(t *testing.T) {
			g := startSDKServer(t, &mcp.StreamableHTTPOptions{Stateless: stateless})
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{
				Endpoint:   g.URL + "/mcp",
				HTTPClient: &http.Client{Transport: bearer(g.Provider.Token(claims{"sub": "dev-1", "tenant": "acme"}))},
			}, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			equal(t, "the version", session.InitializeResult().ProtocolVersion, version)

			var listed []*mcp.Tool
			for tool, err := range session.Tools(t.Context(), nil) {
				if err != nil {
					t.Fatal(err)
				}
				listed = append(listed, tool)
			}
			holds(t, encoded(t, listed), `"read"`)
			lacks(t, encoded(t, listed), "hidden_tool", "tenant_id")

			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "read", Arguments: map[string]string{"path": "a"}})
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "the arguments", encoded(t, result.StructuredContent), `{"path":"/data/acme/a","tenant_id":"acme"}`)
		})
	}
}

func encoded(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
