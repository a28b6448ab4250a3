// Package gatewaytest runs a real gateway on loopback for a test, with an
// OpenID provider and an upstream that records what reaches it.
package gatewaytest

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/clock"
	"mcp-gateway/proxy"
)

// Patience is how long a test waits for what should happen at once. It only
// turns a hang into a failure.
const Patience = time.Minute

// Audience is the aud of the provider's tokens.
const Audience = "mcp-gateway"

// Base starts a policy file that trusts the provider and admits any tenant.
// A test adds upstreams and routes.
const Base = `
version: 1
auth:
  issuers:
    - {url: "${ISSUER}", audience: mcp-gateway}
tenants:
  "*": {}
`

// Options are all optional.
type Options struct {
	// Clock is the time of the gateway and of a provider that Start starts.
	Clock *clock.Fake
	// OnClock, if set, runs whenever the gateway uses Clock. A test can inject a fault there.
	OnClock func()
	// Env is what the file can name as ${VAR}, beside ISSUER and UPSTREAM.
	Env map[string]string
	// Files are written beside the policy file.
	Files map[string]string
	// Provider and Upstream default to new ones, if the file names ${ISSUER} and ${UPSTREAM}.
	Provider *provider.Server
	Upstream *Upstream
	// DiscardAudit is for load, where the lines would only fill memory.
	DiscardAudit bool
}

// A Gateway serves until Stop or the end of its test.
type Gateway struct {
	URL      string // where it listens, whatever public_url says
	File     string // the policy file, in a folder of its own
	Proxy    *proxy.Gateway
	Provider *provider.Server
	Upstream *Upstream
	// Stop shuts the gateway down as a signal would, and waits for it.
	Stop func()

	t          testing.TB
	transport  *http.Transport
	audit, log *lines
}

// Start serves the policy file on a free port.
func Start(t testing.TB, file string, options Options) *Gateway {
	t.Helper()
	dir := t.TempDir()
	g := &Gateway{
		File: filepath.Join(dir, "gateway.yaml"), Provider: options.Provider, Upstream: options.Upstream,
		t: t, audit: newLines(), log: newLines(),
		transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 256},
	}
	check(t, os.WriteFile(g.File, []byte(file), 0o600))
	for name, content := range options.Files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	if g.Provider == nil && strings.Contains(file, "${ISSUER}") {
		g.Provider = StartProvider(t, options.Clock)
	}
	if g.Upstream == nil && strings.Contains(file, "${UPSTREAM}") {
		g.Upstream = StartUpstream(t)
	}

	settings := proxy.Options{
		File: g.File, Audit: g.audit, LookupEnv: g.lookup(options.Env),
		Logger: slog.New(slog.NewTextHandler(g.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	if options.OnClock != nil {
		settings.Clock = hookedClock{options.Clock, options.OnClock}
	} else if options.Clock != nil {
		settings.Clock = options.Clock
	}
	if options.DiscardAudit {
		settings.Audit = io.Discard
	}
	var err error
	g.Proxy, err = proxy.New(settings)
	check(t, err)
	g.serve()
	return g
}

type hookedClock struct {
	clock.Clock
	hook func()
}

func (c hookedClock) Now() time.Time {
	c.hook()
	return c.Clock.Now()
}

func (c hookedClock) AfterFunc(d time.Duration, f func()) func() bool {
	c.hook()
	return c.Clock.AfterFunc(d, f)
}

func (g *Gateway) lookup(env map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := env[name]
		switch {
		case !ok && name == "ISSUER" && g.Provider != nil:
			return g.Provider.URL(), true
		case !ok && name == "UPSTREAM" && g.Upstream != nil:
			return g.Upstream.URL, true
		}
		return value, ok
	}
}

func (g *Gateway) serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(g.t, err)
	g.URL = "http://" + listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- g.Proxy.Serve(ctx, listener) }()
	g.Stop = sync.OnceFunc(func() {
		g.transport.CloseIdleConnections()
		cancel()
		if err := <-served; err != nil {
			g.t.Errorf("Serve: %v", err)
		}
		if err := g.Proxy.Close(); err != nil {
			g.t.Errorf("Close: %v", err)
		}
		g.transport.CloseIdleConnections()
	})
	g.t.Cleanup(func() {
		if g.Stop(); g.t.Failed() {
			g.t.Logf("the gateway's log:\n%s", g.Log())
		}
	})
}

// StartProvider serves an OpenID provider until the test ends. now may be nil.
func StartProvider(t testing.TB, now *clock.Fake) *provider.Server {
	t.Helper()
	options := provider.Options{Audience: Audience}
	if now != nil {
		options.Now = now.Now
	}
	p, err := provider.Start(options)
	check(t, err)
	t.Cleanup(p.Close)
	return p
}

// Await returns the next value of a channel, or fails the test.
func Await[T any](t testing.TB, what string, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
