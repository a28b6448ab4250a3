//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

const pythonNotesConfig = `
version: 1
listen: 127.0.0.1:0
auth:
  tokens:
    - {subject: dev-1, tenant: acme, token: the-token-of-tenant-acme}
    - {subject: dev-2, tenant: globex, token: the-token-of-tenant-globex}
tenants:
  acme:
    vars: {folders: [inbox, acme-plans]}
  globex:
    vars: {folders: [inbox, globex-plans]}
upstreams:
  notes: %s
routes:
  - path: /mcp
    upstream: notes
    allow: [{tools: [add_note, read_notes, reindex]}]
    confine:
      - tools: "*"
        arguments:
          tenant: {pin: "{tenant}"}
      - tools: [add_note, read_notes]
        arguments:
          folder: {one_of: "{vars.folders}", optional: true}
`

// pythonNotesUpstream starts python/notes.py, unless the gateway is to, and
// returns the upstream's settings. The way is pass, held, sse or stdio.
func pythonNotesUpstream(t *testing.T, environment, library, way string) string {
	t.Helper()
	interpreter := filepath.Join(venv(t, environment), "bin", "python")
	script, err := filepath.Abs(filepath.Join("python", "notes.py"))
	if err != nil {
		t.Fatal(err)
	}
	if way == "stdio" {
		return fmt.Sprintf("{command: [%q, %q, %s, stdio]}", interpreter, script, library)
	}
	address := freeAddress(t)
	transport, settings := "streamable-http", fmt.Sprintf(`{url: "http://%s/mcp", sessions: %s}`, address, way)
	if way == "sse" {
		transport, settings = "sse", fmt.Sprintf(`{url: "http://%s/sse", transport: sse}`, address)
	}
	_, port, _ := net.SplitHostPort(address)
	start(t, "notes.py", command(t, interpreter, script, library, transport, port)).awaitPort(t, address)
	return settings
}

// A pythonNotesClient is the Go SDK's client, as one tenant.
type pythonNotesClient struct {
	t        *testing.T
	session  *mcp.ClientSession
	progress chan string // the message of each progress notification
}

func connectPythonNotes(t *testing.T, url, tenant, revision string) pythonNotesClient {
	t.Helper()
	pool := &http.Transport{}
	t.Cleanup(pool.CloseIdleConnections)
	token := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "the-token-of-tenant-" + tenant})
	progress := make(chan string, 100)
	client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params.Message },
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint: url, HTTPClient: &http.Client{Transport: &oauth2.Transport{Source: token, Base: pool}},
	}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() }) // nothing is left to check
	return pythonNotesClient{t, session, progress}
}

// expect requires a result with exactly this text.
func (c pythonNotesClient) expect(tool string, arguments object, want string) {
	c.t.Helper()
	result, err := c.session.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		c.t.Fatalf("%s %v: %v", tool, arguments, err)
	}
	if result.IsError || textOf(result) != want {
		c.t.Errorf("%s %v gave %q, want %q", tool, arguments, textOf(result), want)
	}
}

// expectRefusal requires that the gateway refuses the named argument.
func (c pythonNotesClient) expectRefusal(tool string, arguments object, name string) {
	c.t.Helper()
	result, err := c.session.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		c.t.Fatalf("%s %v: %v", tool, arguments, err)
	}
	if !result.IsError || !strings.HasPrefix(textOf(result), `Argument "`+name+`"`) {
		c.t.Errorf("%s %v gave %q, want a refusal of %s", tool, arguments, textOf(result), name)
	}
}

// listedSchema returns a tool's input schema, whose defaults must fit it.
func (c pythonNotesClient) listedSchema(tool string) *jsonschema.Resolved {
	c.t.Helper()
	list, err := c.session.ListTools(c.t.Context(), nil)
	if err != nil {
		c.t.Fatal(err)
	}
	i := slices.IndexFunc(list.Tools, func(listed *mcp.Tool) bool { return listed.Name == tool })
	if i < 0 {
		c.t.Fatalf("%s is not listed", tool)
	}
	var schema jsonschema.Schema
	text, err := json.Marshal(list.Tools[i].InputSchema)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	if err != nil {
		c.t.Fatalf("%v in %s", err, text)
	}
	return resolved
}

