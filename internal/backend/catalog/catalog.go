// Package catalog finds out what an upstream server offers.
//
// A [Client] lists a server's tools and prompts through any backend, for the
// commands and for the gateway alike. A [Catalog] remembers which arguments of
// each tool are mirrored in Mcp-Param headers, so that the gateway can keep
// those headers true to a body that it has edited.
package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/textproto"
	"slices"
	"strconv"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/net/http/httpguts"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

const (
	maxAge = time.Minute
	// minAge keeps calls of unknown tools from causing a fetch each.
	minAge   = 2 * time.Second
	maxPages = 100
	// maxCallers bounds the callers whose list is known, at about 200 bytes each.
	maxCallers = 50_000
	// maxListBytes bounds the lists themselves.
	maxListBytes = 16 << 20
)

// A Mirror ties an argument to its header.
type Mirror struct {
	Header string
	Path   []string
}

// HeaderFor returns the header that mirrors the argument, unless arguments give it no value that a header can hold.
func (m Mirror) HeaderFor(arguments []byte) (mcp.Header, bool) {
	text, ok := mcp.MirrorText(rawjson.At(arguments, m.Path...))
	return mcp.Header{Name: m.Header, Value: mcp.EncodeHeader(text)}, ok
}

// A Catalog remembers a list for each caller, since a server may show each caller
// other tools. Callers who were shown the same list share one copy of it. It is
// safe for concurrent use.
type Catalog struct {
	now     func() time.Time
	callers *otter.Cache[Key, fetch]
	lists   *otter.Cache[digest, *list]
}

type digest = [sha256.Size]byte

// A Key names one caller at one upstream, under one configuration. It is a
// digest, so that an entry keeps neither a long subject nor an old configuration in memory.
type Key digest

// NewKey returns the key of a caller. generation is that of the configuration.
func NewKey(generation int, upstream string, c *policy.Caller) Key {
	return sha256.Sum256(seal.AppendFields(nil, strconv.Itoa(generation), upstream, c.Issuer, c.Subject, c.Tenant))
}

// A fetch says which list a caller was shown, and when.
type fetch struct {
	list digest
	at   time.Time
}

// A list is each tool's mirrored arguments, by the tool's name.
type list struct {
	tools map[string][]Mirror
	bytes int // an estimate
}

// New returns an empty Catalog.
func New(now func() time.Time) *Catalog {
	return &Catalog{
		now:     now,
		callers: otter.Must(&otter.Options[Key, fetch]{MaximumSize: maxCallers}),
		lists: otter.Must(&otter.Options[digest, *list]{
			MaximumWeight: maxListBytes, Weigher: func(_ digest, l *list) uint32 { return uint32(min(l.bytes, maxListBytes+1)) },
		}),
	}
}

// Mirrors returns the mirrored arguments of a tool, and asks through client if
// it must. known is false if the server does not list the tool, or does not
// speak the client's version.
func (c *Catalog) Mirrors(ctx context.Context, key Key, client *Client, tool string) (mirrors []Mirror, known bool, err error) {
	if last, ok := c.callers.GetIfPresent(key); ok {
		if cached, ok := c.lists.GetIfPresent(last.list); ok {
			mirrors, known = cached.tools[tool]
			if age := c.now().Sub(last.at); age < minAge || (known && age < maxAge) {
				return mirrors, known, nil
			}
		}
	}
	at := c.now()
	fresh, content, err := fetchList(ctx, client)
	if err != nil {
		return nil, false, fmt.Errorf("listing tools for their schemas: %w", err)
	}
	c.lists.SetIfAbsent(content, fresh)
	c.callers.Set(key, fetch{content, at})
	mirrors, known = fresh.tools[tool]
	return mirrors, known, nil
}

// fetchList also returns a digest of all that the list holds.
func fetchList(ctx context.Context, client *Client) (*list, digest, error) {
	const entryOverhead = 96 // a map's slot or a slice's element, and the headers of its strings
	l, content := &list{tools: map[string][]Mirror{}, bytes: entryOverhead}, sha256.New()
	var fields []byte
	for entry, err := range client.List(ctx, mcp.ListTools, maxPages) {
		if isRefusal(err) {
			// The call itself will then get the server's refusal, which is what makes a client fall back.
			break
		} else if err != nil {
			return nil, digest{}, err
		}
		name, _ := rawjson.Text(rawjson.At(entry, "name"))
		mirrors := appendMirrors(nil, rawjson.At(entry, "inputSchema"), nil)
		fields = seal.AppendFields(fields[:0], name, strconv.Itoa(len(mirrors)))
		for _, m := range mirrors {
			fields = seal.AppendFields(seal.AppendFields(fields, m.Header, strconv.Itoa(len(m.Path))), m.Path...)
		}
		content.Write(fields)
		l.tools[name] = mirrors
		l.bytes += len(fields) + entryOverhead*(1+len(mirrors))
	}
	return l, digest(content.Sum(nil)), nil
}

// Forget drops what is known of one caller's list.
func (c *Catalog) Forget(key Key) { c.callers.Invalidate(key) }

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
