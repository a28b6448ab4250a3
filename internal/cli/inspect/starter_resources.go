package inspect

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

// listResources adds the server's resources to o. A server whose tools work is
// worth keeping even if this fails, so errors only end the listing.
func (o *offer) listResources(ctx context.Context, server *upstream.Upstream, caller *policy.Caller) {
	for _, tool := range o.tools {
		o.uris = append(o.uris, tool.apps...)
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	client := newLister(server, caller)
	defer client.Close(ctx)
	profile, _ := client.Connect(ctx)
	o.HasResources = o.uris != nil || profile.Offers("resources")
	if !o.HasResources {
		return
	}
	for _, method := range []string{mcp.ListTemplates, mcp.ListResources} {
		for entry, err := range client.List(ctx, method, maxListed) {
			if err != nil || len(o.uris) >= maxListed {
				break
			}
			uri, _ := rawjson.Text(rawjson.At(entry, mcp.Lookup(method).EntryKey))
			o.uris = append(o.uris, uri)
		}
	}
}

// uriStart matches a URI's scheme, and then its first segment if that is plain.
// Neither can hold a wildcard, a placeholder or a variable.
var uriStart = regexp.MustCompile(`^([a-z][a-z0-9+.-]{0,31}:/{0,3})(\w[\w.-]{0,63}(?:/|$))?`)

// allowResources gives each member patterns that cover its own resources and no
// other's. A combined route sends a read to the first member that allows it, so
// with "*" on each, only the first member's resources could be read.
func allowResources(members []*member) {
	members = slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !m.HasResources })
	if len(members) == 1 {
		members[0].Resources = []string{`"*"`}
		return
	}
	// firstUser and shared are keyed by scheme.
	firstUser, shared := map[string]*member{}, map[string]bool{}
	for _, m := range members {
		for _, uri := range m.uris {
			scheme, _, _ := strings.Cut(uri, ":")
			if firstUser[scheme] == nil {
				firstUser[scheme] = m
			}
			shared[scheme] = shared[scheme] || firstUser[scheme] != m
		}
	}
	for _, m := range members {
		for _, uri := range m.uris {
			scheme, _, _ := strings.Cut(uri, ":")
			switch start := uriStart.FindStringSubmatch(uri); {
			case start == nil:
			case !shared[scheme], m.repeatsSecret(uri):
				m.Resources = append(m.Resources, strconv.Quote(start[1]+"*"))
			case start[0] == uri:
				m.Resources = append(m.Resources, strconv.Quote(uri))
			default:
				m.Resources = append(m.Resources, strconv.Quote(start[0]+"*"))
			}
		}
		slices.Sort(m.Resources)
		m.Resources = slices.Compact(m.Resources)
	}
}
