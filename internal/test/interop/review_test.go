//go:build interop

package interop

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
)

// A reviewWorld is the real graph server under review.yaml. The tenant acme has
// the reviews pr-1 and pr-2, each with its own clone of acme/api.
type reviewWorld struct {
	shippedGateway
	t    *testing.T
	root string
}

func newReviewWorld(t *testing.T, policy string) reviewWorld {
	t.Helper()
	command(t, "bwrap") // fails clearly if it is missing
	root, environment := t.TempDir(), venv(t, "graph")
	w := reviewWorld{t: t, root: root}
	writeClone(t, w.clone("pr-1"), "first_change")
	writeClone(t, w.clone("pr-2"), "second_change")
	w.shippedGateway = serveShipped(t, policy, map[string]string{
		"REVIEWS_ROOT": root, "SERVER_DIR": environment, "RUNTIME_DIR": pythonRuntime(t, environment),
	})
	return w
}

func (w reviewWorld) clone(review string) string { return filepath.Join(w.root, "acme", review, "api") }

// reviewToken returns a token with this review claim. All have one subject, as a review bot's tokens would.
func (w reviewWorld) reviewToken(tenant string, review any) string {
	return w.issuer.Token(demoprovider.Claims{"sub": "review-bot", "tenant": tenant, "review": review, "repos": []string{"acme/api"}})
}

// reviewer returns a caller in one of acme's reviews.
func (w reviewWorld) reviewer(review any) graphCaller {
	return graphCaller{w.t, w.url + "/review/mcp", w.reviewToken("acme", review), "acme/api"}
}

// homes returns the HOME of each process that has a graph database.
func (w reviewWorld) homes() (found []string) {
	// A HOME may be removed during the walk, so errors are expected.
	_ = filepath.WalkDir(w.state, func(path string, _ fs.DirEntry, _ error) error {
		if home, ok := strings.CutSuffix(path, "/.codesteward/graph.db"); ok {
			found = append(found, home)
		}
		return nil
	})
	return found
}

// holdRebuild starts a rebuild, and returns once the server is in the middle of
// it. The server waits there, on a package.json that is a named pipe, until
// finish is called. The rebuild must then succeed.
func (w reviewWorld) holdRebuild(review string) (finish func()) {
	t := w.t
	t.Helper()
	pipe := filepath.Join(w.clone(review), "package.json")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	c := w.reviewer(review)
	session, answer := connectSDK(t, c.url, c.token), make(chan string, 1)
	go func() {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "graph_rebuild", Arguments: object{"repo_id": c.repo, "repo_path": "api"}})
		if err != nil {
			answer <- err.Error()
			return
		}
		answer <- textOf(result)
	}()
	var writer *os.File
	pollUntil(t, "the server to read package.json", func() bool {
		var err error
		writer, err = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0) // fails while there is no reader
		return err == nil
	})
	t.Cleanup(func() { writer.Close() })
	return func() {
		t.Helper()
		if err := os.Remove(pipe); err != nil {
			t.Fatal(err)
		}
		if _, err := writer.WriteString("{}"); err != nil {
			t.Fatalf("the rebuild was no longer waiting: %v", err)
		}
		writer.Close()
		if got := <-answer; !strings.Contains(got, "status: ok") {
			t.Fatalf("the held rebuild gave %s", got)
		}
	}
}

func TestTwoReviewsOfOneTenantRunAtOnceAndCannotReadEachOther(t *testing.T) {
	w := newReviewWorld(t, shippedPolicy(t, "review.yaml"))
	first, second := w.reviewer("pr-1"), w.reviewer("pr-2")
	// A reviewed change can hold any link. The last one stays in its review, and shows that links are followed.
	writeClone(t, filepath.Join(w.root, "acme", "pr-2", "vendored"), "linked_inside")
	for name, target := range map[string]string{
		"relative.py": "../../pr-1/api/main.py",
		"host.py":     w.clone("pr-1") + "/main.py",
		"mounted.py":  "/workspace/acme/pr-1/api/main.py",
		"proc.py":     "/proc/1/root" + w.clone("pr-1") + "/main.py",
		"inside.py":   "../vendored/main.py",
	} {
		if err := os.Symlink(target, filepath.Join(w.clone("pr-2"), name)); err != nil {
			t.Fatal(err)
		}
	}

	finishFirst := w.holdRebuild("pr-1")
	second.rebuild("api")
	second.requireOnly("second_change", "first_change")
	finishFirst()

	first.requireRefused(
		toolUse{"graph_rebuild", object{"repo_id": "acme/api", "repo_path": "../pr-2/api"}},
		toolUse{"graph_rebuild", object{"repo_id": "acme/api", "repo_path": "/workspace/acme/pr-2/api"}},
		toolUse{"graph_status", object{"repo_id": "acme/web"}},
	)
	first.requireOnly("first_change", "second_change")
	second.requireOnly("second_change", "first_change")
	second.requireOnly("linked_inside", "first_change")

	if homes := w.homes(); len(homes) != 2 {
		t.Errorf("the graphs are in %q, want a HOME for each review", homes)
	}
	if got := w.stopAndListProcesses(); len(got) != 2 {
		t.Errorf("processes were started for %q, want one for each review", got)
	}
	if homes := w.homes(); len(homes) > 0 {
		t.Errorf("%q outlast the gateway", homes)
	}
}

