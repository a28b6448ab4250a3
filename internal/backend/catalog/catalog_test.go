package catalog

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/policy"
)

// A lister is a backend with one tool, whose header may depend on the caller.
type lister func(*policy.Caller) (header string)

func (l lister) Send(_ context.Context, r *backend.Request) (*mcp.Answer, error) {
	result := `{"tools":[{"name":"t","inputSchema":{"properties":{"a":{"x-mcp-header":"` + l(r.Caller) + `"}}}}]}`
	return &mcp.Answer{Status: mcp.StatusOK, Message: jsonrpc.Result(r.Message.ID, []byte(result))}, nil
}

// listFor has many callers each call the tool once, and returns how many lists are then kept.
func listFor(t *testing.T, callers int, server lister) (lists int) {
	t.Helper()
	c := New(time.Now)
	for i := range callers {
		caller := &policy.Caller{Caller: authn.Caller{Subject: fmt.Sprint(i), Tenant: "acme"}}
		mirrors, known, err := c.Mirrors(t.Context(), NewKey(0, "main", caller), &Client{Backend: server, Caller: caller, Version: mcp.ModernVersion}, "t")
		if err != nil || !known || !strings.EqualFold(mirrors[0].Header, mcp.HeaderParamPrefix+server(caller)) {
			t.Fatalf("caller %d: %.100v, %v, %v", i, mirrors, known, err)
		}
	}
	c.lists.CleanUp()
	return c.lists.EstimatedSize()
}

func TestCallersWhoAreShownTheSameListShareOneCopy(t *testing.T) {
	if lists := listFor(t, 100, func(*policy.Caller) string { return "A" }); lists != 1 {
		t.Errorf("%d lists are kept", lists)
	}
}

func TestListsAreBoundedInBytes(t *testing.T) {
	const size = 1 << 20
	long := strings.Repeat("x", size)
	if lists := listFor(t, 2*maxListBytes/size, func(c *policy.Caller) string { return c.Subject + long }); lists > maxListBytes/size {
		t.Errorf("%d lists are kept", lists)
	}
}
