//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestInstalledDemoRunsFromAnotherFolder(t *testing.T) {
	bin := t.TempDir()
	install := exec.Command("go", "install", "./cmd/mcp-gateway")
	install.Dir = "../../.."
	install.Env = append(os.Environ(), "GOBIN="+bin)
	mustRun(t, install)

	cmd := command(t, filepath.Join(bin, "mcp-gateway"), "demo", "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir)
	demo := start(t, "the demo", cmd)
	demo.awaitOutput(t, `Ctrl-C`)

	// What it prints is all that a new user has to go on.
	graph := inspector{
		url:   demo.awaitOutput(t, `http://127\.0\.0\.1:\d+/graph/mcp`)[0],
		token: demo.awaitOutput(t, `export ACME_DEV=(\S+)`)[1],
	}
	const tool = "codebase_graph_query"
	if names := graph.toolNames(t); !slices.Contains(names, tool) {
		t.Errorf("tools = %q, want %s among them", names, tool)
	}
	got := graph.callText(t, tool, `{"repo_id":"acme/api","query_type":"lexical","query":"CreateOrder"}`)
	if !strings.Contains(got, "tenant_id: acme") {
		t.Errorf("want an answer for the token's tenant, got:\n%s", got)
	}

	if err := demo.stop(); err != nil {
		t.Errorf("the demo did not shut down cleanly: %v", err)
	}
	if left, err := os.ReadDir(cmd.Dir); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v behind (%v)", left, err)
	}
}