func TestTwoTenantsReviewsWithOneNameStayApart(t *testing.T) {
	w := newReviewWorld(t, shippedPolicy(t, "review.yaml"))
	writeClone(t, filepath.Join(w.root, "globex", "pr-1", "api"), "plan_takeover")
	// The two tokens differ only in the tenant.
	acme, globex := w.reviewer("pr-1"), w.reviewer("pr-1")
	globex.token = w.reviewToken("globex", "pr-1")
	acme.rebuild("api")
	globex.rebuild("api")
	acme.requireOnly("first_change", "plan_takeover")
	globex.requireOnly("plan_takeover", "first_change")
}

func TestAnIdleReviewsProcessAndHomeAreGone(t *testing.T) {
	w := newReviewWorld(t, editedPolicy(t, "review.yaml", `idle: 30m`, "idle: 1s"))
	// A process is never stopped during a call, so this look cannot come too late.
	finish := w.holdRebuild("pr-1")
	homes := w.homes()
	if running := processesNaming(t, w.root); len(homes) != 1 || len(running) == 0 {
		t.Fatalf("during a call there are the homes %q and the processes %q", homes, running)
	}
	finish()

	// The sandbox's first process has bwrap's arguments too, and its end takes the server with it.
	awaitNoProcessNaming(t, w.root)
	pollUntil(t, "the removal of the HOME", func() bool {
		_, err := os.Lstat(homes[0])
		return os.IsNotExist(err)
	})
	if got := w.reviewer("pr-1").query("lexical"); !strings.Contains(got, "total: 0") {
		t.Errorf("the next process does not start with an empty graph:\n%s", got)
	}
	if _, err := os.Stat(filepath.Join(w.clone("pr-1"), "main.py")); err != nil {
		t.Errorf("the clone was not left alone: %v", err)
	}
}

func TestAReviewClaimThatIsNoPlainNameStartsNoProcess(t *testing.T) {
	w := newReviewWorld(t, shippedPolicy(t, "review.yaml"))
	for _, review := range []any{nil, "", ".", "..", "../globex", "pr-1/api", "--bind", "pr 1", []string{"pr-1", "pr-2"}} {
		// No argument rule of this tool reads the claim, so only the command's own check can refuse.
		got := w.reviewer(review).call("graph_status", object{"repo_id": "acme/api"})
		want := "claims.review"
		if review == nil || review == "" {
			want = "lacks a value"
		}
		if got.status != "403" || !strings.Contains(got.body, want) {
			t.Errorf("the review %#v gave %v, want a 403 that says %q", review, got, want)
		}
	}
	if got := w.stopAndListProcesses(); len(got) > 0 {
		t.Errorf("processes were started for %q", got)
	}
}

func TestAReviewWithNoFolderFailsAndMakesNone(t *testing.T) {
	w := newReviewWorld(t, shippedPolicy(t, "review.yaml"))
	if got := w.reviewer("pr-3").call("graph_status", object{"repo_id": "acme/api"}); got.status != "502" {
		t.Errorf("got %v, want 502", got)
	}
	w.awaitOutput(t, `bwrap: .*pr-3`)
	if _, err := os.Stat(filepath.Join(w.root, "acme", "pr-3")); !os.IsNotExist(err) {
		t.Errorf("the folder was made (%v)", err)
	}
	w.reviewer("pr-1").rebuild("api")
}
