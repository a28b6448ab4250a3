package upstream

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"mcp-gateway/policy"
)

func TestDoWritesAHeldSessionsMessagesAsAServerWould(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m struct{ ID json.RawMessage }
		if json.NewDecoder(r.Body).Decode(&m) != nil || m.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s}}`+"\n\n", m.ID)
		fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25"}}`+"\n\n", m.ID)
	}))
	defer server.Close()
	u := compile(t, Config{URLs: []string{server.URL}, Held: true})
	const response = `{"jsonrpc":"2.0","id":"a","result":{"protocolVersion":"2025-11-25"}}`
	for _, row := range []struct{ method, body, want string }{
		{"POST", `{"jsonrpc":"2.0","id":"a","method":"tools/list"}`, "200 application/json " + response},
		{"POST", `{"jsonrpc":"2.0","id":"a","method":"tools/list","params":{"_meta":{"progressToken":"p"}}}`, "200 text/event-stream " +
			"event: message\ndata: " + `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p"}}` + "\n\n" +
			"event: message\ndata: " + response + "\n\n"},
		{"POST", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, "202  "},
		{"POST", `{"id":1}`, "400 application/json " + `{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"jsonrpc must be \"2.0\""}}`},
		{"GET", ``, "405  "},
	} {
		request := &Request{Method: row.method, Body: []byte(row.body), Header: []Header{{"Accept", "application/json, text/event-stream"}}}
		got, err := u.Do(policy.NewContext(t.Context(), callerIn("acme")), request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(got.Body)
		got.Body.Close()
		if text := fmt.Sprint(got.Status, " ", got.ContentType, " ", string(body)); text != row.want || err != nil {
			t.Errorf("%s: got %s, %v\nwant %s", row.body, text, err, row.want)
		}
	}
}
