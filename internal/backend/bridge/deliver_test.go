package bridge

import (
	"log/slog"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// Whatever a server prints, a call gets only a well-formed response with its own id.
func FuzzDeliver(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":7,"result":{}}`, `{"jsonrpc":"2.0","id":"7","error":{}}`, `{"jsonrpc":"2.0","id":8,"result":{}}`,
		"{\"result\":\"\xe9\",\"jsonrpc\":\"2.0\",\"id\":7.0}", `x{"jsonrpc":"2.0","id":7`, `"id": 7,`, `{"id":`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		l := newMux("server", nil, slog.New(slog.DiscardHandler), clock.NewFake(time.Time{}), hooks{died: func(error) {}})
		defer l.end()
		w := &waiter{id: "7", timeout: time.Minute, progress: func([]byte) bool { return true }, outcome: make(chan outcome, 1)}
		l.addWaiter(w)
		if err := l.receive(line); err != nil || len(w.outcome) == 0 {
			return
		}
		if got := <-w.outcome; got.err == nil {
			m, err := jsonrpc.Split(got.response.Raw)
			if err != nil || rawjson.Check(m.Raw) != nil || !m.IsResponse() || idKey(m.ID) != "7" {
				t.Errorf("the call 7 got %q", got.response.Raw)
			}
		}
	})
}

func TestOnlyJunkInTheShapeOfAResponseNamesACall(t *testing.T) {
	for junk, want := range map[string]string{
		`ok{"id":7,"jsonrpc":"2.0","result":{"id":8,"method":"GET"}}`:             "7",
		`ok{"result":{"id":8,"method":"GET"},"id":7,"jsonrpc":"2.0"}`:             "7",
		`received: {"id":7,"jsonrpc":"2.0","method":"tools/call","params":{}}`:    "",
		`received: {"method":"tools/call","params":{},"jsonrpc":"2.0","id":7}`:    "",
		`{'id': 7, 'jsonrpc': '2.0', 'method': 'tools/call', 'params': {'a': 1}}`: "",
		`searching for jsonrpc "id":7`:                                            "",
		`{"level":"error","context":{},"id":7}`:                                   "",
	} {
		if got := likelyResponseID([]byte(junk)); got != want {
			t.Errorf("%s: got the id %q, want %q", junk, got, want)
		}
	}
}
