//go:build interop && linux

package interop

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A recipe is text from a provider's page in the manual. The tests run its code
// blocks, so a page that stops working fails them.
type recipe string

func readRecipe(t *testing.T, page string) recipe {
	t.Helper()
	return recipe(fileText(t, filepath.Join("../../../docs", page)))
}

// section returns the text under a second-level heading.
func (r recipe) section(t *testing.T, heading string) recipe {
	t.Helper()
	_, rest, found := strings.Cut(string(r), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("the page has no section %q", heading)
	}
	text, _, _ := strings.Cut(rest, "\n## ")
	return recipe(text)
}

// blocks returns the code blocks in a language, and requires at least one.
func (r recipe) blocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(string(r), -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		t.Fatalf("there is no %s block in:\n%s", language, r)
	}
	return blocks
}

// shell prepares the recipe's commands to run on h, in one shell that stops at the first failure.
func (r recipe) shell(t *testing.T, h host, env ...string) *exec.Cmd {
	t.Helper()
	cmd := h.command(t, "bash", "-euo", "pipefail", "-c", strings.Join(r.blocks(t, "sh"), ""))
	cmd.Env = append(append(cmd.Env, "TMPDIR="+cmd.Dir), env...)
	return cmd
}

// settings returns the recipe's YAML blocks as top-level keys of a policy file,
// with providerURL in place of the manual's example.
func (r recipe) settings(t *testing.T, providerURL string) string {
	t.Helper()
	var settings strings.Builder
	for _, block := range r.blocks(t, "yaml") {
		if fragment, ok := strings.CutPrefix(block, "# under auth"); ok {
			block = "auth:" + strings.ReplaceAll(fragment, "\n", "\n  ") + "\n"
		}
		settings.WriteString(block)
	}
	// A recipe names its provider at least once, and again for each endpoint that it spells out.
	const example = "https://sso.corp.example"
	return strings.ReplaceAll(replaceRequired(t, settings.String(), example, providerURL), example, providerURL)
}

// withLoginKey adds a line to auth.login in a recipe's settings.
func withLoginKey(t *testing.T, settings, line string) string {
	t.Helper()
	return replaceRequired(t, settings, "  login:\n", "  login:\n    "+line+"\n")
}

// Each provider has a network namespace to itself, so ports can be fixed. To a
// browser, localhost is another site than the provider's 127.0.0.1.
const (
	recipeURL   = "http://localhost:8000"
	recipeRoute = recipeURL + "/notes/mcp"
)

const recipePolicy = `version: 1
listen: 127.0.0.1:8000
public_url: ` + recipeURL + `
state_dir: %q
upstreams:
  notes: {url: %q}
routes:
  - path: /notes/mcp
    upstream: notes
    allow:
      - tools: [read, export]
      - who: {roles: developer}
        tools: deploy
    deny:
      - who: {groups: /contractors}
        tools: export
    confine:
      - tools: "*"
        arguments:
          tenant: {pin: "{tenant}"}
  - {path: /drafts/mcp, upstream: notes, allow: {tools: read}}
`

// A recipeSite is the built gateway, with recipePolicy and a recipe's settings,
// before a server whose tools answer with the tenant that they were given.
type recipeSite struct {
	host    host
	gateway *process
	file    string       // the policy
	calls   atomic.Int64 // tool calls that reached the server
}

// startRecipeSite starts a site on h. env has the variables that settings use.
func startRecipeSite(t *testing.T, h host, settings string, env ...string) *recipeSite {
	t.Helper()
	s := &recipeSite{host: h, file: filepath.Join(t.TempDir(), "gateway.yaml")}
	// The namespace has no route to a client's metadata document, so clients register.
	settings = withLoginKey(t, settings, "client_documents: false")
	putFile(t, s.file, fmt.Sprintf(recipePolicy, t.TempDir(), h.serve(t, s.notesServer()))+settings)
	s.startGateway(t, env...)
	return s
}

func (s *recipeSite) startGateway(t *testing.T, env ...string) {
	t.Helper()
	cmd := s.host.command(t, gatewayBinary(t), "serve", "--config", s.file)
	cmd.Env = append(cmd.Env, env...)
	s.gateway = start(t, "the gateway", cmd)
	s.gateway.awaitAddress(t)
}

// restartGateway keeps the store, and gives the gateway other variables.
func (s *recipeSite) restartGateway(t *testing.T, env ...string) {
	t.Helper()
	s.stopGateway(t)
	s.startGateway(t, env...)
}

// stopGateway frees the port for another site.
func (s *recipeSite) stopGateway(t *testing.T) {
	t.Helper()
	if err := s.gateway.stop(); err != nil {
		t.Fatalf("the gateway did not shut down cleanly: %v", err)
	}
}

func (s *recipeSite) notesServer() http.Handler {
	type arguments struct {
		Tenant string `json:"tenant"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	for _, name := range []string{"read", "export", "deploy"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
			s.calls.Add(1)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " as " + in.Tenant}}}, nil, nil
		})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}
