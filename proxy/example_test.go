package proxy_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"mcp-gateway/proxy"
)

// This example puts a gateway in front of a server, as a handler. The policy
// pins tenant_id, so the server gets the caller's own tenant or no call at all.
func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, _ := io.ReadAll(r.Body)
		fmt.Println("the server got", string(call))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
	}))
	defer server.Close()

	gateway, err := proxy.New(proxy.Options{File: "gateway.yaml", Audit: io.Discard, Content: []byte(`
version: 1
auth:
  tokens: {subject: dev-1, tenant: acme, token: a-token-of-16-characters}
tenants:
  acme: {}
upstreams:
  notes: {url: "` + server.URL + `"}
routes:
  - path: /mcp
    upstream: notes
    allow: {tools: search}
    confine:
      - tools: search
        arguments:
          tenant_id: {pin: "{tenant}"}
`)})
	if err != nil {
		log.Panic(err)
	}
	defer gateway.Close()

	for _, arguments := range []string{`{}`, `{"tenant_id":"globex"}`} {
		call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":` + arguments + `}}`
		request := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(call))
		request.Header.Set("Authorization", "Bearer a-token-of-16-characters")
		request.Header.Set("Content-Type", "application/json")
		answer := httptest.NewRecorder()
		gateway.ServeHTTP(answer, request)
		fmt.Println("refused:", strings.Contains(answer.Body.String(), `"isError":true`))
	}
	// Output:
	// the server got {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":{"tenant_id":"acme"}}}
	// refused: false
	// refused: true
}
