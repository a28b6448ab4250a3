package upstream

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"sync"

	"mcp-gateway/internal/backend/bridge"
	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/clock"
	"mcp-gateway/policy"
)

// Options are the settings of a Pool. Each may be left nil.
type Options struct {
	Logger *slog.Logger
	Clock  clock.Clock
}

// A Pool holds what outlives a change of configuration: connections, held
// sessions, processes, and what is known of each replica's health. It is safe
// for concurrent use.
type Pool struct {
	logger   *slog.Logger
	clock    clock.Clock
	client   *http1.Client
	sessions *bridge.Pool
	// assertions makes its cache when an upstream first needs it.
	assertions func() *assertionCache

	mu           sync.Mutex             // guards the rest
	tlsConfigs   map[string]*tls.Config // by a digest of their settings
	replicas     map[string]*replica    // by URL
	replicaBytes int                    // an estimate
	swept        string                 // the folder of ephemeral homes that was swept last
}

// NewPool returns an empty Pool.
func NewPool(options Options) *Pool {
	p := &Pool{logger: cmp.Or(options.Logger, slog.Default()), clock: options.Clock, tlsConfigs: map[string]*tls.Config{}}
	if p.clock == nil {
		p.clock = clock.System{}
	}
	p.assertions = sync.OnceValue(newAssertionCache)
	p.client, p.sessions = http1.NewClient(p.logger), bridge.NewPool(p.logger, p.clock)
	return p
}

// Keep tells the pool which upstreams and tenants there are now. What was held
// for a tenant that is gone ends at once. What was held under settings that
// have changed ends after its calls. The first call also removes the ephemeral
// homes that a crash has left behind.
func (p *Pool) Keep(upstreams map[string]*Upstream, current *policy.Policy) {
	bridges := map[string]*bridge.Bridge{}
	for name, u := range upstreams {
		if u != nil && u.bridge != nil {
			bridges[name] = u.bridge
		}
		if u != nil && u.ephemeralHomes != "" {
			p.sweep(u.ephemeralHomes)
		}
	}
	p.sessions.Keep(bridges, current)
}

// sweep removes the abandoned homes in folder, unless it has just done so.
func (p *Pool) sweep(folder string) {
	p.mu.Lock()
	done := p.swept == folder
	p.swept = folder
	p.mu.Unlock()
	if done {
		return
	}
	removed, err := process.SweepHomes(folder)
	if removed > 0 {
		p.logger.Info("removed the ephemeral homes that an earlier run left behind", "count", removed)
	}
	if err != nil {
		p.logger.Error("cannot remove an ephemeral HOME; the next start tries again", "error", err)
	}
}

// Held counts the processes, and the sessions with HTTP servers, that p holds.
func (p *Pool) Held() (processes, sessions int) { return p.sessions.Count() }

// Close ends the held sessions, stops the processes, and waits for both.
func (p *Pool) Close() {
	p.sessions.Close()
	p.client.CloseIdle()
}
