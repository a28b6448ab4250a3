package upstream_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"mcp-gateway/authn"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

// This example calls a server for a caller of the tenant acme. The server is
// told the tenant in a header that the Config names.
func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"org":%q}}`, r.Header.Get("X-Org"))
	}))
	defer server.Close()

	pool := upstream.NewPool(upstream.Options{})
	defer pool.Close()
	notes, err := pool.New(upstream.Config{
		Name:    "notes",
		URLs:    []string{server.URL},
		Headers: []upstream.Header{{Name: "X-Org", Value: "{tenant}"}},
	}, upstream.Environment{})
	if err != nil {
		log.Panic(err)
	}

	rules, _ := policy.Compile(policy.Config{Tenants: []policy.TenantConfig{{ID: "acme"}}})
	caller, _ := rules.Settle(&authn.Identity{Issuer: authn.StaticIssuer, Subject: "dev-1", Tenants: []string{"acme"}}, "")
	response, err := notes.Do(policy.NewContext(context.Background(), caller), &upstream.Request{
		Method: http.MethodPost,
		Body:   []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`),
	})
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Println(response.Status, string(body))
	// Output: 200 {"jsonrpc":"2.0","id":1,"result":{"org":"acme"}}
}
