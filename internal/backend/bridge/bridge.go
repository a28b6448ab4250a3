// Package bridge is the Backend of held sessions and stdio servers.
//
// A [Bridge] plays a stateless server of either era, in front of a session that
// the gateway itself holds. The session is reached by a link, which is Streamable
// HTTP, the old SSE transport, or the pipes of a process. Each call goes into the
// session under an id of the gateway's, and its messages come back under the
// client's. A [Pool] holds the sessions, and outlives changes of configuration.
package bridge

import (
	"cmp"
	"context"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// A Config describes the sessions of one upstream.
type Config struct {
	Name string
	// Fingerprint changes with any setting that a session depends on.
	Fingerprint string
	// Timeout is the longest silence during a call, and Idle how long a session is kept without one.
	Timeout, Idle time.Duration
	Limits        backend.Limits
	Capacity      Capacity
	// EphemeralHomes, if set, is the folder in which each process gets a fresh HOME.
	EphemeralHomes string

	// Exactly one of these is set.
	Server  Server
	Command Command
	// SSE says that Server speaks the HTTP+SSE transport of 2024-11-05.
	SSE bool
}

// A Capacity is how many sessions of one kind there may be, over all upstreams. Zero is no limit.
type Capacity struct{ Total, PerTenant int }

// A Server is an upstream that is reached over HTTP.
type Server interface {
	backend.Transport
	// Told returns all that the server is told of a caller, and where it is
	// reached for that caller. It leaves out what changes with time.
	Told(c *policy.Caller) ([]string, error)
}

// A Command is an upstream that is a process.
type Command interface {
	// Spec returns what to run for a caller, and the lasting HOME of the process's
	// owner. The bridge adds HOME to the environment, and uses it for an empty Dir.
	Spec(c *policy.Caller) (spec process.Spec, home string, err error)
	// NeedsCredential reports whether the process must not be started for a caller who carries none.
	NeedsCredential() bool
	// Identity returns what to tell the process of a caller in _meta, or nil.
	Identity(c *policy.Caller, requestID string) []byte
}

// A Bridge is the Backend of one upstream under one configuration.
type Bridge struct {
	Config
	pool *Pool
	// superseded says that a later configuration is served. The pool's mutex guards it.
	superseded bool
}

// NewBridge starts nothing: a session is opened by its first call.
func (p *Pool) NewBridge(config Config) *Bridge {
	if config.SSE {
		config.Capacity = Capacity{
			Total:     min(p.standing.Total, cmp.Or(config.Capacity.Total, p.standing.Total)),
			PerTenant: min(p.standing.PerTenant, cmp.Or(config.Capacity.PerTenant, p.standing.PerTenant)),
		}
	}
	return &Bridge{Config: config, pool: p}
}

func (b *Bridge) kind() kind {
	switch {
	case b.isProcess():
		return processKind
	case b.SSE:
		return sseKind
	}
	return httpKind
}

func (b *Bridge) isProcess() bool { return b.Command != nil }

// A dialer makes a link.
type dialer func(ctx context.Context, from sender, on hooks) (link, error)

// hooks is how a link tells its session what happens outside of calls.
type hooks struct {
	// died is called if the link ends by itself.
	died func(error)
	// notified gets the method of each notification that is no call's progress. It does not block.
	notified func(method string)
}

// plan says which session serves a sender, and how to open it.
func (b *Bridge) plan(from sender) (sessionID, dialer, error) {
	c := from.caller
	if b.isProcess() {
		return b.planProcess(c, from.reservation)
	}
	// A server may remember what it was told at the handshake, so a caller
	// whose roles have changed gets another session.
	told, err := b.Server.Told(c)
	id := sessionID{slot: seal.Digest(append(told, b.Fingerprint, c.Issuer, c.Subject, c.Tenant)...), tenant: c.Tenant}
	if credential := attached.Of(c); credential != nil {
		id.settings = credential.ID // another account needs another session, and a refreshed token does not
	}
	reservation := from.reservation
	return id, func(ctx context.Context, from sender, on hooks) (link, error) {
		if b.SSE {
			return b.dialSSE(ctx, from, reservation.Sibling(), on)
		}
		return newHTTPLink(reservation.Sibling(), on.notified), nil
	}, err
}

func (b *Bridge) planProcess(c *policy.Caller, reservation *limit.Reservation) (sessionID, dialer, error) {
	spec, home, err := b.Command.Spec(c)
	id := sessionID{slot: home, settings: seal.Digest(b.Fingerprint, spec.Dir, seal.Digest(spec.Command...), seal.Digest(spec.Env...)), tenant: c.Tenant}
	if b.EphemeralHomes != "" {
		// These processes share no HOME, so those of one owner need not take turns.
		id.slot = seal.Digest(home, id.settings)
	}
	credential := attached.Of(c)
	if credential != nil {
		// The slot is the same with any credential, so that a new one replaces the process.
		without, _, _ := b.planProcess(attached.With(c, nil), nil)
		id.slot, id.credential = without.slot, credential.ID
	}
	return id, func(_ context.Context, _ sender, on hooks) (link, error) {
		if credential == nil && b.Command.NeedsCredential() {
			return nil, attached.ErrMissing
		}
		logger := credential.HideIn(b.pool.logger).With("upstream", b.Name, "tenant", c.Tenant)
		child, cleanUp, err := b.launch(spec, home, logger)
		if err != nil {
			return nil, err
		}
		logger = logger.With("pid", child.ID())
		logger.Info("started a process")
		return processLink{newStdioLink(child, b.Limits.Answer, reservation.Sibling(), logger, b.pool.clock, on), cleanUp}, nil
	}, err
}
