package broker

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
)

// A stranger chooses the URL of a client's metadata document, and the gateway
// fetches it from inside the company's network. Hence the limits.
const (
	maxDocument        = 16 << 10
	documentTimeout    = 5 * time.Second
	documentLife       = 10 * time.Minute
	documentRetry      = 10 * time.Second
	maxDocuments       = 1000
	maxDocumentFetches = 16
)

var errBusy = errors.New("too many metadata documents are being fetched")

type resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

type dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// documents fetches and caches the metadata documents of clients whose id is a
// URL.
type documents struct {
	http    *http.Client
	now     func() time.Time
	cache   *otter.Cache[string, fetched]
	fetches chan struct{}
}

type fetched struct {
	client *client
	err    error
	until  time.Time
}

func newDocuments(names resolver, network dialer, config *tls.Config, now func() time.Time) *documents {
	return &documents{
		now: now, fetches: make(chan struct{}, maxDocumentFetches),
		cache: otter.Must(&otter.Options[string, fetched]{MaximumSize: maxDocuments}),
		http: &http.Client{
			Timeout:       documentTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
					// net/http lets a dial outlive its request, so the dial needs its own timeout.
					ctx, cancel := context.WithTimeout(ctx, documentTimeout)
					defer cancel()
					return dialPublic(ctx, names, network, address)
				},
				TLSClientConfig: config, TLSHandshakeTimeout: documentTimeout,
				DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxDocument,
			},
		},
	}
}

// dialPublic connects only if every address of the host is public. It dials the
// addresses that it checked, so a second DNS lookup cannot return a private
// one.
func dialPublic(ctx context.Context, names resolver, network dialer, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := names.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !public(a) }) {
		return nil, errors.New("the host has an address that is not public")
	}
	for _, a := range addresses {
		if conn, err = network.DialContext(ctx, "tcp", net.JoinHostPort(a.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// specialUse lists ranges that netip counts as global but that are shared,
	// reserved, internal to a cloud, or tunnels to IPv4.
	specialUse = strings.Fields(`0.0.0.0/8 100.64.0.0/10 168.63.129.16/32 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15
		198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 2001::/23 2001:db8::/32 2002::/16 3fff::/20`)
)

func public(a netip.Addr) bool {
	a = a.Unmap()
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(specialUse, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(a) })
}

func (d *documents) get(ctx context.Context, id string) (*client, error) {
	if cached, ok := d.cache.GetIfPresent(id); ok && d.now().Before(cached.until) {
		return cached.client, cached.err
	}
	select {
	case d.fetches <- struct{}{}:
		defer func() { <-d.fetches }()
	default:
		return nil, errBusy
	}
	c, err := d.fetch(context.WithoutCancel(ctx), id)
	life := documentLife
	if err != nil {
		err, life = fmt.Errorf("the client's metadata document: %w", err), documentRetry
	}
	d.cache.Set(id, fetched{c, err, d.now().Add(life)})
	return c, err
}

func (d *documents) fetch(ctx context.Context, id string) (*client, error) {
	u, err := url.Parse(id)
	if err != nil || u.User != nil || u.Hostname() == "" || len(u.Path) < 2 || path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/") ||
		strings.ContainsFunc(id, func(r rune) bool { return r == '#' || r > '~' }) {
		return nil, errors.New("its URL must be ASCII, with a plain path and no user or fragment")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, id, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", mcp.TypeJSON)
	response, err := d.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	body, err := jsonrpc.ReadAll(response.Body, response.ContentLength, maxDocument, nil)
	if err != nil {
		return nil, err
	}
	var document struct {
		client
		ID         string `json:"client_id"`
		AuthMethod string `json:"token_endpoint_auth_method"`
		// AuthMethods are those that the client can use in place of the one that it prefers.
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	switch err := json.Unmarshal(body, &document); {
	case err != nil:
		return nil, err
	case document.ID != id:
		return nil, errors.New("its client_id is not its own URL")
	case document.AuthMethod != "" && document.AuthMethod != "none" && !slices.Contains(document.AuthMethods, "none"):
		return nil, errors.New("its token_endpoint_auth_method is not none, nor is none among its token_endpoint_auth_methods_supported")
	}
	if err := document.validate(); err != nil {
		return nil, err
	}
	document.publisher = u.Hostname()
	return &document.client, nil
}
