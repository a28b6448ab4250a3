package front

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

	"mcp-gateway/internal/limit"
)

const (
	maxHeaderBytes = 64 << 10
	// maxFrameSize is the least that HTTP/2 allows. A frame's buffer is allocated as soon as its size is announced.
	maxFrameSize = 16 << 10
)

// Listen opens a TCP address for Serve.
func Listen(address string) (net.Listener, error) {
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // it is on by default, and older kernels give it few socket options
	return plain.Listen(context.Background(), "tcp", address)
}

// Serve answers on listener and on admin.listen until ctx ends, and then drains.
// It returns when every request has its audit line.
func (h *Handler) Serve(ctx context.Context, listener net.Listener) error {
	stopAdmin, err := h.serveAdmin()
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer stopAdmin()
	s, open := h.Current(), &connections{gate: newGate(func() limit.Capacity { return h.Current().Capacity }, h.noteShed)}
	h.gate.Store(open.gate)
	h.logCapacity(s)
	server := h.newServer(h.withHTTP2(open))
	open.attach(server)
	serve := server.Serve
	if s.Certificate != nil {
		server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return h.Current().Certificate.Current(), nil
		}}
		serve = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	h.Logger.Info("listening", "address", listener.Addr().String(), "public_url", s.URL, "routes", len(s.Routes))
	failed := make(chan error, 1)
	go func() { failed <- serve(meteredListener{listener}) }()
	select {
	case err = <-failed:
		h.shutDown(server)
	case <-ctx.Done():
		h.drain(listener)
		h.shutDown(server)
		<-failed
	}
	open.await()
	return err
}

func (h *Handler) newServer(handler http.Handler) *http.Server {
	limits := h.Current().Limits
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: limits.HeaderTimeout,
		ReadTimeout:       limits.ReadTimeout,
		WriteTimeout:      limits.WriteTimeout, // extendWrite starts it anew for an answer that had to wait
		IdleTimeout:       limits.IdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: limits.WriteTimeout, MaxReadFrameSize: maxFrameSize},
		ErrorLog:          log.New(serverLog{h.Logger}, "", 0),
	}
}

// adminCapacity bounds the admin port, which has no tenants and so only strangers.
var adminCapacity = limit.Capacity{Connections: 32, Memory: 32 << 20}

func (h *Handler) serveAdmin() (stop func(), err error) {
	address := h.Current().AdminListen
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("admin.listen: %w", err)
	}
	h.Logger.Info("serving health and metrics", "admin", listener.Addr().String())
	server := h.newServer(h.Admin())
	(&connections{gate: newGate(func() limit.Capacity { return adminCapacity }, func(shed) {})}).attach(server)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(meteredListener{listener}) }) // it ends at Close
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

// A serverLog takes net/http's own messages. Those that any stranger can cause,
// such as a failed TLS handshake, go to the debug level.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	if strings.Contains(text, "panic") || strings.HasPrefix(text, "http: Accept error") {
		level = slog.LevelWarn
	}
	l.logger.Log(context.Background(), level, text)
	return len(line), nil
}

// drain tells an ingress to go elsewhere before the listener closes. From now on
// each answer ends its connection. That leaves no idle connection which the
// shutdown could close just as a request is sent on it.
func (h *Handler) drain(listener net.Listener) {
	h.draining.Store(true)
	if delay := h.Current().DrainDelay; delay > 0 {
		over := make(chan struct{})
		h.Clock.AfterFunc(delay, func() { close(over) })
		h.Logger.Info("draining", "for", delay)
		<-over
		h.closeGently(listener)
	}
}

// closeGently closes the listener under an ingress that is still connecting.
// net/http
// drops a request that it reads once a shutdown has begun, so the last
// connections get a moment to be accepted, and another to be read.
func (h *Handler) closeGently(listener net.Listener) {
	if err := refuseNewPeers(listener); err != nil {
		h.Logger.Warn("a connection that arrives as the port closes may be reset", "error", err)
	}
	time.Sleep(250 * time.Millisecond)
	_ = listener.Close()
	time.Sleep(750 * time.Millisecond)
}

func (h *Handler) shutDown(server *http.Server) {
	h.Logger.Info("shutting down")
	h.Engine.EndStreams()
	ctx, cancel := context.WithTimeout(context.Background(), h.Current().Limits.ShutdownTimeout)
	defer cancel()
	if errors.Is(server.Shutdown(ctx), context.DeadlineExceeded) {
		h.Logger.Warn("ending the calls that outlasted limits.shutdown_timeout")
		_ = server.Close()
	}
}