// requireProgress requires the caller's own three steps, in order. Every caller uses the same token.
func (c pythonNotesClient) requireProgress(tenant string) {
	c.t.Helper()
	params := &mcp.CallToolParams{Name: "reindex", Arguments: object{"steps": 3}}
	params.SetProgressToken("the-same-token")
	if result, err := c.session.CallTool(c.t.Context(), params); err != nil || textOf(result) != "done" {
		c.t.Fatalf("reindex gave %+v (%v)", result, err)
	}
	for step := 1; step <= 3; step++ {
		select {
		case got := <-c.progress:
			if want := fmt.Sprint(tenant, " ", step); got != want {
				c.t.Errorf("the progress says %q, want %q", got, want)
			}
		case <-time.After(stopLimit):
			c.t.Fatalf("%s heard nothing of step %d", tenant, step)
		}
	}
}

// requireNotesWork has two tenants keep, read and reindex notes through a gateway in front of upstream.
func requireNotesWork(t *testing.T, upstream string) {
	g := startGateway(t, fmt.Sprintf(pythonNotesConfig, upstream))
	// One tenant's client is of each era. The newer falls back if a passed server is older.
	clients := map[string]pythonNotesClient{
		"acme":   connectPythonNotes(t, g.url+"/mcp", "acme", "2025-11-25"),
		"globex": connectPythonNotes(t, g.url+"/mcp", "globex", "2026-07-28"),
	}
	for tenant, c := range clients {
		c.expect("add_note", object{"text": tenant + " left out"}, "kept")
		c.expect("add_note", object{"text": tenant + " null", "folder": nil}, "kept")
		c.expect("add_note", object{"text": tenant + " filed", "folder": "inbox"}, "kept")
		c.expectRefusal("add_note", object{"text": "planted", "tenant": otherTenant[tenant]}, "tenant")
		c.expectRefusal("add_note", object{"text": "misfiled", "folder": otherTenant[tenant] + "-plans"}, "folder")
	}
	for tenant, c := range clients {
		c.expect("read_notes", object{}, fmt.Sprintf("%[1]s left out,%[1]s null,%[1]s filed", tenant))
		c.expect("read_notes", object{"folder": "inbox"}, tenant+" filed")
		c.requireProgress(tenant)

		// Pydantic lists an optional argument as a string or null, with the default null.
		schema := c.listedSchema("read_notes")
		if schema.Schema().Properties["tenant"] != nil || schema.Validate(map[string]any{}) != nil {
			t.Errorf("%s is asked for an argument that is pinned or optional", tenant)
		}
		for folder, fits := range map[any]bool{nil: true, tenant + "-plans": true, otherTenant[tenant] + "-plans": false} {
			if err := schema.Validate(map[string]any{"folder": folder}); (err == nil) != fits {
				t.Errorf("the folder %v fits the schema of %s: want %t, got %v", folder, tenant, fits, err)
			}
		}
	}
}

func TestTwoTenantsWorkOnPythonServersByEveryTransport(t *testing.T) {
	// The graph server's environment is the one that has version 1 of the SDK.
	for library, environment := range map[string]string{"sdk": "sdk", "sdk1": "graph", "fastmcp": "sdk"} {
		for _, way := range []string{"pass", "held", "stdio", "sse"} {
			t.Run(library+"/"+way, func(t *testing.T) {
				requireNotesWork(t, pythonNotesUpstream(t, environment, library, way))
			})
		}
	}
}

// This runs over HTTP only. On stdio the SDK keeps to the era of the first request, even if that one fails.
func TestClientsOfBothErasWorkOnAHeldPythonServerThatRefusesInitialize(t *testing.T) {
	requireNotesWork(t, pythonNotesUpstream(t, "sdk", "sdk-modern", "held"))
}
