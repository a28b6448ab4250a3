package portal

import (
	"cmp"
	"fmt"
	"strings"
)

// A snippet connects one kind of client to a route.
type snippet struct{ Client, Where, Text string }

// serverName is what a client calls a route: "graph" for /graph/mcp.
func serverName(path string) string {
	name := strings.NewReplacer("/", "-", ".", "-", "~", "-").Replace(strings.TrimSuffix(path, "/mcp"))
	return cmp.Or(strings.Trim(name, "-"), "gateway")
}

// snippets returns the setup of a route for each kind of client. With
// mustChoose, they send the tenant in X-Tenant. Nothing needs shell quoting,
// because route paths, the public URL and tenant ids are validated to hold only
// plain characters.
func snippets(route *routeView, tenant string, mustChoose bool) []snippet {
	name, flag, member := route.Name, "", ""
	if mustChoose {
		name += "-" + strings.ReplaceAll(tenant, ".", "-")
		flag, member = " --header X-Tenant:"+tenant, fmt.Sprintf(",\n      \"headers\": {\"X-Tenant\": %q}", tenant)
	}
	file := func(key, members string) string {
		return fmt.Sprintf("{\n  %q: {\n    %q: {\n      %s\"url\": %q%s\n    }\n  }\n}", key, name, members, route.URL, member)
	}
	remote := "npx mcp-remote " + route.URL + flag
	if strings.HasPrefix(route.URL, "http:") {
		remote += " --allow-http"
	}
	return []snippet{
		{"Claude Code", "Run this, then sign in with /mcp.", "claude mcp add --transport http " + name + " " + route.URL + flag},
		{"VS Code", "Add this to .vscode/mcp.json.", file("servers", "\"type\": \"http\",\n      ")},
		{"Cursor", "Add this to .cursor/mcp.json.", file("mcpServers", "")},
		{"mcp-remote", "For a client that only starts commands.", remote},
	}
}
