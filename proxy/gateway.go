// Package proxy is the gateway: an http.Handler that authenticates each
// request, applies the policy file to it, and forwards what is allowed.
//
// The way of a request is the function pipeline, in pipeline.go.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/observe/audit"
	"mcp-gateway/internal/observe/telemetry"
	"mcp-gateway/upstream"
)

// Options are the settings of a Gateway. Only File is required.
type Options struct {
	// File is the path of the policy file.
	File string
	// Content, if not nil, is used in place of what the file holds.
	Content []byte
	// LookupEnv expands ${VAR}; default os.LookupEnv.
	LookupEnv func(name string) (string, bool)
	// Audit takes the audit lines unless the file sets audit.path; default os.Stdout.
	Audit io.Writer
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Clock stands in for time in tests.
	Clock clock.Clock
}

// A Gateway serves one policy file.
type Gateway struct {
	logger  *slog.Logger
	clock   clock.Clock
	live    *live.Holder
	pool    *upstream.Pool
	catalog *catalog.Catalog
	audit   *audit.Log
	streams streams
	aliases aliases
	batch   *batcher
	signIn  signIn
	limits  limits
	metrics *telemetry.Metrics
	traces  *telemetry.Traces
	recent  audit.Recent

	draining atomic.Bool
	// stopped ends when the gateway takes no more streams.
	stopped context.Context
	stop    context.CancelFunc
}

// New loads the policy file. It needs no provider or upstream to be up.
func New(options Options) (*Gateway, error) {
	g := &Gateway{logger: cmp.Or(options.Logger, slog.Default()), clock: options.Clock, aliases: newAliases(), batch: newBatcher()}
	if g.clock == nil {
		g.clock = clock.System{}
	}
	g.pool = upstream.NewPool(upstream.Options{Logger: g.logger, Clock: g.clock})
	g.catalog = catalog.New(g.clock.Now)
	g.setUpSignIn()
	var err error
	g.live, err = live.Open(live.Options{
		Path: options.File, Config: config.Options{Content: options.Content, LookupEnv: options.LookupEnv},
		Pool: g.pool, Clock: g.clock, Logger: g.logger, Reloaded: g.checkStreams,
	})
	if err == nil {
		err = g.setUpState()
	}
	if err == nil {
		g.audit, err = g.openAudit(options.Audit)
	}
	if err != nil {
		g.pool.Close()
		_ = g.signIn.close() // err says more
		return nil, err
	}
	g.stopped, g.stop = context.WithCancel(context.Background())
	g.metrics = telemetry.NewMetrics(g.state)
	if g.traces, err = telemetry.NewTraces(); err != nil {
		g.logger.Warn("traces are not exported", "error", err)
	}
	return g, nil
}

// setUpState opens the store, if the file needs one, and the counters.
func (g *Gateway) setUpState() error {
	var shared limit.Counter
	if s := g.live.Load(); s.Login != nil || s.Store != "" {
		opened, err := g.openStore(s)
		if err != nil {
			return err
		}
		shared, _ = opened.(limit.Counter)
	}
	g.limits.rates, g.limits.failures = limit.NewRates(shared, g.clock.Now, g.logger), limit.NewRates(nil, g.clock.Now, g.logger)
	return nil
}

func (g *Gateway) openAudit(out io.Writer) (*audit.Log, error) {
	if path := g.live.Load().AuditPath; path != "" {
		return audit.Open(path, g.logger)
	}
	if out == nil {
		out = os.Stdout
	}
	return audit.New(out, g.logger), nil
}

// Close ends open streams, releases the upstreams and flushes the audit log.
// Call it after Serve has returned.
func (g *Gateway) Close() error {
	g.endStreams()
	g.pool.Close()
	if err := g.traces.Close(); err != nil {
		g.logger.Warn("the last traces were not exported", "error", err)
	}
	return errors.Join(g.signIn.close(), g.audit.Close())
}

// ServeHTTP implements http.Handler.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s := g.live.Load()
	requestID := newRequestID()
	w.Header()["X-Request-Id"] = []string{requestID}
	if g.draining.Load() {
		w.Header().Set("Connection", "close")
	}

	// The path is matched as it was sent: nothing is decoded, cleaned or redirected.
	path := strings.TrimSuffix(r.URL.EscapedPath(), "/")
	if s.Routes[path] == nil {
		path = withoutPrefix(path, s.Prefix)
	}
	if route := s.Routes[path]; route != nil {
		g.serveRoute(w, r, s, route, requestID)
		return
	}
	if !g.serveDocument(w, r, s, path) && !g.serveSignIn(w, r, s, path, requestID) {
		http.Error(w, "mcp-gateway has no route at this path", http.StatusNotFound)
	}
}

// withoutPrefix lets an ingress strip the prefix of public_url, or leave it.
func withoutPrefix(path, prefix string) string {
	if rest, ok := strings.CutPrefix(path, prefix); ok && (rest == "" || rest[0] == '/') {
		return rest
	}
	return path
}
