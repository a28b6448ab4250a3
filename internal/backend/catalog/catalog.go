// Package catalog learns from upstreams' tool schemas which arguments are
// mirrored in Mcp-Param headers, so that the gateway can keep those true to a
// body that it has edited.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/net/http/httpguts"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

const (
	maxAge = time.Minute
	// minAge keeps calls of unknown tools from causing a fetch each.
	minAge     = 2 * time.Second
	maxPages   = 100
	maxEntries = 20_000
)

// A Mirror ties an argument to its header.
type Mirror struct {
	Header string
	Path   []string
}

// A Catalog caches lists for each caller, since a server may show each another.
type Catalog struct {
	now   func() time.Time
	cache *otter.Cache[key, *listing]
}

type key struct {
	server                  *upstream.Upstream
	issuer, subject, tenant string
}

type listing struct {
	fetched time.Time
	tools   map[string][]Mirror
}

// New returns an empty Catalog.
func New(now func() time.Time) *Catalog {
	return &Catalog{now: now, cache: otter.Must(&otter.Options[key, *listing]{MaximumSize: maxEntries})}
}

// A Query names the server to ask, for the caller in the context.
type Query struct {
	Server             *upstream.Upstream
	Version, RequestID string
	MaxAnswer          int
}

func (q Query) key(ctx context.Context) key {
	c, _ := policy.FromContext(ctx)
	return key{q.Server, c.Issuer, c.Subject, c.Tenant}
}

// Mirrors returns the mirrored arguments of tool. known is false if the server
// does not list the tool, or does not speak the version.
func (c *Catalog) Mirrors(ctx context.Context, q Query, tool string) (mirrors []Mirror, known bool, err error) {
	if cached, ok := c.cache.GetIfPresent(q.key(ctx)); ok {
		mirrors, known = cached.tools[tool]
		if age := c.now().Sub(cached.fetched); age < minAge || (known && age < maxAge) {
			return mirrors, known, nil
		}
	}
	fresh := &listing{fetched: c.now(), tools: map[string][]Mirror{}}
	if err := fresh.fetch(ctx, q); err != nil {
		return nil, false, fmt.Errorf("listing tools for their schemas: %w", err)
	}
	c.cache.Set(q.key(ctx), fresh)
	mirrors, known = fresh.tools[tool]
	return mirrors, known, nil
}

// Forget drops what is cached, after a sign that it is out of date.
func (c *Catalog) Forget(ctx context.Context, q Query) { c.cache.Invalidate(q.key(ctx)) }

func (l *listing) fetch(ctx context.Context, q Query) error {
	params := rawjson.SetAt(nil, rawjson.Quote(q.Version), "_meta", mcp.MetaVersion)
	params = rawjson.SetAt(params, []byte("{}"), "_meta", mcp.MetaCapabilities)
	for range maxPages {
		page, err := fetchPage(ctx, q, params)
		if err != nil {
			return err
		}
		for tool := range rawjson.Elements(rawjson.At(page, "tools")) {
			name, _ := rawjson.Text(rawjson.At(tool, "name"))
			l.tools[name] = collect(nil, rawjson.At(tool, "inputSchema"), nil)
		}
		cursor := rawjson.At(page, "nextCursor")
		if text, _ := rawjson.Text(cursor); text == "" {
			return nil
		}
		params = rawjson.Set(params, "cursor", cursor)
	}
	return fmt.Errorf("the list has more than %d pages", maxPages)
}

// fetchPage takes a refusal for an empty page: the call will then get the
// server's own refusal, which is what makes a client fall back.
func fetchPage(ctx context.Context, q Query, params []byte) ([]byte, error) {
	response, err := q.Server.Do(ctx, &upstream.Request{
		Method: http.MethodPost, RequestID: q.RequestID,
		Body: jsonrpc.Request(rawjson.Quote(q.RequestID), "tools/list", params).Raw,
		Header: []upstream.Header{
			{Name: "Accept", Value: mcp.AcceptBoth},
			{Name: "Mcp-Protocol-Version", Value: q.Version},
			{Name: "Mcp-Method", Value: "tools/list"},
		},
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.Status / 100 {
	case 2:
		m, err := jsonrpc.ReadResponse(response.Body, response.ContentType, q.MaxAnswer, nil)
		return m.Result, err
	case 4:
		return nil, nil
	}
	return nil, errors.New("the upstream answered " + http.StatusText(response.Status))
}

func collect(mirrors []Mirror, schema []byte, path []string) []Mirror {
	for name, property := range rawjson.Members(rawjson.At(schema, "properties")) {
		here := append(slices.Clip(path), string(name))
		if header, _ := rawjson.Text(rawjson.At(property, "x-mcp-header")); httpguts.ValidHeaderFieldName(header) {
			mirrors = append(mirrors, Mirror{http.CanonicalHeaderKey("Mcp-Param-" + header), here})
		}
		mirrors = collect(mirrors, property, here)
	}
	return mirrors
}
