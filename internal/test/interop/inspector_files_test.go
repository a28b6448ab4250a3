//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	demoprovider "mcp-gateway/internal/cli/demo/provider"
)

func TestInspectorReachesOnlyItsTenantsFilesOnTheFilesystemServer(t *testing.T) {
	w := newFileWorld(t, npmProgram(t, "mcp-server-filesystem"))
	w.serve("--config", shippedPolicy(t, "filesystem.yaml"))
	for tenant, other := range otherTenant {
		token := w.issuer.Token(demoprovider.Claims{"sub": "dev-1", "tenant": tenant, "roles": []string{"developer"}})
		client := inspector{w.url + "/files/mcp", token}
		if got := client.callText(t, "read_text_file", `{"path":"notes.txt"}`); got != notesOf(tenant) {
			t.Errorf("%s read its notes and got %q", tenant, got)
		}

		foreign := fmt.Sprintf(`{"path":%q}`, w.notes(other))
		out := run(t, client.command(t, "--method", "tools/call", "--tool-name", "read_text_file", "--tool-args-json", foreign))
		if printed := out.stdout + out.stderr; !strings.Contains(printed, refusedByGateway) || strings.Contains(printed, notesOf(other)) {
			t.Errorf("%s tried the notes of %s, want %q, got:\n%s", tenant, other, refusedByGateway, printed)
		}
	}
}
