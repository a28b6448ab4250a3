//go:build interop

package interop

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// writeClone makes a repository of one Python file, in which the function name calls a helper.
func writeClone(t *testing.T, folder, name string) {
	t.Helper()
	source := fmt.Sprintf("def %[1]s():\n    return %[1]s_helper()\n\n\ndef %[1]s_helper():\n    return 1\n", name)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(folder, "main.py"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
}

// A graphCaller calls the graph server's tools about one repository.
type graphCaller struct {
	t                *testing.T
	url, token, repo string
}

func (c graphCaller) call(tool string, arguments object) curlAnswer {
	c.t.Helper()
	return curlCall(c.t, c.url, c.token, tool, arguments)
}

// rebuild indexes the folder at path, which must work.
func (c graphCaller) rebuild(path string) {
	c.t.Helper()
	got := c.call("graph_rebuild", object{"repo_id": c.repo, "repo_path": path})
	if !got.ok || !strings.Contains(got.text, "status: ok") || !strings.Contains(got.text, "backend_connected: true") {
		c.t.Fatalf("rebuilding %s gave %v", path, got)
	}
}

// query returns all that a type of query finds.
func (c graphCaller) query(queryType string) string {
	c.t.Helper()
	got := c.call("codebase_graph_query", object{"repo_id": c.repo, "query_type": queryType})
	if !got.ok {
		c.t.Fatalf("a %s query gave %v", queryType, got)
	}
	return got.text
}

// requireOnly requires that the graph has the clone that [writeClone] made for own, and nothing of foreign.
func (c graphCaller) requireOnly(own, foreign string) {
	c.t.Helper()
	for queryType, want := range map[string]string{"lexical": "name: " + own + "\n", "referential": "to_name: " + own + "_helper\n"} {
		if got := c.query(queryType); !strings.Contains(got, want) || strings.Contains(got, foreign) {
			c.t.Errorf("a %s query should find %s and not %s, but gave:\n%s", queryType, own, foreign, got)
		}
	}
}

// requireRefused requires that the gateway, and not the server, refuses each use.
func (c graphCaller) requireRefused(uses ...toolUse) {
	c.t.Helper()
	for _, use := range uses {
		if got := c.call(use.tool, use.arguments); got.ok || !strings.HasPrefix(got.text, "Argument ") {
			c.t.Errorf("%v gave %v, want a refusal", use, got)
		}
	}
}

// startGraphServer starts codesteward-mcp over HTTP, and returns its URL. The
// shipped policy expects the clones in /workspace, so bubblewrap shows them there.
func startGraphServer(t *testing.T, clones string) string {
	t.Helper()
	environment, address := venv(t, "graph"), freeAddress(t)
	runtime := pythonRuntime(t, environment)
	host, port, _ := net.SplitHostPort(address)
	cmd := command(t, "bwrap", "--die-with-parent", "--unshare-pid", "--proc", "/proc", "--dev", "/dev",
		"--ro-bind", "/usr", "/usr", "--ro-bind-try", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64",
		"--ro-bind", runtime, runtime, "--ro-bind", environment, environment, "--ro-bind", clones, "/workspace",
		"--dir", "/home/server", "--chdir", "/home/server", "--setenv", "HOME", "/home/server",
		filepath.Join(environment, "bin", "codesteward-mcp"), "--transport", "http", "--host", host, "--port", port)
	start(t, "codesteward-mcp", cmd).awaitPort(t, address)
	return "http://" + address + "/mcp"
}

// The two tenants' repositories, as graph.yaml names them, and the function in each.
var graphTenants = map[string]struct{ repo, function string }{
	"acme":   {"acme/api", "create_order"},
	"globex": {"globex/core", "plan_takeover"},
}

// writeTenantClones returns a folder with a clone for each tenant, in TENANT/clone.
func writeTenantClones(t *testing.T) string {
	t.Helper()
	clones := t.TempDir()
	for tenant, own := range graphTenants {
		writeClone(t, filepath.Join(clones, tenant, "clone"), own.function)
	}
	return clones
}

func (g shippedGateway) graphCaller(t *testing.T, tenant string) graphCaller {
	return graphCaller{t, g.url + "/graph/mcp", g.developerToken(tenant), graphTenants[tenant].repo}
}

// requireGraphsApart has each tenant index its own clone, which is under root
// as the server sees it, and then try for the other's.
func requireGraphsApart(t *testing.T, g shippedGateway, root string) {
	t.Helper()
	for tenant := range graphTenants {
		g.graphCaller(t, tenant).rebuild("clone")
	}
	for tenant, other := range otherTenant {
		c, own, foreign := g.graphCaller(t, tenant), graphTenants[tenant], graphTenants[other]
		c.requireRefused(
			toolUse{"codebase_graph_query", object{"tenant_id": other, "repo_id": own.repo, "query_type": "lexical"}},
			toolUse{"codebase_graph_query", object{"repo_id": foreign.repo, "query_type": "lexical"}},
			toolUse{"codebase_graph_query", object{"repo_id": own.repo, "query_type": "cypher", "query": "MATCH (n) RETURN n.name"}},
			toolUse{"graph_status", object{"repo_id": "../" + other + "/" + foreign.repo}},
			toolUse{"graph_rebuild", object{"repo_id": own.repo, "repo_path": root + "/" + other + "/clone"}},
			toolUse{"graph_rebuild", object{"repo_id": own.repo, "repo_path": "clone", "changed_files": []string{"../../" + other + "/clone/main.py"}}},
		)
		c.requireOnly(own.function, foreign.function)
	}
}

func TestTwoTenantsStayApartOnOneRealGraphServer(t *testing.T) {
	clones := writeTenantClones(t)
	direct := startGraphServer(t, clones)
	g := serveShipped(t, shippedPolicy(t, "graph.yaml"), map[string]string{"GRAPH_URL": direct})
	requireGraphsApart(t, g, "/workspace")

	t.Run("the server itself shows every tenant", func(t *testing.T) {
		result, err := connectSDK(t, direct, "none").CallTool(t.Context(), &mcp.CallToolParams{
			Name: "codebase_graph_query", Arguments: object{"tenant_id": "acme", "query_type": "cypher", "query": "MATCH (n) RETURN n.name"},
		})
		if err != nil || !strings.Contains(textOf(result), graphTenants["globex"].function) {
			t.Errorf("a raw query gave %+v (%v)", result, err)
		}
	})

	t.Run("models are not told to use what the policy refuses", func(t *testing.T) {
		for url, misleads := range map[string]bool{direct: true, g.url + "/graph/mcp": false} {
			session := connectSDK(t, url, g.developerToken("acme"))
			list, err := session.ListTools(t.Context(), nil)
			if err != nil {
				t.Fatal(err)
			}
			text := session.InitializeResult().Instructions
			if !strings.Contains(text, "graph_rebuild") {
				t.Errorf("the instructions of %s are %q", url, text)
			}
			for _, tool := range list.Tools {
				text += tool.Description
			}
			for _, advice := range []string{"cypher", "can be omitted", "Omit it"} {
				if strings.Contains(text, advice) != misleads {
					t.Errorf("%s says %q: want %t, in:\n%s", url, advice, misleads, text)
				}
			}
		}
	})

	// The docs say that argument rules cannot close these two.
	t.Run("repo_id does not limit repo_path", func(t *testing.T) {
		web := graphCaller{t, g.url + "/graph/mcp", g.developerToken("acme"), "acme/web"}
		web.rebuild("clone")
		web.requireOnly(graphTenants["acme"].function, graphTenants["globex"].function)
	})
	t.Run("a link in a clone is followed", func(t *testing.T) {
		if err := os.Symlink("../../globex/clone/main.py", filepath.Join(clones, "acme", "clone", "link.py")); err != nil {
			t.Fatal(err)
		}
		c := g.graphCaller(t, "acme")
		c.rebuild("clone")
		if got := c.query("lexical"); !strings.Contains(got, graphTenants["globex"].function) {
			t.Errorf("the link was not followed:\n%s", got)
		}
	})
}

// This is the change to graph.yaml that docs/servers/graph.md recommends.
func TestARealGraphProcessForEachTenantKeepsItsFilesOutOfTheClones(t *testing.T) {
	clones := writeTenantClones(t)
	policy := editedPolicy(t, "graph.yaml",
		`url: "\$\{GRAPH_URL\}"\n +host: .*\n +sessions: .*`, "command: [codesteward-mcp, --transport, stdio]",
		`/workspace/`, clones+"/")
	g := serveShipped(t, policy, map[string]string{"PATH": filepath.Join(venv(t, "graph"), "bin")})
	requireGraphsApart(t, g, clones)

	if got := g.stopAndListProcesses(); len(got) != 2 || got[0] == got[1] {
		t.Errorf("processes were started for %q, want one for each tenant", got)
	}
	for tenant := range graphTenants {
		if entries, err := os.ReadDir(filepath.Join(clones, tenant)); err != nil || len(entries) != 1 {
			t.Errorf("the folder of %s holds %v (%v), want only its clone", tenant, entries, err)
		}
	}
}
