package catalog

import (
	"context"
	"strings"
	"testing"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// A pager is a server with a page for each cursor, as JSON. The first page is under "".
type pager struct {
	pages  map[string]string
	onSend func(*backend.Request)
}

func (p pager) Send(_ context.Context, r *backend.Request) (*mcp.Answer, error) {
	if p.onSend != nil {
		p.onSend(r)
	}
	page, known := p.pages[string(rawjson.At(r.Message.Params, "cursor"))]
	if !known {
		return &mcp.Answer{Status: mcp.StatusOK, Message: jsonrpc.Failure(r.Message.ID, jsonrpc.CodeInvalidParams, "bad cursor", nil)}, nil
	}
	return &mcp.Answer{Status: mcp.StatusOK, Message: jsonrpc.Result(r.Message.ID, []byte(page))}, nil
}

func listed(t *testing.T, c *Client) string {
	var all []string
	for entry, err := range c.List(t.Context(), mcp.ListTools, 10) {
		if err != nil {
			entry = []byte("error")
		}
		all = append(all, string(entry))
	}
	return strings.Join(all, " ")
}

func TestPagingGoesOnWhileTheCursorIsNew(t *testing.T) {
	const first = `{"tools":[1],"nextCursor":""}`
	for name, test := range map[string]struct {
		pages map[string]string
		want  string
	}{
		"an empty cursor leads on":        {map[string]string{"": first, `""`: `{"tools":[2]}`}, "1 2"},
		"an empty cursor starts again":    {map[string]string{"": first, `""`: first}, "1"},
		"an empty cursor is refused":      {map[string]string{"": first}, "1"},
		"another cursor is refused":       {map[string]string{"": `{"tools":[1],"nextCursor":"a"}`}, "1 error"},
		"a null cursor":                   {map[string]string{"": `{"tools":[1],"nextCursor":null}`}, "1"},
		"a cursor that does not advance":  {map[string]string{"": `{"tools":[1],"nextCursor":"a"}`, `"a"`: `{"tools":[2],"nextCursor":"a"}`}, "1 2"},
		"cursors that go round in a ring": {map[string]string{"": `{"tools":[1],"nextCursor":"a"}`, `"a"`: `{"tools":[2],"nextCursor":"b"}`, `"b"`: `{"tools":[1],"nextCursor":"a"}`}, "1 2"},
	} {
		if got := listed(t, &Client{Backend: pager{pages: test.pages}}); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAPageIsGivenBackBeforeTheNextIsAskedFor(t *testing.T) {
	budget := limit.NewBudget(func() int { return 1 << 20 })
	server := pager{pages: map[string]string{"": `{"tools":[1],"nextCursor":"a"}`, `"a"`: `{"tools":[2]}`}}
	server.onSend = func(r *backend.Request) {
		if held := budget.Load().Held; held > 0 {
			t.Errorf("%d bytes are still held", held)
		}
		_ = r.Reservation.AwaitAnswer(t.Context(), 2<<20)
	}
	if got := listed(t, &Client{Backend: server, Reservation: budget.Reserve("acme")}); got != "1 2" {
		t.Errorf("got %q", got)
	}
}
