//go:build interop

package interop

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
)

// A shippedGateway is the built binary on a policy from configs, with the provider that it trusts.
type shippedGateway struct {
	gateway
	issuer *demoprovider.Server
	state  string // its state_dir, if the policy sets one
}

// serveShipped serves a policy file, and requires a clean exit when the test
// ends. The variables are laid over those that all the shipped policies read.
func serveShipped(t *testing.T, file string, variables map[string]string) shippedGateway {
	t.Helper()
	issuer, err := demoprovider.Start(demoprovider.Options{Audience: "mcp-gateway"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(issuer.Close)
	state := t.TempDir()
	environment := map[string]string{
		"PATH": os.Getenv("PATH"), "LISTEN": "127.0.0.1:0", "PUBLIC_URL": "https://mcp.corp.example",
		"OIDC_ISSUER": issuer.URL(), "GATEWAY_SECRET": strings.Repeat("0123456789abcdef", 4), "STATE_DIR": state,
	}
	maps.Copy(environment, variables)
	cmd := command(t, gatewayBinary(t), "serve", "--config", file)
	for name, value := range environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	p := start(t, "the gateway", cmd)
	address := p.awaitAddress(t)
	t.Cleanup(func() {
		if err := p.stop(); err != nil {
			t.Errorf("the gateway did not shut down cleanly: %v", err)
		}
	})
	return shippedGateway{gateway{p, "http://" + address}, issuer, state}
}

// developerToken returns the token of a developer in tenant.
func (g shippedGateway) developerToken(tenant string) string {
	return g.issuer.Token(demoprovider.Claims{"sub": "dev-1", "tenant": tenant, "roles": []string{"developer"}})
}

// editedPolicy returns a copy of a shipped policy. Each pair of edits is a
// regular expression, which must match, and the text to put in its place.
func editedPolicy(t *testing.T, name string, edits ...string) string {
	t.Helper()
	text, err := os.ReadFile(shippedPolicy(t, name))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(edits); i += 2 {
		pattern := regexp.MustCompile(edits[i])
		if !pattern.Match(text) {
			t.Fatalf("%s has no %s", name, pattern)
		}
		text = pattern.ReplaceAllLiteral(text, []byte(edits[i+1]))
	}
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}
