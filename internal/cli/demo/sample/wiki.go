package sample

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// WikiKeyPrefix starts each key of the wiki. The rest of a key is the name of its account.
const WikiKeyPrefix = "wiki-"

// NewWiki returns a server that acts as a person, and so wants that person's own key.
func NewWiki() http.Handler {
	server := newServer("wiki")
	tool := &mcp.Tool{Name: "my_pages", Description: "List the pages of your account.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, tool, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		account := wikiAccount(call.Extra.Header)
		return textResult(json.Marshal, map[string]any{"account": account, "pages": []string{"Notes of " + account}})
	})
	serve := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if wikiAccount(r.Header) == "" {
			http.Error(w, "a key is needed", http.StatusUnauthorized)
		} else if _, ok := readLegacy(w, r); ok {
			serve.ServeHTTP(w, r)
		}
	})
}

// wikiAccount is empty for a request without a valid key.
func wikiAccount(header http.Header) string {
	if account, ok := strings.CutPrefix(header.Get("Authorization"), "Bearer "+WikiKeyPrefix); ok {
		return account
	}
	return ""
}
