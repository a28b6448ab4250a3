package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// farewellTimeout bounds a cancellation, and the closing of a session.
const farewellTimeout = 5 * time.Second

// errForgotten means that the server has lost the session, and did not run the request.
var errForgotten = errors.New("the upstream has forgotten the session")

// A link carries messages to one legacy session.
type link interface {
	// call returns the response to m. progress gets the params of its progress
	// notifications, and says whether it had use for them.
	call(ctx context.Context, v via, m jsonrpc.Message, progress func(params []byte) bool) (jsonrpc.Message, error)
	notify(ctx context.Context, v via, m jsonrpc.Message) error
	// close ends the session and the calls in it, and waits until it is gone.
	close()
}

// A via is on whose behalf a message is sent, under which configuration.
type via struct {
	upstream  *Upstream
	caller    *policy.Caller
	requestID string
}

// A session is a link, and what the server said when it was opened.
type session struct {
	sessionID
	upstream *Upstream

	// These are set before ready is closed.
	ready    chan struct{}
	link     link
	greeting []byte
	version  string
	err      error

	// These are guarded by the mutex of sessions.
	users    int
	opened   time.Time
	lastUsed time.Time
	stopIdle func() bool
	retired  bool
	ending   bool

	abort context.CancelCauseFunc // ends the opening
	gone  chan struct{}
}

// A sessionID says whose a session is. One session at a time has a slot.
// A process whose content is not what a call needs gives way to another.
type sessionID struct {
	slot, content string
	tenant        string
}

// nextID is unique across sessions, so that a response which strays into another is known for what it is.
func (s *session) nextID() []byte { return rawjson.Integer(s.upstream.pool.lastID.Add(1)) }

func (s *session) serverInfo() []byte {
	if info := rawjson.At(s.greeting, "serverInfo"); rawjson.KindOf(info) == rawjson.Object {
		return info
	}
	return rawjson.Set([]byte(`{"version":"unknown"}`), "name", rawjson.Quote(s.upstream.name))
}

// handshake claims no capability, so the server has nothing to ask of a client.
func (s *session) handshake(ctx context.Context, v via) error {
	params := `{"protocolVersion":"` + legacyVersions[0] + `","capabilities":{},"clientInfo":{"name":"mcp-gateway","version":"1"}}`
	response, err := s.link.call(ctx, v, jsonrpc.Request(s.nextID(), "initialize", []byte(params)), func([]byte) bool { return false })
	if err != nil {
		return fmt.Errorf("initialize: %w", err)
	}
	if response.Error != nil {
		return fmt.Errorf("the server refused initialize: %.200s", response.Error)
	}
	s.greeting = response.Result
	if s.version, _ = rawjson.Text(rawjson.At(s.greeting, "protocolVersion")); !slices.Contains(legacyVersions, s.version) {
		return fmt.Errorf("the server speaks the version %.40q, which the gateway cannot hold a session in", s.version)
	}
	return s.link.notify(ctx, v, jsonrpc.Request(nil, "notifications/initialized", nil))
}

// answerServer returns the response to a server's own request.
func answerServer(request jsonrpc.Message) jsonrpc.Message {
	if request.Method == "ping" {
		return jsonrpc.Message{Raw: jsonrpc.Result(request.ID, []byte("{}"))}
	}
	return jsonrpc.Message{Raw: jsonrpc.Failure(request.ID, jsonrpc.CodeMethodNotFound, "the gateway holds this session, and no client can be asked", nil)}
}
