//go:build interop

package interop

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The same server, links and calls under both shipped policies: only bubblewrap differs.
func TestBubblewrapStopsTheLinksThatAPlainProcessFollows(t *testing.T) {
	command(t, "bwrap") // fails clearly if it is missing
	for policy, reachable := range map[string]bool{"filesystem.yaml": true, "sandbox.yaml": false} {
		t.Run(policy, func(t *testing.T) {
			w := newFileWorld(t, nodeFile(t, "plain-files.js"))
			kept := filepath.Join(w.state, "kept.txt")
			w.write(kept, "what the gateway keeps")
			w.serve("--config", shippedPolicy(t, policy))

			if got := w.read("acme", "notes.txt"); got.text != notesOf("acme") {
				t.Fatalf("the tenant's own file gave %v", got)
			}
			for _, link := range []struct{ name, target, content string }{
				{"absolute", w.notes("globex"), notesOf("globex")},
				{"relative", "../globex/notes.txt", notesOf("globex")},
				{"through-proc", "/proc/self/root" + w.notes("globex"), notesOf("globex")},
				{"state", kept, "what the gateway keeps"},
			} {
				w.link("acme", link.name, link.target)
				want := "ENOENT"
				if reachable {
					want = link.content
				}
				if got := w.read("acme", link.name); got.ok != reachable || !strings.Contains(got.text, want) {
					t.Errorf("the link to %s gave %v, want %q", link.target, got, want)
				}
			}

			w.call("acme", "write_file", object{"path": "absolute", "content": "overwritten"})
			if text, err := os.ReadFile(w.notes("globex")); err != nil || (string(text) == "overwritten") != reachable {
				t.Errorf("after a write through the link, the other tenant's file holds %q (%v)", text, err)
			}

			// A process that shares the host's network finds the gateway's port in its table of sockets.
			w.link("acme", "sockets", "/proc/self/net/tcp")
			port := fmt.Sprintf(":%04X ", netip.MustParseAddrPort(strings.TrimPrefix(w.url, "http://")).Port())
			if got := w.read("acme", "sockets"); !got.ok || strings.Contains(got.text, port) != reachable {
				t.Errorf("the server's network has the gateway's port: want %t, got %v", reachable, got)
			}

			if len(processesNaming(t, w.root)) == 0 {
				t.Fatal("found no process of the running server")
			}
			_ = w.stop() // the test's cleanup checks how it ended
			awaitNoProcessNaming(t, w.root)
		})
	}
}

// processesNaming returns the command lines that hold text.
func processesNaming(t *testing.T, text string) (found []string) {
	t.Helper()
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if line, err := os.ReadFile(file); err == nil && strings.Contains(string(line), text) {
			found = append(found, string(line))
		}
	}
	return found
}

// awaitNoProcessNaming polls, since the kernel ends a sandbox's processes after bwrap has gone.
func awaitNoProcessNaming(t *testing.T, text string) {
	t.Helper()
	deadline := time.After(stopLimit)
	for retry := time.Tick(10 * time.Millisecond); len(processesNaming(t, text)) > 0; {
		select {
		case <-retry:
		case <-deadline:
			t.Fatalf("these outlive the gateway: %q", processesNaming(t, text))
		}
	}
}
