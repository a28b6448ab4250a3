//go:build interop && linux

package interop

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The first stage needs a registry, so a folder with what it would make stands in for it.
func TestTheImageBuildsAndServesWithoutRoot(t *testing.T) {
	stage, storage := t.TempDir(), t.TempDir()
	mustRun(t, exec.Command("make", "-C", "../../..", "build"))
	mustRun(t, command(t, "install", "-D", "-t", stage+"/src/bin", inRepository(t, "bin/mcp-gateway")))
	mustRun(t, command(t, "install", "-D", "-m", "644", "-t", stage+"/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt"))
	mustRun(t, command(t, "install", "-d", stage+"/state"))
	_, last, _ := strings.Cut(fileText(t, inRepository(t, "Dockerfile")), "\nFROM scratch")
	putFile(t, stage+"/Dockerfile", "FROM scratch"+last)
	machine := newHost(t, "image")
	buildah := func(args ...string) string {
		cmd := command(t, "buildah", append([]string{"--root", storage + "/root", "--runroot", storage + "/run", "--storage-driver", "vfs"}, args...)...)
		cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"))
		return strings.TrimSpace(mustRun(t, cmd))
	}
	buildah("build", "--format", "docker", "--pull-never", "--isolation", "chroot", "--build-context", "build="+stage, "--tag", "gateway", stage)
	var image struct {
		Docker struct {
			Config struct {
				User            string
				Entrypoint, Cmd []string
				Healthcheck     struct{ Test []string }
			}
		}
	}
	if err := json.Unmarshal([]byte(buildah("inspect", "--type", "image", "gateway")), &image); err != nil {
		t.Fatal(err)
	}
	config := image.Docker.Config
	if config.User != "65532:65532" || len(config.Healthcheck.Test) < 2 {
		t.Fatalf("want user 65532 and a health check: %+v", config)
	}

	root := buildah("mount", buildah("from", "--pull-never", "gateway"))
	mustRun(t, command(t, "install", "-d", root+"/etc/mcp-gateway"))
	putFile(t, root+"/etc/mcp-gateway/gateway.yaml", `version: 1
state_dir: /var/lib/mcp-gateway
auth: {tokens: [{subject: dev-1, token: a-token-of-16-characters}]}
upstreams: {echo: {url: "http://127.0.0.1:3000/mcp", assertion: {audience: echo}}}
routes: [{path: /mcp, upstream: echo, allow: [{tools: echo}]}]`)
	inside := func(args ...string) *exec.Cmd {
		return machine.command(t, "chroot", append([]string{"--userspec", config.User, root}, args...)...)
	}
	if run(t, inside(config.Healthcheck.Test[1:]...)).err == nil {
		t.Error("the health check passes with no gateway")
	}
	p := start(t, "the image's command", inside(slices.Concat(config.Entrypoint, config.Cmd)...))
	p.awaitAddress(t)
	mustRun(t, inside(config.Healthcheck.Test[1:]...))
	stopCleanly(t, p)
	if state, err := os.ReadDir(root + "/var/lib/mcp-gateway"); len(state) == 0 {
		t.Errorf("no secret was kept in state_dir: %v", err)
	}
}

func TestComposeLetsOnlyTheGatewaysReachTheServer(t *testing.T) {
	cmd := command(t, "docker-compose", "--file", inRepository(t, "deploy/compose/compose.yaml"), "--env-file", os.DevNull, "config", "--format", "json")
	cmd.Env = append(cmd.Env, "PUBLIC_URL=u", "OIDC_ISSUER=i", "GATEWAY_SECRET=s", "STORE_PASSWORD=p", "SERVER_IMAGE=server")
	var project struct {
		Networks map[string]struct{ Internal bool }
		Services map[string]struct {
			Networks map[string]json.RawMessage
			Ports    []json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(mustRun(t, cmd)), &project); err != nil || len(project.Services["server"].Networks) == 0 {
		t.Fatalf("found no networks of the server: %v", err)
	}
	for name, service := range project.Services {
		if name != "ingress" && service.Ports != nil {
			t.Errorf("%s publishes a port", name)
		}
		for network := range project.Services["server"].Networks {
			_, joined := service.Networks[network]
			if joined != (name == "server" || strings.HasPrefix(name, "gateway")) || !project.Networks[network].Internal {
				t.Errorf("%s on the server's network %s: %v; internal: %v", name, network, joined, project.Networks[network].Internal)
			}
		}
	}
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	unit := filepath.Join(t.TempDir(), "mcp-gateway.service")
	putFile(t, unit, strings.ReplaceAll(fileText(t, inRepository(t, "deploy/systemd/mcp-gateway.service")), "/usr/local/bin/mcp-gateway", gatewayBinary(t)))
	// An unknown key is only a warning, with status 0.
	if out := run(t, command(t, "systemd-analyze", "verify", unit)); out.err != nil || strings.Contains(out.stderr, "mcp-gateway.service") {
		t.Errorf("%v: %s", out.err, out.stderr)
	}
}

func inRepository(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs("../../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}
