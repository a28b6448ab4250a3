package credential

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/publicnet"
)

const (
	// requestTimeout bounds each request to an OAuth server, and maxAnswer its answer.
	requestTimeout = 10 * time.Second
	maxAnswer      = 256 << 10
)

// A guard is the transport of every request about a credential. A server's metadata
// chooses most of their addresses, and the gateway stands inside the company's network.
// So only the origins that the file names are reached wherever they are; all others must be public, and use https.
type guard struct {
	// own is the origin of the upstream itself, or empty. host is the Host header that it wants, if any.
	own, host string
	trusted   []string

	toOwn, toTrusted, toPublic *http.Transport
}

// newWeb returns a client that follows no redirect, and keeps no connection. server is the upstream's URL, or empty.
func (s *Service) newWeb(settings *config.Credential, server string) (*http.Client, error) {
	g := &guard{own: originOf(server), host: settings.Host, trusted: append([]string{originOf(settings.TokenURL)}, settings.TrustedOrigins...)}
	transport := func() *http.Transport {
		return &http.Transport{
			DisableKeepAlives: true, MaxResponseHeaderBytes: maxAnswer, TLSHandshakeTimeout: requestTimeout,
			DialContext: (&net.Dialer{Timeout: requestTimeout}).DialContext,
		}
	}
	g.toOwn, g.toTrusted, g.toPublic = transport(), transport(), transport()
	g.toPublic.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout) // net/http lets a dial outlive its request
		defer cancel()
		return publicnet.Dial(ctx, s.names, s.network, address)
	}
	roots, err := s.roots(settings.TLS.CAFile)
	if err != nil {
		return nil, err
	}
	g.toOwn.TLSClientConfig = &tls.Config{RootCAs: roots, ServerName: settings.TLS.ServerName, MinVersion: tls.VersionTLS12}
	g.toTrusted.TLSClientConfig, g.toTrusted.Proxy = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, http.ProxyFromEnvironment
	if settings.TLS.CertFile != "" {
		g.toOwn.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(settings.TLS.CertFile, settings.TLS.KeyFile)
			return &pair, err
		}
	}
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: g, Timeout: requestTimeout, CheckRedirect: noRedirect}, nil
}

// roots returns the system's roots, with those of the upstream's ca_file and of the issuers'. A company's provider often has the same CA as its servers.
func (s *Service) roots(upstreamCA string) (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	files := []string{upstreamCA}
	for _, issuer := range s.Current().Auth.Issuers {
		files = append(files, issuer.CAFile)
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return file == "" }) {
		certificates, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		roots.AppendCertsFromPEM(certificates)
	}
	return roots, nil
}

// originOf returns "" for what is no HTTP URL.
func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return ""
	}
	return config.Origin(u)
}

var errPlainHTTP = errors.New("the address is not https, and is not among trusted_origins")

// RoundTrip implements http.RoundTripper.
func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	next := g.toPublic
	switch origin := originOf(request.URL.String()); {
	case origin == "":
		return nil, errors.New("the address is no HTTP URL without a user")
	case origin == g.own:
		request = request.Clone(request.Context())
		next, request.Host = g.toOwn, g.host
	case slices.Contains(g.trusted, origin):
		next = g.toTrusted
	case request.URL.Scheme != "https":
		return nil, errPlainHTTP
	}
	response, err := next.RoundTrip(request)
	if errors.Is(err, publicnet.ErrNotPublic) {
		return nil, fmt.Errorf("%w, and is not among trusted_origins", err)
	} else if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	return response, nil
}
