package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// cleanupTimeout bounds the sending of a cancellation, and the closing of a session.
const cleanupTimeout = 5 * time.Second

// errForgotten means that the server has lost the session, and did not run the request.
var errForgotten = errors.New("the upstream has forgotten the session")

// A link carries messages to one legacy session.
type link interface {
	// call returns the response to m. progress gets the params of each progress
	// notification for m, and reports whether it had use for them.
	call(ctx context.Context, from sender, m jsonrpc.Message, progress func(params []byte) bool) (jsonrpc.Message, error)
	notify(ctx context.Context, from sender, m jsonrpc.Message) error
	// close ends the session and the calls in it, and waits until it is gone.
	close()
}

// A sender says on whose behalf a message is sent, and under which configuration.
type sender struct {
	bridge    *Bridge
	caller    *policy.Caller
	requestID string
	// reservation is that of the call, and holds its answer.
	reservation *limit.Reservation
}

// A sessionID says whose a session is.
type sessionID struct {
	// slot is what only one session may have at a time. For a process, it is its HOME.
	slot string
	// settings is a digest of how a process was started. A call that needs other
	// settings in the same slot gets a new process once the old one has ended.
	settings string
	tenant   string
}

// A session is a link, and what the server said when it was opened.
type session struct {
	sessionID
	bridge *Bridge

	// These are set before ready is closed.
	ready      chan struct{}
	link       link
	initResult []byte
	version    string
	err        error

	// The pool's mutex guards these.
	users    int
	opened   time.Time
	lastUsed time.Time
	stopIdle func() bool
	retired  bool // it takes no new call
	ending   bool // it is being closed

	abort context.CancelCauseFunc // ends the opening
	gone  chan struct{}           // closed when the link is
}

func (s *session) serverInfo() []byte {
	if info := rawjson.At(s.initResult, "serverInfo"); rawjson.KindOf(info) == rawjson.Object {
		return info
	}
	return rawjson.Set([]byte(`{"version":"unknown"}`), "name", rawjson.Quote(s.bridge.Name))
}

// initialize makes the legacy handshake. It claims no capability, so the server has nothing to ask of a client.
func (s *session) initialize(ctx context.Context, from sender) error {
	request := jsonrpc.Request(s.bridge.pool.nextID(), mcp.Initialize, mcp.InitializeParams("{}"))
	response, err := s.link.call(ctx, from, request, func([]byte) bool { return false })
	if err != nil {
		return fmt.Errorf("initialize: %w", err)
	}
	if response.Error != nil {
		return fmt.Errorf("the server refused initialize: %.200s", response.Error)
	}
	s.initResult = response.Result
	s.version, _ = rawjson.Text(rawjson.At(s.initResult, "protocolVersion"))
	if !slices.Contains(mcp.LegacyVersions, s.version) {
		return fmt.Errorf("the server speaks the version %.40q, which the gateway cannot hold a session in", s.version)
	}
	return s.link.notify(ctx, from, jsonrpc.Request(nil, mcp.Initialized, nil))
}
