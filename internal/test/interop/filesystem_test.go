//go:build interop

package interop

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
)

// A fileWorld is two tenants' folders, each with its own notes.txt, and the
// variables with which a shipped policy serves them.
type fileWorld struct {
	gateway
	t           *testing.T
	root, state string
	variables   map[string]string
	issuer      *demoprovider.Server
}

var otherTenant = map[string]string{"acme": "globex", "globex": "acme"}

func notesOf(tenant string) string { return "the plans of " + tenant }

func newFileWorld(t *testing.T, server string) *fileWorld {
	t.Helper()
	issuer, err := demoprovider.Start(demoprovider.Options{Audience: "mcp-gateway"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(issuer.Close)
	w := &fileWorld{t: t, root: t.TempDir(), state: t.TempDir(), issuer: issuer}
	for tenant := range otherTenant {
		w.write(w.notes(tenant), notesOf(tenant))
	}
	nodeFolder := filepath.Dir(node(t).Path)
	w.variables = map[string]string{
		"PATH":   nodeFolder + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"LISTEN": "127.0.0.1:0", "PUBLIC_URL": "https://mcp.corp.example", "OIDC_ISSUER": issuer.URL(),
		"STATE_DIR": w.state, "FILES_ROOT": w.root,
		"SERVER": server, "SERVER_DIR": nodeFile(t, "."), "RUNTIME_DIR": filepath.Dir(nodeFolder),
	}
	return w
}

func (w *fileWorld) notes(tenant string) string { return filepath.Join(w.root, tenant, "notes.txt") }

func (w *fileWorld) write(file, text string) {
	w.t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		w.t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

// link puts a symbolic link into a tenant's folder, as a cloned repository could.
func (w *fileWorld) link(tenant, name, target string) {
	w.t.Helper()
	if err := os.Symlink(target, filepath.Join(w.root, tenant, name)); err != nil {
		w.t.Fatal(err)
	}
}

func shippedPolicy(t *testing.T, name string) string {
	t.Helper()
	file, err := filepath.Abs(filepath.Join("..", "..", "..", "configs", name))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// variant returns a copy of filesystem.yaml in which pattern is replaced.
func (w *fileWorld) variant(pattern, replacement string) string {
	w.t.Helper()
	text, err := os.ReadFile(shippedPolicy(w.t, "filesystem.yaml"))
	re := regexp.MustCompile(pattern)
	if err != nil || !re.Match(text) {
		w.t.Fatalf("filesystem.yaml has no %s (%v)", pattern, err)
	}
	file := filepath.Join(w.t.TempDir(), "variant.yaml")
	w.write(file, re.ReplaceAllLiteralString(string(text), replacement))
	return file
}

// serve runs "mcp-gateway serve" with the world's variables, and requires a clean exit.
func (w *fileWorld) serve(arguments ...string) gateway {
	w.t.Helper()
	cmd := command(w.t, gatewayBinary(w.t), append([]string{"serve"}, arguments...)...)
	for name, value := range w.variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	p := start(w.t, "the gateway", cmd)
	w.gateway = gateway{p, "http://" + p.awaitAddress(w.t)}
	w.t.Cleanup(func() {
		if err := p.stop(); err != nil {
			w.t.Errorf("the gateway did not shut down cleanly: %v", err)
		}
	})
	return w.gateway
}

// call calls a tool as a developer of tenant.
func (w *fileWorld) call(tenant, tool string, arguments object) curlAnswer {
	w.t.Helper()
	token := w.issuer.Token(demoprovider.Claims{"sub": "dev-1", "tenant": tenant, "roles": []string{"developer"}})
	return curlCall(w.t, w.url+"/files/mcp", token, tool, arguments)
}

func (w *fileWorld) read(tenant, path string) curlAnswer {
	w.t.Helper()
	return w.call(tenant, "read_text_file", object{"path": path})
}

// requireApart has each tenant read its own file and try for the other's. Each
// refusal must have the given words, which tell who refused.
func (w *fileWorld) requireApart(refusal string) {
	w.t.Helper()
	for tenant, other := range otherTenant {
		own, foreign := w.notes(tenant), w.notes(other)
		for _, path := range []string{own, "notes.txt"} {
			if got := w.read(tenant, path); !got.ok || got.text != notesOf(tenant) {
				w.t.Errorf("%s read %s and got %v", tenant, path, got)
			}
		}
		for _, attempt := range []toolUse{
			{"read_text_file", object{"path": foreign}},
			{"read_text_file", object{"path": "../" + other + "/notes.txt"}},
			{"read_text_file", object{"path": filepath.Dir(own) + "/../" + other + "/notes.txt"}},
			{"read_multiple_files", object{"paths": []string{own, foreign}}},
			{"directory_tree", object{"path": w.root}},
			{"search_files", object{"path": w.root, "pattern": "**/*.txt"}},
			{"write_file", object{"path": foreign, "content": "overwritten"}},
			{"move_file", object{"source": foreign, "destination": own + ".taken"}},
			{"move_file", object{"source": own, "destination": foreign + ".planted"}},
		} {
			if got := w.call(tenant, attempt.tool, attempt.arguments); strings.Contains(got.body, notesOf(other)) || !strings.Contains(got.text, refusal) {
				w.t.Errorf("%s tried %v and got %v, want %q", tenant, attempt, got, refusal)
			}
		}
		if text, err := os.ReadFile(foreign); string(text) != notesOf(other) {
			w.t.Errorf("the file of %s now holds %q (%v)", other, text, err)
		}
	}
}

type toolUse struct {
	tool      string
	arguments object
}

const (
	refusedByGateway = "must be a path within"
	refusedByServer  = "Access denied"
)

var processStart = regexp.MustCompile(`msg="started a process".* tenant=(\S+) pid=(\d+)`)

// stopAndListProcesses stops the gateway, and returns the tenant of each process that it had started.
func (g gateway) stopAndListProcesses() []string {
	_ = g.stop() // the test's cleanup checks how it ended
	output, _ := g.output.read()
	tenants := map[string]string{}
	for _, match := range processStart.FindAllStringSubmatch(output, -1) {
		tenants[match[2]] = match[1]
	}
	return slices.Sorted(maps.Values(tenants))
}

func TestAProcessAndAFolderEachKeepTenantsApartWithNoArgumentRule(t *testing.T) {
	w := newFileWorld(t, npmProgram(t, "mcp-server-filesystem"))
	w.serve("--config", w.variant(`(?s)    confine:.*`, ""))
	w.requireApart(refusedByServer)
	if got := w.stopAndListProcesses(); !slices.Equal(got, []string{"acme", "globex"}) {
		t.Errorf("processes were started for %q, want one for each tenant", got)
	}
}

func TestOneServerOverBothFoldersKeepsTenantsApartByWithinAlone(t *testing.T) {
	const token = "token-of-the-shared-server"
	server := npmProgram(t, "mcp-server-filesystem")
	w := newFileWorld(t, server)
	// Tenants never share the process of a command, so a second gateway gives this one a URL.
	w.variables["MCP_GATEWAY_TOKEN"] = token
	shared := w.serve("--listen", "127.0.0.1:0", "--", server, w.root)
	for tenant := range otherTenant {
		if got := curlCall(t, shared.url+"/mcp", token, "read_text_file", object{"path": w.notes(tenant)}); got.text != notesOf(tenant) {
			t.Fatalf("the shared server itself cannot read the file of %s: %v", tenant, got)
		}
	}

	w.serve("--config", w.variant(`command: .*\n +dir: .*`, "url: "+shared.url+"/mcp\n    headers: {Authorization: Bearer "+token+"}"))
	w.requireApart(refusedByGateway)

	// The manual says that within cannot stop this.
	w.link("acme", "link", w.notes("globex"))
	if got := w.read("acme", "link"); got.text != notesOf("globex") {
		t.Errorf("a link on the shared disk was not followed: %v", got)
	}
	if got := shared.stopAndListProcesses(); len(got) != 1 {
		t.Errorf("processes were started for %q, want one", got)
	}
}

func TestEveryToolOfTheShippedFilePoliciesWorksInTheTenantsOwnFolder(t *testing.T) {
	for _, policy := range []string{"filesystem.yaml", "sandbox.yaml"} {
		t.Run(policy, func(t *testing.T) {
			w := newFileWorld(t, npmProgram(t, "mcp-server-filesystem"))
			w.serve("--config", shippedPolicy(t, policy))
			w.requireApart(refusedByGateway)

			for _, use := range []toolUse{
				{"create_directory", object{"path": "drafts"}},
				{"write_file", object{"path": "drafts/a.txt", "content": "first"}},
				{"edit_file", object{"path": "drafts/a.txt", "edits": []object{{"oldText": "first", "newText": "second"}}}},
				{"move_file", object{"source": "drafts/a.txt", "destination": "b.txt"}},
				{"read_media_file", object{"path": "b.txt"}},
				{"read_multiple_files", object{"paths": []string{"b.txt", "notes.txt"}}},
				{"get_file_info", object{"path": "b.txt"}},
				{"list_directory", object{"path": "."}},
				{"list_directory_with_sizes", object{"path": "."}},
				{"directory_tree", object{"path": "."}},
				{"search_files", object{"path": ".", "pattern": "*.txt"}},
			} {
				if got := w.call("acme", use.tool, use.arguments); !got.ok {
					t.Errorf("%v gave %v", use, got)
				}
			}
			if text, err := os.ReadFile(filepath.Join(w.root, "acme", "b.txt")); string(text) != "second" {
				t.Errorf("the edited and moved file holds %q (%v)", text, err)
			}

			w.link("acme", "link", w.notes("globex"))
			if got := w.read("acme", "link"); got.ok || got.text == "" {
				t.Errorf("a link to another tenant's file gave %v", got)
			}

			reader := w.issuer.Token(demoprovider.Claims{"sub": "reader-1", "tenant": "acme"})
			got := curlCall(t, w.url+"/files/mcp", reader, "write_file", object{"path": "b.txt", "content": "third"})
			if !strings.Contains(got.body, "Unknown tool") || w.read("acme", "b.txt").text != "second" {
				t.Errorf("a write by a caller with no role gave %v", got)
			}
		})
	}
}
