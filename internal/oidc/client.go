package oidc

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	maxDocumentBytes = 1 << 20
	maxRedirects     = 3
	fetchTimeout     = 10 * time.Second
)

// EndpointClient returns a client for an endpoint that is sent credentials. It
// follows no redirect, and refuses plain http if discovery uses https.
func (s Source) EndpointClient() (*http.Client, error) {
	g, err := s.newGuard()
	if err != nil {
		return nil, err
	}
	g.httpsOnly.Store(strings.HasPrefix(s.discoveryAddress(), "https:"))
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: g, Timeout: fetchTimeout, CheckRedirect: noRedirect}, nil
}

// documentClient returns a client for one fetch of public documents: discovery,
// keys, or both. Fetches are minutes apart, so it keeps no connection open, and
// each fetch sees the current content of CAFile.
func (s Source) documentClient() (*http.Client, error) {
	g, err := s.newGuard()
	if err != nil {
		return nil, err
	}
	g.requireOK, g.next.DisableKeepAlives = true, true
	fewRedirects := func(_ *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return fmt.Errorf("more than %d redirects", maxRedirects)
		}
		return nil
	}
	return &http.Client{Transport: g, Timeout: fetchTimeout, CheckRedirect: fewRedirects}, nil
}

// A guard is the transport of every request to a provider, including redirects
// and the requests that x/oauth2 makes. It limits the size of responses, and
// refuses plain http once it has been used for https.
type guard struct {
	next      *http.Transport
	httpsOnly atomic.Bool
	// requireOK turns every status but 200 and redirects into an error.
	requireOK bool
}

func (s Source) newGuard() (*guard, error) {
	roots, err := s.roots()
	if err != nil {
		return nil, err
	}
	return &guard{next: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		DialContext:            (&net.Dialer{Timeout: fetchTimeout}).DialContext,
		TLSHandshakeTimeout:    fetchTimeout,
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConnsPerHost:    16,
		MaxResponseHeaderBytes: maxDocumentBytes,
	}}, nil
}

func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "https" {
		g.httpsOnly.Store(true)
	} else if g.httpsOnly.Load() {
		return nil, errors.New("an https provider pointed to plain http")
	}
	response, err := g.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	redirect := response.StatusCode/100 == 3 && response.Header.Get("Location") != ""
	if g.requireOK && response.StatusCode != http.StatusOK && !redirect {
		_ = response.Body.Close()
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	response.Body = &cappedBody{ReadCloser: response.Body}
	return response, nil
}

// A cappedBody returns an error after maxDocumentBytes. An io.LimitReader would
// return EOF instead, and pass off part of a document as the whole.
type cappedBody struct {
	io.ReadCloser
	read int
}

func (b *cappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += n
	if b.read > maxDocumentBytes {
		return 0, fmt.Errorf("the document is over the limit of %d bytes", maxDocumentBytes)
	}
	return n, err
}
