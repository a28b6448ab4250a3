package e2e

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcp-gateway/internal/account/login/logintest"
)

// released holds files that commit 2279257 wrote or shipped. Every later
// release must read them. Its README.md says how they were made.
const released = "testdata/2279257"

// startReleased serves the state_dir of commit 2279257. The policy sets no
// secret, so nothing opens unless the gateway reads the secret file.
func startReleased(t *testing.T) (*company, logintest.Page) {
	t.Helper()
	t.Parallel()
	return startFromFixture(t, released, map[string]string{"state/secret": readText(t, released, "secret")})
}

func TestSignInsThat2279257StoredStillWork(t *testing.T) {
	c, kept := startReleased(t)
	c.requireStillSignedIn(kept)
}

func TestTheSecretFileOf2279257StillGivesTheSameAssertionKey(t *testing.T) {
	c, _ := startReleased(t)
	published := c.Do("GET", "/.well-known/jwks.json", "").Want(t, 200).Body
	equal(t, "the key set", published, readText(t, released, "jwks.json"))
}

// A sealed id is bound to its upstream's URL, and the fixture's upstream had a
// port that a test cannot count on. So the test first shows that sealAs2279257
// gives the fixture's ids exactly, and then has it seal them for today's port.
func TestIdsThat2279257SealedStillOpen(t *testing.T) {
	c, kept := startReleased(t)
	reseal := func(field, purpose, id string) string {
		equal(t, "the fixture's "+field, sealAs2279257(t, purpose, kept.Field("upstream_url"), id), kept.Field(field))
		return sealAs2279257(t, purpose, c.g.Upstream.URL, id)
	}
	session, task := reseal("session_id", "session id", "session-1"), reseal("task_id", "task id", "task-1")

	owner := c.byToken(kept)
	equal(t, "the session upstream", c.works(owner.With("Mcp-Session-Id", session)).Get("Mcp-Session-Id"), "session-1")
	owner.Call("tasks/get", taskParams(task)).OK(t)
	equal(t, "the task upstream", c.g.Upstream.One(t).Message.Text("params", "taskId"), "task-1")
}

// sealAs2279257 seals id for the fixture's caller, under the fixture's secret.
// It spells out the format rather than call the gateway's code, so that it
// cannot change along with that code.
func sealAs2279257(t *testing.T, purpose, upstreamURL, id string) string {
	t.Helper()
	_, secret, _ := strings.Cut(strings.TrimSpace(readText(t, released, "secret")), "\n")
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "mcp-gateway v1 "+purpose, 32)
	if err != nil {
		t.Fatal(err)
	}
	replica := sha256.Sum256([]byte(upstreamURL))
	content := fmt.Sprintf("%x %s", replica[:6], id)
	mac := hmac.New(sha256.New, key)
	for _, field := range []string{content, "/mcp", "https://sso.invalid", "dev-1", "acme", "main"} {
		mac.Write(append(binary.AppendUvarint(nil, uint64(len(field))), field...))
	}
	return "v1." + base64.RawURLEncoding.EncodeToString(append(mac.Sum(nil)[:20], content...))
}

// releasedVariables sets each variable that the policies of 2279257 name.
// "mcp-gateway check" contacts none of these hosts, and opens none of these paths.
var releasedVariables = []string{
	"LISTEN=127.0.0.1:0", "HOST_ADDRESS=127.0.0.1", "FRONT_ADDRESS=127.0.0.1",
	"PUBLIC_URL=https://mcp.corp.example", "OIDC_ISSUER=https://sso.invalid", "GATEWAY_SECRET=" + firstSecret,
	"STORE_URL=redis://store.invalid:6379", "STORE_PASSWORD=password", "STATE_DIR=/var/lib/mcp-gateway",
	"DIAGNOSTICS_URL=http://diagnostics.invalid/mcp", "SPAWNER_URL=http://spawner.invalid/mcp", "GRAPH_URL=http://graph.invalid/mcp",
	"PGBUS_MCP_TOKEN=the-token-of-the-diagnostics-server", "WHOAMI_TOKEN=the-static-token-of-the-whoami-example",
	"FILES_ROOT=/srv/files", "SERVER=/opt/files/server", "SERVER_DIR=/opt/files", "RUNTIME_DIR=/opt/node",
}

func TestPoliciesThat2279257ShippedStillLoadAndPassTheirTests(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "mcp-gateway")
	if output, err := exec.Command("go", "build", "-o", program, "mcp-gateway/cmd/mcp-gateway").CombinedOutput(); err != nil {
		t.Fatalf("building the gateway: %v\n%s", err, output)
	}
	// The verdicts are those of 2279257 itself.
	for file, verdict := range map[string]string{
		"configs/all.yaml":                   "is valid, and its 9 tests pass",
		"configs/diagnostics.yaml":           "is valid, and its 3 tests pass",
		"configs/filesystem.yaml":            "is valid, and its 2 tests pass",
		"configs/graph.yaml":                 "is valid, and its 3 tests pass",
		"configs/sandbox.yaml":               "is valid, and its 2 tests pass",
		"configs/spawner.yaml":               "is valid, and its 3 tests pass",
		"deploy/compose/policy/gateway.yaml": "is valid",
		"deploy/kubernetes/gateway.yaml":     "is valid",
		"deploy/systemd/gateway.yaml":        "is valid",
		"examples/whoami/gateway.yaml":       "is valid",
	} {
		check := exec.Command(program, "check", "--config", file)
		check.Dir, check.Env = filepath.Join(released, "policies"), releasedVariables
		output, err := check.CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v", file, err)
		}
		holds(t, string(output), file+" "+verdict+"\n")
		lacks(t, string(output), "not checked")
	}
}
