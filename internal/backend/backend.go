// Package backend is the way out of the gateway: a [Backend] takes a [Request]
// that the policy has allowed, and gives the server's answer back as messages.
//
// [HTTP] is the Backend of a server that speaks Streamable HTTP. Package bridge
// has the Backend of held sessions and stdio servers. Beneath them, http1 keeps
// the connections and process runs the children. Package catalog lists a
// server's tools through any Backend.
package backend

import (
	"context"
	"errors"
	"fmt"

	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/policy"
)

// A Backend reaches one upstream server.
type Backend interface {
	// Send returns once the answer begins. It never sends again a request that
	// may have arrived. Ending ctx also ends an answer that is still being read.
	Send(ctx context.Context, r *Request) (*mcp.Answer, error)
}

// Func makes a Backend of a function.
type Func func(ctx context.Context, r *Request) (*mcp.Answer, error)

// Send implements Backend.
func (f Func) Send(ctx context.Context, r *Request) (*mcp.Answer, error) { return f(ctx, r) }

// Held is a Backend that holds the sessions itself. Neither of its other methods opens one.
type Held interface {
	Backend
	// SessionKey returns the same key for all callers and configurations that one session can serve.
	SessionKey(c *policy.Caller) (string, error)
	// Watch calls changed whenever the server says, in a session that serves c, that
	// a list has changed. It does so until stop is called. changed must not block.
	Watch(c *policy.Caller, changed func(*mcp.ChangingList)) (stop func())
}

// A Place is where a message is about to be sent: one replica, one held session or one process.
type Place struct {
	ID string
	// Changes grows each time that the server says there that its tools have changed.
	Changes int64
	// Backend reaches this place and no other.
	Backend Backend
	// Caller is that of the request, with the credential that it carries.
	Caller *policy.Caller
}

// A Request is what the gateway has decided to send. It is built from scratch,
// and never copied from the client's.
type Request struct {
	Caller    *policy.Caller
	RequestID string
	Verb      mcp.Verb
	Message   jsonrpc.Message
	// Header is the protocol's own headers, apart from the session's.
	Header []mcp.Header
	// Session is the server's own id of the session. Replica is where the session, or a task, lives.
	Session, Replica string
	// Endpoint is where a server of the old SSE transport takes messages, as a
	// reference from its URL. One on another origin is refused.
	Endpoint string
	// Reservation is the call's part of the budget, which the answer is read into. It may be nil.
	Reservation *limit.Reservation
	// Endless marks a stream that may be silent for as long as it likes.
	Endless bool
	// Passthrough says that nothing will edit the answer, so it may come as raw
	// bytes. Otherwise each of its messages has passed rawjson.Check.
	Passthrough bool

	// Vet, if set, is asked about each place before the message is sent there. Its error fails the call.
	Vet func(context.Context, Place) error
	// Via is the path of the combined route that the client called, if it did.
	Via string
	// ListChanged has a held session's handshake say that clients can hear of changed lists.
	ListChanged bool
}

// AnswerCopies is how many times its size is reserved for an answer that is
// read whole. A filter needs the rest for its working copies.
const AnswerCopies = 4

// HeaderValue returns the value of a header, and whether r has it.
func (r *Request) HeaderValue(name string) (value string, ok bool) {
	return mcp.HeaderValue(r.Header, name)
}

// These are the errors of Send, and of reading an answer, that callers tell apart.
var (
	ErrTimeout = http1.ErrTimeout
	// ErrBusy means that a limit on sessions, processes or calls is reached.
	ErrBusy = errors.New("the upstream is at its limit")
	// ErrReplicaGone means that a session or task is lost with its replica.
	ErrReplicaGone = errors.New("the replica that held the session is gone")
	// ErrCut means that the connection failed in the middle of an answer.
	ErrCut = errors.New("the answer was cut short")
)

// An InvalidError describes an answer that fails its checks, or cannot be
// checked, and so is not passed on. Its text holds none of the answer's data.
type InvalidError struct{ error }

// Invalid marks err as an InvalidError.
func Invalid(err error) error { return InvalidError{err} }

// A StatusError is an HTTP status that must not be passed on to a client.
type StatusError int

// ErrUnauthorized is a 401. The server has not acted on the request, so it may be sent again with another credential.
const ErrUnauthorized StatusError = 401

func (e StatusError) Error() string { return fmt.Sprintf("the upstream answered %d", int(e)) }

// A Handle lets a type of a public package carry its Backends without exporting
// names for them. The type embeds the Handle under an unexported alias, and [Of]
// and [HeldOf] take them out again.
type Handle struct {
	configured Backend
	held       Held
}

// NewHandle returns the Handle of an upstream. configured is the Backend that its
// settings ask for, and held the one that holds the session in any case.
func NewHandle(configured Backend, held Held) Handle { return Handle{configured, held} }

func (h Handle) handle() Handle { return h }

// Of returns the configured Backend of a value that embeds a Handle, such as an *upstream.Upstream.
func Of(carrier interface{ handle() Handle }) Backend { return carrier.handle().configured }

// HeldOf is Of for the Backend that holds the session.
func HeldOf(carrier interface{ handle() Handle }) Held { return carrier.handle().held }
