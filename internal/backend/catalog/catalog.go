// Package catalog finds out what an upstream server offers.
//
// A [Client] lists a server's tools and prompts through any backend, for the
// commands and for the gateway alike. A [Catalog] remembers which arguments of
// each tool are mirrored in Mcp-Param headers, so that the gateway can keep
// those headers true to a body that it has edited.
package catalog

import (
	"context"
	"fmt"
	"net/textproto"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/net/http/httpguts"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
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

// A Catalog caches a list for each caller, since a server may show each caller
// other tools. It is safe for concurrent use.
type Catalog struct {
	now   func() time.Time
	cache *otter.Cache[key, *listing]
}

type key struct {
	server                  backend.Backend
	issuer, subject, tenant string
}

func keyOf(c *Client) key { return key{c.Backend, c.Caller.Issuer, c.Caller.Subject, c.Caller.Tenant} }

type listing struct {
	fetched time.Time
	tools   map[string][]Mirror
}

// New returns an empty Catalog.
func New(now func() time.Time) *Catalog {
	return &Catalog{now: now, cache: otter.Must(&otter.Options[key, *listing]{MaximumSize: maxEntries})}
}

// Mirrors returns the mirrored arguments of a tool, and asks through client if
// it must. known is false if the server does not list the tool, or does not
// speak the client's version.
func (c *Catalog) Mirrors(ctx context.Context, client *Client, tool string) (mirrors []Mirror, known bool, err error) {
	if cached, ok := c.cache.GetIfPresent(keyOf(client)); ok {
		mirrors, known = cached.tools[tool]
		if age := c.now().Sub(cached.fetched); age < minAge || (known && age < maxAge) {
			return mirrors, known, nil
		}
	}
	fresh := &listing{fetched: c.now(), tools: map[string][]Mirror{}}
	for entry, err := range client.List(ctx, mcp.ListTools, maxPages) {
		if isRefusal(err) {
			// The call itself will then get the server's refusal, which is what makes a client fall back.
			break
		} else if err != nil {
			return nil, false, fmt.Errorf("listing tools for their schemas: %w", err)
		}
		name, _ := rawjson.Text(rawjson.At(entry, "name"))
		fresh.tools[name] = appendMirrors(nil, rawjson.At(entry, "inputSchema"), nil)
	}
	c.cache.Set(keyOf(client), fresh)
	mirrors, known = fresh.tools[tool]
	return mirrors, known, nil
}

// Forget drops what is cached for a client's caller and server.
func (c *Catalog) Forget(client *Client) { c.cache.Invalidate(keyOf(client)) }

func appendMirrors(mirrors []Mirror, schema []byte, path []string) []Mirror {
	for name, property := range rawjson.Members(rawjson.At(schema, "properties")) {
		here := append(slices.Clip(path), string(name))
		if header, _ := rawjson.Text(rawjson.At(property, "x-mcp-header")); httpguts.ValidHeaderFieldName(header) {
			mirrors = append(mirrors, Mirror{textproto.CanonicalMIMEHeaderKey(mcp.HeaderParamPrefix + header), here})
		}
		mirrors = appendMirrors(mirrors, property, here)
	}
	return mirrors
}
