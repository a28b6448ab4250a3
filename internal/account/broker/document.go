package broker

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/publicnet"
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

func newDocuments(names publicnet.Resolver, network publicnet.Dialer, config *tls.Config, now func() time.Time) *documents {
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
					return publicnet.Dial(ctx, names, network, address)
				},
				TLSClientConfig: config, TLSHandshakeTimeout: documentTimeout,
				DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxDocument,
			},
		},
	}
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
