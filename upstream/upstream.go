package upstream

import (
	"cmp"
	"crypto/ecdsa"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/bridge"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// These are errors of [Upstream.Do], and of reading a response's body.
var (
	// ErrTimeout means that the upstream was silent for longer than Config.Timeout.
	ErrTimeout = backend.ErrTimeout
	// ErrReplicaGone means that a session or task is lost with its replica.
	ErrReplicaGone = backend.ErrReplicaGone
	// ErrBusy means that a limit on sessions, processes or calls is reached.
	ErrBusy = backend.ErrBusy
)

// An Environment is what an upstream needs from the rest of a configuration.
type Environment struct {
	// Policy resolves the Who of an assertion's extra claims.
	Policy *policy.Policy
	// Issuer and SigningKey make assertions.
	Issuer     string
	SigningKey *ecdsa.PrivateKey
	// MaxAnswer bounds what is decompressed or held in memory, in bytes.
	MaxAnswer int
	// MaxResult bounds all that one held call may stream back, in bytes.
	MaxResult int
	// StateDir holds the HOME of each process.
	StateDir                string
	Processes, HeldSessions Capacity
}

// A Capacity is how many there may be at once, over all upstreams. Zero is no limit.
type Capacity struct{ Total, PerTenant int }

// backendHandle gives the gateway's engine an Upstream's backend, without a public name for it.
type backendHandle = backend.Handle

// An Upstream is a compiled Config. It never changes, and is safe for concurrent use.
type Upstream struct {
	backendHandle
	identity *identity
	// server is nil for a command.
	server *httpServer
	// Unless held is set, bridge serves only the calls that come through a combined route.
	bridge *bridge.Bridge
	held   bool
	// ephemeralHomes is the folder for the ephemeral homes of all upstreams.
	ephemeralHomes string
}

// New compiles config. It connects to nothing and starts nothing.
func (p *Pool) New(config Config, env Environment) (*Upstream, error) {
	u, err := p.compile(config, env)
	if err != nil {
		return nil, fmt.Errorf("upstream %s: %w", config.Name, err)
	}
	return u, nil
}

func (p *Pool) compile(config Config, env Environment) (_ *Upstream, err error) {
	u := &Upstream{}
	// Without a StateDir, a folder of this name may be somebody else's, and must not be swept.
	if env.StateDir != "" || config.Ephemeral {
		u.ephemeralHomes = filepath.Join(env.StateDir, "ephemeral-homes")
	}
	if u.identity, err = newIdentity(config, env, p); err != nil {
		return nil, err
	}
	held := bridge.Config{
		Name: config.Name, Fingerprint: config.fingerprint(), SSE: config.SSE,
		Timeout: cmp.Or(config.Timeout, DefaultTimeout), Idle: cmp.Or(config.Idle, DefaultIdle),
		Limits: backend.Limits{Answer: cmp.Or(env.MaxAnswer, math.MaxInt32), Result: cmp.Or(env.MaxResult, math.MaxInt32)},
	}
	if len(config.Command) > 0 {
		held.Capacity = bridge.Capacity(env.Processes)
		held.Command, err = newCommand(config, env)
		if config.Ephemeral {
			held.EphemeralHomes = u.ephemeralHomes
		}
	} else {
		u.server, err = p.newHTTPServer(config, u.identity, held.Limits)
		held.Capacity, held.Server = bridge.Capacity(env.HeldSessions), u.server
	}
	if err != nil {
		return nil, err
	}
	u.bridge, u.held = p.sessions.NewBridge(held), config.Held || config.SSE || config.Command != nil
	if u.held {
		u.backendHandle = backend.NewHandle(u.bridge, u.bridge)
	} else {
		u.backendHandle = backend.NewHandle(&backend.HTTP{Transport: u.server, Limits: held.Limits}, u.bridge)
	}
	return u, nil
}

// fingerprint changes with any setting that a held session depends on. It leaves
// out the assertion, for two reasons: the asserted claims are part of each
// session's own key, and its rules carry line numbers, which any edit can move.
func (c Config) fingerprint() string {
	c.Assertion = nil
	return seal.Digest(fmt.Sprintf("%#v", c))
}

// Held reports whether the gateway holds the session, so that clients see a stateless server.
func (u *Upstream) Held() bool { return u.held }

// Asserted returns the claims that an assertion makes of c, apart from its
// times. It is nil if there is no assertion, or if c lacks a value for it.
func (u *Upstream) Asserted(c *policy.Caller) json.RawMessage {
	if u.identity.assertion == nil {
		return nil
	}
	claims, _ := u.identity.assertion.claims(c)
	return claims
}
