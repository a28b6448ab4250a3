package backend

import (
	"errors"
	"io"
	"time"

	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
)

// drainTimeout is how long the end of an answer is waited for after its last
// message, so that its connection can be used again.
const drainTimeout = 50 * time.Millisecond

// ErrNoResponse reports an answer that ended without a response.
var ErrNoResponse = errors.New("the answer ended without a response")

// AwaitResponse returns the response in an answer, and closes the answer. The
// messages that come before the response go to aside, which may be nil. The
// request must not have been sent with Passthrough.
func AwaitResponse(a *mcp.Answer, aside func(jsonrpc.Message)) (jsonrpc.Message, error) {
	defer a.Close()
	if a.Message.IsResponse() {
		return a.Message, nil
	}
	for a.Stream != nil {
		event, err := a.Stream.Next()
		switch m := event.Message; {
		case errors.Is(err, io.EOF):
			return m, ErrNoResponse
		case err != nil:
			return m, err
		case m.IsResponse():
			// Reading on would give the response's memory back to the budget while it is still in use.
			if len(m.Raw) <= limit.HeavySize {
				drain(a.Stream)
			}
			return m, nil
		case m.Raw != nil && aside != nil:
			aside(m)
		}
	}
	return jsonrpc.Message{}, ErrNoResponse
}

func drain(stream mcp.Stream) {
	defer time.AfterFunc(drainTimeout, stream.Close).Stop()
	for {
		if _, err := stream.Next(); err != nil {
			return
		}
	}
}

// Discard gives up a body that should be empty. The connection is kept only if
// it is. Anything in it could be a stray response, with the real answer still to come.
func Discard(body http1.Body) {
	defer time.AfterFunc(drainTimeout, func() { _ = body.Close() }).Stop()
	n, _ := body.Read(make([]byte, 1))
	finish(body, n == 0)
}

// AnswerServer returns the response to a server's own request, when the gateway is that server's client.
func AnswerServer(request jsonrpc.Message) jsonrpc.Message {
	if request.Method == mcp.Ping {
		return jsonrpc.Result(request.ID, []byte("{}"))
	}
	return jsonrpc.Failure(request.ID, jsonrpc.CodeMethodNotFound, "the gateway holds this session, and no client can be asked", nil)
}
