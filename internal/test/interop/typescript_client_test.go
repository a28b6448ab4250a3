//go:build interop

package interop

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/cli/demo/sample"
)

// A typeScriptOutcome is what came of one call by the TypeScript SDK's client.
type typeScriptOutcome struct {
	OK     bool   // there is a result, and it is not an error
	Text   string // of the result
	Thrown string // the message of the client's exception
}

// typeScriptCalls makes the calls in one session of the TypeScript SDK's client.
func typeScriptCalls(t *testing.T, url, token string, uses ...toolUse) []typeScriptOutcome {
	t.Helper()
	return typeScriptCallsBy(t, node(t), url, token, uses...)
}

// typeScriptCallsBy is [typeScriptCalls] with cmd, which runs Node and has no arguments for it yet.
func typeScriptCallsBy(t *testing.T, cmd *exec.Cmd, url, token string, uses ...toolUse) []typeScriptOutcome {
	t.Helper()
	var calls []mcp.CallToolParams
	for _, use := range uses {
		calls = append(calls, mcp.CallToolParams{Name: use.tool, Arguments: use.arguments})
	}
	list, err := json.Marshal(calls)
	if err != nil {
		t.Fatal(err)
	}
	cmd.Args = append(cmd.Args, nodeFile(t, "sdk-client.js"), url, string(list))
	cmd.Env = append(cmd.Env, "TOKEN="+token)
	output := mustRun(t, cmd)
	var outcomes []typeScriptOutcome
	if err := json.Unmarshal([]byte(output), &outcomes); err != nil || len(outcomes) != len(uses) {
		t.Fatalf("the client printed %s (%v)", output, err)
	}
	return outcomes
}

// serveSample serves one of the demo's sample servers, and returns its URL.
func serveSample(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + sample.Path
}

// serveSpawner puts a policy before the sample spawner, which verifies the gateway's assertions.
func serveSpawner(t *testing.T, policy string) shippedGateway {
	t.Helper()
	address := freeAddress(t)
	spawner := sample.NewSpawner(sample.SpawnerOptions{JWKSURL: "http://" + address + "/.well-known/jwks.json", Audience: "spawner"})
	return serveShipped(t, policy, map[string]string{"LISTEN": address, "PUBLIC_URL": "http://" + address, "SPAWNER_URL": serveSample(t, spawner)})
}

const (
	workspaceID   = "feature-login-page-fix"
	workspaceRepo = "https://git.corp.example/acme/api.git"
)

var spawnWithContext = toolUse{"spawn_workspace", object{"id": workspaceID, "templateRef": "team-acme/checkout", "context": object{"GIT_REPO_URL": workspaceRepo}}}

func TestTheTypeScriptClientSpawnsListsAndStopsAWorkspaceThatNeedsContext(t *testing.T) {
	g := serveSpawner(t, shippedPolicy(t, "spawner.yaml"))
	steps := []struct {
		use  toolUse
		ok   bool
		want string
	}{
		{toolUse{"list_templates", object{}}, true, `"requiredContext":["GIT_REPO_URL"]`},
		{toolUse{"spawn_workspace", object{"id": workspaceID, "templateRef": "team-acme/checkout"}}, false, "needs GIT_REPO_URL"},
		{spawnWithContext, true, workspaceRepo},
		{toolUse{"list_workspaces", object{}}, true, `"id":"` + workspaceID + `"`},
		{toolUse{"stop_workspace", object{"id": workspaceID}}, true, "Terminating"},
		{toolUse{"list_workspaces", object{}}, true, `{"workspaces":[]}`},
	}
	var uses []toolUse
	for _, step := range steps {
		uses = append(uses, step.use)
	}
	for i, got := range typeScriptCalls(t, g.url+"/spawner/mcp", g.developerToken("acme"), uses...) {
		if step := steps[i]; got.OK != step.ok || !strings.Contains(got.Text, step.want) {
			t.Errorf("%v gave %+v, want %s", step.use, got, step.want)
		}
	}
}

func TestTheTypeScriptClientThrowsIfTheSpawnersOutputSchemasAreListed(t *testing.T) {
	g := serveSpawner(t, editedPolicy(t, "spawner.yaml", `output_schemas: false`, ""))
	uses := []toolUse{spawnWithContext, {"list_templates", object{}}, {"list_workspaces", object{}}}
	for i, got := range typeScriptCalls(t, g.url+"/spawner/mcp", g.developerToken("acme"), uses...) {
		if !strings.Contains(got.Thrown, "output schema") {
			t.Errorf("%v gave %+v", uses[i], got)
		}
	}
}

func TestAnOperatorReadsADeadLetterWithoutItsPayloadInTheTypeScriptClient(t *testing.T) {
	const token, payload = "the-token-of-pgbus", "ending 4242"
	g := serveShipped(t, shippedPolicy(t, "diagnostics.yaml"), map[string]string{
		"PGBUS_MCP_TOKEN": token,
		"DIAGNOSTICS_URL": serveSample(t, sample.NewDiagnostics(sample.DiagnosticsOptions{Token: token, AllowPayloads: true})),
	})
	read := func(role string) (plain, withPayload typeScriptOutcome) {
		got := typeScriptCalls(t, g.url+"/diagnostics/mcp", g.issuer.Token(demoprovider.Claims{"sub": "oncall-1", "tenant": "ops", "roles": []string{role}}),
			toolUse{"pgbus_dlq_detail", object{"queue": "billing_dlq", "msg_id": 87}},
			toolUse{"pgbus_dlq_detail", object{"queue": "billing_dlq", "msg_id": 87, "include_payloads": true}})
		return got[0], got[1]
	}

	plain, withPayload := read("operator")
	var detail struct{ Message object }
	if err := json.Unmarshal([]byte(plain.Text), &detail); err != nil {
		t.Fatalf("an operator got %+v: %v", plain, err)
	}
	for key, want := range (object{"msg_id": 87.0, "read_ct": 5.0, "queue_name": "billing_dlq", "message": "[redacted]", "headers": "[redacted]"}) {
		if got := detail.Message[key]; got != want {
			t.Errorf("an operator reads %v as %s, want %v", got, key, want)
		}
	}
	if withPayload.OK || strings.Contains(withPayload.Text, payload) {
		t.Errorf("an operator who asks for the payload gets %+v", withPayload)
	}
	if _, withPayload := read("admin"); !strings.Contains(withPayload.Text, payload) {
		t.Errorf("an admin who asks for the payload gets %+v", withPayload)
	}
}
