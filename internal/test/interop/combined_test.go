//go:build interop

package interop

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestACombinedRouteListsEighteenMembersBesideASilentOneAndOneThatIsDown(t *testing.T) {
	const members, toolsEach, token = 20, 100, "a-token-of-16-characters"
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // net/http notices a hang-up only after the body
		<-r.Context().Done()
	}))
	t.Cleanup(silent.Close)
	urls := []string{silent.URL, "http://" + freeAddress(t)}
	for len(urls) < members {
		name := fmt.Sprint("m", len(urls))
		server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, &mcp.ServerOptions{PageSize: 30})
		for i := range toolsEach {
			mcp.AddTool(server, &mcp.Tool{Name: fmt.Sprint("tool", i)}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name}}}, nil, nil
			})
		}
		listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
		t.Cleanup(listener.Close)
		urls = append(urls, listener.URL)
	}
	var upstreams, mounts, routes strings.Builder
	for i, url := range urls {
		fmt.Fprintf(&upstreams, "  m%d: {url: %q}\n", i, url)
		fmt.Fprintf(&mounts, "m%d: /m%[1]d, ", i)
		fmt.Fprintf(&routes, "  - {path: /m%d, upstream: m%[1]d, allow: {tools: \"*\"}}\n", i)
	}
	g := startGateway(t, fmt.Sprintf("version: 1\nlisten: 127.0.0.1:0\nauth: {tokens: {subject: ci, token: %s}}\nupstreams:\n%sroutes:\n  - {path: /mcp, mount: {%s}}\n%s",
		token, &upstreams, &mounts, &routes))

	began := time.Now()
	session := connectSDK(t, g.url+"/mcp", token)
	list, err := session.ListTools(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("connecting and listing took %v", time.Since(began))
	if want := (members - 2) * toolsEach; len(list.Tools) != want || list.NextCursor != "" {
		t.Errorf("got %d tools and the cursor %q, want %d on one page", len(list.Tools), list.NextCursor, want)
	}
	for i := 1; i < members; i++ {
		key := fmt.Sprint("m", i)
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: key + "_tool7", Arguments: object{}})
		if err != nil {
			t.Fatal(err)
		}
		if down := i == 1; result.IsError != down || !strings.Contains(textOf(result), key) {
			t.Errorf("a call to %s gave %q", key, textOf(result))
		}
	}
}
