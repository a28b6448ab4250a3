package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts that of common ingresses, so that they close first.
	idleTimeout = 2 * time.Minute
)

// Listen opens the address that the policy file names.
func (g *Gateway) Listen() (net.Listener, error) {
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // it is on by default, and older kernels give it few socket options
	return plain.Listen(context.Background(), "tcp", g.live.Load().Listen)
}

// Serve answers on listener, with TLS if the file says so, and on admin.listen,
// until ctx ends. It then drains: it goes on for admin.drain_delay while /readyz
// fails, ends the idle streams, and lets calls finish for up to
// limits.shutdown_timeout. After a drain it returns nil.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	stopAdmin, err := g.serveAdmin()
	if err == nil {
		defer stopAdmin()
		err = g.live.SetAddress(listener.Addr().String())
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s, open := g.live.Load(), &connections{gateway: g}
	server := g.newServer(open)
	server.ConnState = open.track
	serve := server.Serve
	if s.Certificate != nil {
		server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.live.Load().Certificate.Current(), nil
		}}
		serve = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	g.logger.Info("listening", "address", listener.Addr().String(), "public_url", s.URL, "routes", len(s.Routes))
	failed := make(chan error, 1)
	go func() { failed <- serve(listener) }()
	select {
	case err = <-failed:
		g.shutDown(server)
	case <-ctx.Done():
		g.drain(listener)
		g.shutDown(server)
		<-failed
	}
	open.await() // until each request has its audit line
	return err
}

func (g *Gateway) newServer(handler http.Handler) *http.Server {
	limits := g.live.Load().Limits
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: limits.HeaderTimeout,
		ReadTimeout:       limits.ReadTimeout,
		WriteTimeout:      limits.WriteTimeout, // an answer that waits for an upstream starts it anew
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: limits.WriteTimeout},
		ErrorLog:          log.New(serverLog{g.logger}, "", 0),
	}
}

func (g *Gateway) serveAdmin() (stop func(), err error) {
	address := g.live.Load().AdminListen
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("admin.listen: %w", err)
	}
	g.logger.Info("serving health and metrics", "admin", listener.Addr().String())
	server := g.newServer(g.AdminHandler())
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends at Close
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

// A serverLog keeps what any stranger can cause out of the warnings.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	if strings.Contains(text, "panic") || strings.HasPrefix(text, "http: Accept error") {
		level = slog.LevelWarn
	}
	l.logger.Log(context.Background(), level, text)
	return len(line), nil
}

// drain tells an ingress to go elsewhere before the listener closes. Each answer
// now ends its connection, so none is closed under a request that is on its way.
func (g *Gateway) drain(listener net.Listener) {
	g.draining.Store(true)
	if delay := g.live.Load().DrainDelay; delay > 0 {
		over := make(chan struct{})
		g.clock.AfterFunc(delay, func() { close(over) })
		g.logger.Info("draining", "for", delay)
		<-over
		g.closeGently(listener)
	}
}

// closeGently is for an ingress that connects until the port closes. net/http
// drops a request that it reads once a shutdown has begun, so the last
// connections get a moment to be accepted, and another to be read.
func (g *Gateway) closeGently(listener net.Listener) {
	if err := refuseNewPeers(listener); err != nil {
		g.logger.Warn("a connection that arrives as the port closes may be reset", "error", err)
	}
	time.Sleep(250 * time.Millisecond)
	_ = listener.Close()
	time.Sleep(750 * time.Millisecond)
}

func (g *Gateway) shutDown(server *http.Server) {
	g.logger.Info("shutting down")
	g.endStreams()
	ctx, cancel := context.WithTimeout(context.Background(), g.live.Load().Limits.ShutdownTimeout)
	defer cancel()
	if errors.Is(server.Shutdown(ctx), context.DeadlineExceeded) {
		g.logger.Warn("ending the calls that outlasted limits.shutdown_timeout")
		_ = server.Close()
	}
}

// endStreams ends the streams that would never end by themselves. One that
// is not in the set yet finds the gateway stopped.
func (g *Gateway) endStreams() {
	g.stop()
	for _, s := range g.streams.list() {
		s.endIfEndless()
	}
}
