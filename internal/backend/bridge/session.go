package bridge

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/policy"
)

// cleanupTimeout bounds the sending of a cancellation, and the closing of a session.
const cleanupTimeout = 5 * time.Second

// errForgotten means that the server has lost the session, and did not run the request.
var errForgotten = errors.New("the upstream has forgotten the session")

// errExpired means that the server has lost the session, and may have run the request.
var errExpired = errors.New("the upstream has lost the session")

// sessionRequestID is the request id of what the gateway sends for a session, and not for one call.
const sessionRequestID = "session"

// A link carries messages to one session.
type link interface {
	// call returns the response to m. progress gets the params of each progress
	// notification for m, and reports whether it had use for them.
	call(ctx context.Context, from sender, m jsonrpc.Message, progress func(params []byte) bool) (jsonrpc.Message, error)
	notify(ctx context.Context, from sender, m jsonrpc.Message) error
	// close ends the session and the calls in it, and waits until it is gone.
	close()
}

// within returns a context that ends with either ctx or lifetime.
func within(ctx, lifetime context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// A sender says on whose behalf a message is sent, and under which configuration.
type sender struct {
	bridge    *Bridge
	caller    *policy.Caller
	requestID string
	// reservation is that of the call, and holds its answer.
	reservation *limit.Reservation
	// vet, if set, is the Vet of the HTTP request that carries the call.
	vet func(context.Context, backend.Place) error
}

// token returns the value of the credential that the sender carries, or "".
func (from sender) token() string {
	if credential := attached.Of(from.caller); credential != nil {
		return credential.Value
	}
	return ""
}

// A sessionID says whose a session is.
type sessionID struct {
	// slot is what only one session may have at a time. For a process, it is its HOME.
	slot string
	// settings is a digest of how a process was started, or the id of an HTTP session's credential.
	// A call that needs other settings in the same slot gets a new session once the old one has ended.
	settings string
	// credential is the id of a process's credential, if it has one.
	credential string
	tenant     string
}

// A session is a link, and what the server said when it was opened.
type session struct {
	sessionID
	bridge *Bridge
	// openedWith is the token of the call that opened the session.
	openedWith string
	// serial differs for each session, and toolChanges counts the times that the server said that its tools have changed.
	serial      string
	toolChanges atomic.Int64

	// These are set before ready is closed.
	ready   chan struct{}
	link    link
	profile mcp.Profile // its Version is that of the session, also in the modern era
	err     error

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
