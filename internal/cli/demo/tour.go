package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"mcp-gateway/internal/cli/demo/provider"
)

func user(subject, tenant, role string) provider.User {
	return provider.User{
		Subject: subject,
		Label:   role + " in " + tenant,
		Claims:  provider.Claims{"sub": subject, "tenant": tenant, "roles": []string{role}},
	}
}

var (
	acmeDev     = user("acme-dev", "acme", "developer")
	acmeAdmin   = user("acme-admin", "acme", "admin")
	globexDev   = user("globex-dev", "globex", "developer")
	opsOperator = user("ops-oncall", "ops", "operator")

	users = []provider.User{acmeDev, acmeAdmin, globexDev, opsOperator}
)

// A stop is one call of the tour.
type stop struct {
	title     string
	user      provider.User
	route     string
	tool      string
	arguments string
	excerpt   *regexp.Regexp // picks what to show of an allowed call's result; nil expects a refusal
}

var tour = []stop{
	{
		"acme searches its code; the gateway fills in tenant_id", acmeDev, "/graph/mcp",
		"codebase_graph_query", `{"repo_id":"acme/api","query_type":"lexical","query":"CreateOrder"}`,
		regexp.MustCompile(`(name|tenant_id): .*`),
	},
	{
		"acme's model is talked into asking for globex's code", acmeDev, "/graph/mcp",
		"codebase_graph_query", `{"tenant_id":"globex","repo_id":"globex/core","query_type":"lexical"}`, nil,
	},
	{
		"acme starts a workspace through the one URL; it lands in acme's namespace", acmeDev, "/mcp",
		"spawner_spawn_workspace", `{"id":"scratch","templateRef":"team-acme/node"}`,
		regexp.MustCompile(`"(id|namespace)":"[^"]*"`),
	},
	{
		"globex tries to stop it", globexDev, "/mcp",
		"spawner_stop_workspace", `{"id":"scratch","namespace":"team-acme"}`, nil,
	},
	{
		"an operator looks at a failed job, but not at its payload", opsOperator, "/diagnostics/mcp",
		"pgbus_dlq_detail", `{"msg_id":87}`,
		regexp.MustCompile(`"(queue_name|message)":"[^"]*"`),
	},
	{
		"the wiki wants each user's own key, so the first call gets a link", acmeDev, "/mcp",
		"wiki_my_pages", `{}`, nil,
	},
}

// visit makes the stop's call with the SDK's client, and says what came of it.
// It fails if the gateway allows what it should refuse, or the reverse.
func (d *demo) visit(ctx context.Context, s stop) (outcome string, err error) {
	pool := &http.Transport{}
	defer pool.CloseIdleConnections()
	token := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: d.provider.Token(s.user.Claims)})
	client := mcp.NewClient(&mcp.Implementation{Name: "mcp-gateway-demo", Version: "1.0.0"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint:             d.url + s.route,
		HTTPClient:           &http.Client{Transport: &oauth2.Transport{Source: token, Base: pool}},
		DisableStandaloneSSE: true,
	}, nil)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, session.Close()) }()

	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: s.tool, Arguments: json.RawMessage(s.arguments)})
	if err != nil {
		return "", err
	}
	var text string
	for _, block := range result.Content {
		if block, ok := block.(*mcp.TextContent); ok {
			text += block.Text
		}
	}
	switch {
	case result.IsError != (s.excerpt == nil):
		return "", fmt.Errorf("unexpected result: %s", text)
	case result.IsError:
		return "refused: " + text, nil
	default:
		return "allowed: " + strings.Join(s.excerpt.FindAllString(text, -1), ", "), nil
	}
}
