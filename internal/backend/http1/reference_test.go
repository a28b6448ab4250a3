package http1

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// standardTransport is http.Transport, as the reference for client.
type standardTransport struct{ *http.Transport }

func newStandardTransport(config *tls.Config) transport {
	return standardTransport{&http.Transport{
		DialContext:            func(ctx context.Context, _, address string) (net.Conn, error) { return connect(ctx, address, nil) },
		DialTLSContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return connect(ctx, address, config) },
		DisableCompression:     true,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    maxIdlePerOrigin,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}}
}

func (t standardTransport) CloseIdle() { t.CloseIdleConnections() }

func (t standardTransport) RoundTrip(ctx context.Context, out *Request) (*Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	request, err := http.NewRequestWithContext(ctx, out.Method, out.URL.String(), bytes.NewReader(out.Body))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	request.Host = cmp.Or(out.Host, request.Host)
	request.Header.Set("User-Agent", userAgent)
	for _, h := range out.Header {
		request.Header[h.Name] = append(request.Header[h.Name], h.Value)
	}
	body := &timedBody{cancel: cancel, silence: out.Timeout, endless: out.Endless}
	body.timer = time.AfterFunc(out.Timeout, func() { cancel(ErrTimeout) })
	response, err := t.Transport.RoundTrip(request)
	body.timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	body.source = response.Body
	h := response.Header
	return &Response{
		Status: response.StatusCode, Length: response.ContentLength, Body: body,
		ContentType: h.Get("Content-Type"), ContentEncoding: strings.Join(h.Values("Content-Encoding"), ", "),
		Session: h.Get("Mcp-Session-Id"), Version: h.Get("Mcp-Protocol-Version"), RetryAfter: h.Get("Retry-After"), Allow: h.Get("Allow"),
	}, nil
}

// A timedBody counts only the time spent waiting for the upstream, not for a slow client.
type timedBody struct {
	source  io.ReadCloser
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	silence time.Duration
	endless bool
}

func (b *timedBody) Read(p []byte) (int, error) {
	if !b.endless {
		b.timer.Reset(b.silence)
		defer b.timer.Stop()
	}
	return b.source.Read(p)
}

func (b *timedBody) Close() error {
	b.cancel(nil)
	return b.source.Close()
}

func (b *timedBody) Release() { _ = b.Close() }
