// Package upstream describes the MCP servers behind the gateway, and reaches them.
//
// A [Config] says where a server is, or how to start it, and what it is told
// about a caller. [Pool.New] compiles a Config into an [Upstream]. The [Pool]
// holds the connections, sessions and processes, so that they outlive a change
// of configuration.
//
// [Upstream.Do] takes a request and returns a stream of bytes, whatever kind of
// server is behind it. A server learns of the caller only what its Config says,
// and by default no two tenants use the same connection.
package upstream

import (
	"encoding/json"
	"time"

	"mcp-gateway/policy"
)

const (
	// DefaultTimeout is the longest silence while a call is answered.
	DefaultTimeout = 5 * time.Minute
	// DefaultIdle is how long a held session or a process is kept without a call.
	DefaultIdle = 10 * time.Minute
)

// A Config describes one upstream. The fields follow the keys of the policy
// file, where they are documented. URLs, Command, Dir and the values of Headers
// and Env are templates.
type Config struct {
	Name              string
	URLs              []string
	Host              string
	Headers           []Header
	NoIdentityHeaders bool
	Assertion         *AssertionConfig
	Timeout           time.Duration
	// SharedConnections lets tenants take turns on the same connections. A
	// server that loses its place on a connection can then show one tenant's
	// call or answer to another. By default, a connection serves one tenant.
	SharedConnections bool
	// TenantConnections asks for the default, and overrides SharedConnections.
	TenantConnections bool
	TLS               TLSConfig

	// Held has the gateway keep a session for each caller. A Command implies it.
	Held bool
	Idle time.Duration
	// SSE says that the server speaks the HTTP+SSE transport of 2024-11-05. It implies Held.
	SSE bool

	Command   []string
	PerCaller bool
	Dir       string
	Env       map[string]string
	// Ephemeral gives each process a fresh HOME, which is removed when it stops.
	Ephemeral bool
}

// A TLSConfig says whom to trust, and with which certificate to call. The
// zero value trusts the system's roots.
type TLSConfig struct{ CAFile, CertFile, KeyFile, ServerName string }

// A Header is one header line.
type Header struct{ Name, Value string }

// An AssertionConfig describes the JWT that vouches for the caller. Strings in
// its claims are templates.
type AssertionConfig struct {
	Header   string
	Audience string
	Claims   json.RawMessage
	Extra    []ExtraClaims
}

// ExtraClaims are laid over the assertions of some callers.
type ExtraClaims struct {
	Who    policy.Who
	Claims json.RawMessage
}
