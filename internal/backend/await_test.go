package backend

import (
	"errors"
	"io"
	"strings"
	"testing"

	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
)

// A fixedBody is a response's body that needs no connection.
type fixedBody struct {
	io.ReadCloser
	released bool
}

func (b *fixedBody) Release() { b.released = true }

func answerOf(t *testing.T, events string) (*mcp.Answer, *fixedBody) {
	t.Helper()
	body := &fixedBody{ReadCloser: io.NopCloser(strings.NewReader(events))}
	response := &http1.Response{Status: 200, ContentType: "Text/Event-Stream; charset=utf-8", Length: -1, Body: body}
	request := &Request{Verb: mcp.Post, Message: jsonrpc.Request([]byte("1"), mcp.Ping, nil)}
	answer, err := (&HTTP{Limits: Limits{Answer: 99, Result: 999}}).Read(t.Context(), request, &Response{Response: response})
	if err != nil {
		t.Fatal(err)
	}
	return answer, body
}

func TestAwaitResponseSetsOtherMessagesAside(t *testing.T) {
	const start = "id: 0\ndata:\n\n" + `data: {"jsonrpc":"2.0","method":"n"}` + "\n\n"
	aside := ""
	answer, body := answerOf(t, start+`data: {"jsonrpc":"2.0","id":1,"result":7}`)
	m, err := AwaitResponse(answer, func(m jsonrpc.Message) { aside += m.Method })
	if err != nil || string(m.Result) != "7" || aside != "n" || !body.released {
		t.Errorf("result %s, aside %q, %v, released %v", m.Result, aside, err, body.released)
	}
	answer, body = answerOf(t, start)
	if _, err := AwaitResponse(answer, nil); !errors.Is(err, ErrNoResponse) || body.released {
		t.Errorf("without a response: %v, released %v", err, body.released)
	}
}
