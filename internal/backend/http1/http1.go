// Package http1 is the HTTP/1.1 client that reaches upstream servers.
//
// [Client.RoundTrip] sends a [Request] and returns a [Response] on the caller's
// own goroutine. It follows no redirect, keeps no cookie and uses no proxy.
// http.Transport would hand each exchange to two more goroutines, which costs
// about as much as all the rest of a call.
//
// A server that answers twice, or leaves a request's body unread, shows one
// request's data to the next on that connection.
// So a connection serves only one [Request.Owner], and it is closed
// after each exchange unless the caller vouches for the answer with [Body.Release].
package http1

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"time"

	"mcp-gateway/internal/mcp"
)

const (
	connectTimeout = 5 * time.Second
	userAgent      = "mcp-gateway"
	maxHeaderBytes = 64 << 10
	// maxCookieBytes bounds the Set-Cookie headers that are kept of one answer.
	maxCookieBytes = 4 << 10
)

// ErrTimeout means that the server sent nothing for longer than Request.Timeout.
var ErrTimeout = errors.New("the upstream was silent for longer than its timeout")

// A Request is one HTTP request, and the connections that it may use.
type Request struct {
	Method string
	URL    *url.URL
	// Target is the URL's path and query. Host, if set, replaces the URL's in the Host header.
	Target, Host string
	Header       []mcp.Header
	Body         []byte

	// Requests share a connection only if they have the same Owner and the same TLS pointer.
	Owner string
	TLS   *tls.Config

	// Timeout is the longest silence. If Endless is set, it applies only until the headers have come.
	Timeout time.Duration
	Endless bool
}

// A Response is a server's answer. Its fields are all the headers that the gateway reads.
type Response struct {
	Status                       int
	ContentType, ContentEncoding string
	Session, Version             string
	RetryAfter, Allow, Location  string
	Cookies                      string // the Set-Cookie headers, one on each line
	Length                       int64  // -1 if unknown
	Body                         Body
}

// A Body must be closed or released. Close may be called while Read waits, and ends the wait.
type Body interface {
	io.ReadCloser
	// Release is Close for an answer that gave no cause for doubt. The connection
	// is kept for another request, provided that the body was read to its end,
	// the status was below 300, and the server has sent nothing more.
	Release()
}

type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

// Undelivered reports whether err means that the request surely did not reach the server.
func Undelivered(err error) bool { return err != nil && errors.As(err, new(connectError)) }

// connect dials address, and makes the TLS handshake if config is set.
func connect(ctx context.Context, address string, config *tls.Config) (conn net.Conn, err error) {
	dialer := &net.Dialer{Timeout: connectTimeout}
	if config == nil {
		conn, err = dialer.DialContext(ctx, "tcp", address)
	} else {
		conn, err = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, connectError{err}
	}
	return conn, nil
}
