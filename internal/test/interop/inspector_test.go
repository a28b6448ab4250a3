//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// The audience is left at its default, the route's URL, and the keys to discovery.
const inspectorConfig = `
version: 1
listen: %s
auth:
  issuers:
    - url: %s
tenants:
  acme: {vars: {greeting: hello from acme}}
  globex: {vars: {greeting: hello from globex}}
upstreams:
  everything: {url: %q}
routes:
  - path: /mcp
    upstream: everything
    allow:
      - tools: echo
      - who: {roles: developer}
        tools: get-sum
    confine:
      - tools: echo
        arguments:
          message: {pin: "{vars.greeting}"}
`

func TestInspectorWithProvidersJWTGetsWhatPolicyAllows(t *testing.T) {
	provider := startProvider(t)
	upstream := startNodeEverything(t)
	route := startGateway(t, fmt.Sprintf(inspectorConfig, freeAddress(t), provider.issuer, upstream)).url + "/mcp"
	developer := inspector{route, provider.accessToken(t, "acme-developer", route)}
	viewer := inspector{route, provider.accessToken(t, "globex-viewer", route)}

	t.Run("the server itself lists more", func(t *testing.T) {
		all := inspector{url: upstream}.toolNames(t)
		for _, name := range []string{"echo", "get-env", "get-sum"} {
			if !slices.Contains(all, name) {
				t.Errorf("tools = %q, want %s among them", all, name)
			}
		}
	})
	t.Run("the list follows the token's roles", func(t *testing.T) {
		if got, want := developer.toolNames(t), []string{"echo", "get-sum"}; !slices.Equal(got, want) {
			t.Errorf("the developer's tools = %q, want %q", got, want)
		}
		if got, want := viewer.toolNames(t), []string{"echo"}; !slices.Equal(got, want) {
			t.Errorf("the viewer's tools = %q, want %q", got, want)
		}
	})
	t.Run("an allowed tool answers", func(t *testing.T) {
		if got, want := developer.callText(t, "get-sum", `{"a":2,"b":40}`), "The sum of 2 and 40 is 42."; got != want {
			t.Errorf("get-sum = %q, want %q", got, want)
		}
	})
	t.Run("the pin follows the token's tenant", func(t *testing.T) {
		for want, caller := range map[string]inspector{"Echo: hello from acme": developer, "Echo: hello from globex": viewer} {
			if got := caller.callText(t, "echo", `{}`); got != want {
				t.Errorf("echo = %q, want %q", got, want)
			}
		}
	})
	t.Run("a token for another resource is refused", func(t *testing.T) {
		stranger := inspector{route, provider.accessToken(t, "acme-developer", route+"/other")}
		out := run(t, stranger.command(t, "--method", "tools/list"))
		if out.err == nil || !strings.Contains(out.stderr, "auth_required") {
			t.Errorf("want the Inspector to fail with auth_required, got %v\n%s%s", out.err, out.stdout, out.stderr)
		}
	})
}

// An inspector is the MCP Inspector's CLI, aimed at one server.
type inspector struct {
	url   string
	token string // may be empty
}

func (i inspector) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	// --stored-auth-only keeps a 401 from starting a login.
	all := []string{npmProgram(t, "mcp-inspector"), "--cli", i.url, "--transport", "http", "--stored-auth-only", "--quiet"}
	if i.token != "" {
		all = append(all, "--header", "Authorization: Bearer "+i.token)
	}
	cmd := node(t, append(all, args...)...)
	cmd.Env = append(cmd.Env, "MCP_INSPECTOR_SECRET_STORE=file")
	return cmd
}

// ask runs the Inspector and decodes what it prints into result.
func (i inspector) ask(t *testing.T, result any, args ...string) {
	t.Helper()
	out := mustRun(t, i.command(t, args...))
	if err := json.Unmarshal([]byte(out), result); err != nil {
		t.Fatalf("the Inspector's output: %v\n%s", err, out)
	}
}

// toolNames returns the listed tools, sorted.
func (i inspector) toolNames(t *testing.T) []string {
	t.Helper()
	var result struct{ Tools []struct{ Name string } }
	i.ask(t, &result, "--method", "tools/list")
	var names []string
	for _, tool := range result.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return names
}

// callText calls a tool that must answer with one block of text.
func (i inspector) callText(t *testing.T, tool, arguments string) string {
	t.Helper()
	var result struct {
		Content []struct{ Text string }
		IsError bool
	}
	i.ask(t, &result, "--method", "tools/call", "--tool-name", tool, "--tool-args-json", arguments)
	if result.IsError || len(result.Content) != 1 {
		t.Fatalf("%s answered %+v, want one block and no error", tool, result)
	}
	return result.Content[0].Text
}
