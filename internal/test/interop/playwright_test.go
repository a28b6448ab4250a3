//go:build interop

package interop

import (
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

// startPlaywright starts Playwright's server, whose Chromium can reach only
// loopback. It returns the URL, and the folder in which the server saves files.
func startPlaywright(t *testing.T) (url, folder string) {
	t.Helper()
	settings, err := json.Marshal(object{"browser": object{"browserName": "chromium", "isolated": true, "launchOptions": object{
		"executablePath": command(t, "chromium").Path, "headless": true, "chromiumSandbox": os.Getuid() != 0,
		"args": []string{"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	address := freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	cmd := node(t, nodeFile(t, "node_modules/@playwright/mcp/cli.js"), "--host", host, "--port", port, "--config", writeTemporary(t, "playwright.json", string(settings)))
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH")) // Debian's chromium is a shell script
	start(t, "playwright-mcp", cmd).awaitPort(t, address)
	// The server checks Host, and by default takes only this name.
	return "http://localhost:" + port + "/mcp", cmd.Dir
}

func writeTemporary(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// inputSchemas lists a session's tools.
func inputSchemas(t *testing.T, session *mcp.ClientSession) map[string]*jsonschema.Schema {
	t.Helper()
	schemas := map[string]*jsonschema.Schema{}
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		var schema jsonschema.Schema
		raw, _ := json.Marshal(tool.InputSchema)
		if err := json.Unmarshal(raw, &schema); err != nil {
			t.Fatal(err)
		}
		schemas[tool.Name] = &schema
	}
	return schemas
}

// leastValue returns a value for schema that leaves out all that is optional.
func leastValue(schema *jsonschema.Schema) any {
	switch {
	case len(schema.Enum) > 0:
		return schema.Enum[0]
	case schema.Type == "object":
		value := object{}
		for _, name := range schema.Required {
			value[name] = leastValue(schema.Properties[name])
		}
		return value
	}
	return object{"string": "about:blank", "number": 1, "integer": 1, "boolean": false, "array": []any{}}[schema.Type]
}

func TestInitOnPlaywrightLeavesEveryToolCallableAndOptionalArgumentsOptional(t *testing.T) {
	const token = "token-of-the-acme-service"
	url, folder := startPlaywright(t)
	starter := mustRun(t, command(t, gatewayBinary(t), "init", "--upstream", url))
	starter = strings.NewReplacer("${ACME_TOKEN}", token, "127.0.0.1:8080", "127.0.0.1:0").Replace(starter)
	checkLive := func(policy string) outcome {
		return run(t, command(t, gatewayBinary(t), "check", "--live", "--config", writeTemporary(t, "gateway.yaml", policy)))
	}
	if got := checkLive(starter); got.err != nil || got.stderr != "" {
		t.Errorf("check --live gave %+v for:\n%s", got, starter)
	}
	if got := checkLive(strings.ReplaceAll(starter, ", optional: true", "")); !strings.Contains(got.stderr, "makes the optional filename required") {
		t.Errorf("without optional, check --live gave %+v", got)
	}

	g := startGateway(t, starter)
	session := connectListening(t, g.url+"/mcp", token)
	own, listed := inputSchemas(t, connectListening(t, url, "none")), inputSchemas(t, session)
	if len(own) < 20 || len(listed) != len(own) {
		t.Fatalf("the server lists %d tools, and the gateway %d", len(own), len(listed))
	}
	call := func(tool string, arguments any) (text string, ok bool) {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			t.Fatalf("%s: %v", tool, err)
		}
		return textOf(result), !result.IsError
	}

	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html><h1>Plans of acme</h1></html>")
	}))
	defer page.Close()
	if text, ok := call("browser_navigate", object{"url": page.URL}); !ok {
		t.Fatalf("browser_navigate: %s", text)
	}
	if text, ok := call("browser_snapshot", object{}); !ok || !strings.Contains(text, "Plans of acme") {
		t.Errorf("a snapshot without a filename: %s", text)
	}
	text, _ := call("browser_snapshot", object{"filename": "page.md"})
	if saved, err := os.ReadFile(filepath.Join(folder, "page.md")); !strings.Contains(string(saved), "Plans of acme") {
		t.Errorf("a snapshot with a filename: %s (%v)", text, err)
	}
	if text, ok := call("browser_snapshot", object{"filename": "../page.md"}); ok || !strings.Contains(text, "does not climb out") {
		t.Errorf("the gateway did not refuse a filename that climbs out: %s", text)
	}

	for _, name := range slices.Sorted(maps.Keys(own)) {
		if got, want := listed[name], own[name]; len(got.Properties) != len(want.Properties) || !slices.Equal(got.Required, want.Required) {
			t.Errorf("%s is listed with %d arguments and requires %q; the server has %d and %q", name, len(got.Properties), got.Required, len(want.Properties), want.Required)
		}
		// The arguments mean nothing, so the tool may fail. But only Playwright writes
		// these headings, and it must have found the arguments to fit its schema.
		if text, _ := call(name, leastValue(own[name])); (text != "" && !strings.HasPrefix(text, "### ")) || strings.Contains(text, "Invalid arguments") {
			t.Errorf("%s did not reach the tool: %s", name, text)
		}
	}
}

// connectListening is connectSDK with the GET stream, on which Playwright pings its client.
func connectListening(t *testing.T, url, token string) *mcp.ClientSession {
	t.Helper()
	pool := &http.Transport{}
	t.Cleanup(pool.CloseIdleConnections)
	client := &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), Base: pool}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil).
		Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: client}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() }) // its server may be gone
	return session
}
