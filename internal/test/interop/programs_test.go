//go:build interop

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// binDir holds the Go programs that this run has built.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "mcp-gateway-interop-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(binDir) }()
	m.Run()
}

// Each of these builds its program on first use and returns the path.
var (
	gatewayBinary      = goProgram("mcp-gateway/cmd/mcp-gateway")
	goEverythingBinary = goProgram("github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
)

func goProgram(importPath string) func(*testing.T) string {
	build := sync.OnceValues(func() (string, error) {
		binary := filepath.Join(binDir, path.Base(importPath))
		if out, err := exec.Command("go", "build", "-o", binary, importPath).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", importPath, err, out)
		}
		return binary, nil
	})
	return func(t *testing.T) string {
		t.Helper()
		binary, err := build()
		if err != nil {
			t.Fatal(err)
		}
		return binary
	}
}

// command prepares a program to run in a new folder, which is also its HOME
// and its whole environment: it sees none of the developer's credentials,
// proxies or stored logins. Append to Env what it needs.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(program, args...)
	if cmd.Err != nil {
		t.Fatalf("%v; docs/development.md lists what these tests need", cmd.Err)
	}
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir}
	return cmd
}

// nodeBinary asks Node for its own path, since what is on PATH may be a
// version manager's wrapper that cannot work without the environment.
var nodeBinary = sync.OnceValues(func() (string, error) {
	const oldest = 22
	out, err := exec.Command("node", "-p", `parseInt(process.versions.node) + " " + process.execPath`).Output()
	if err != nil {
		return "", fmt.Errorf("these tests need Node %d or later: %w", oldest, err)
	}
	version, binary, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	if major, _ := strconv.Atoi(version); major < oldest {
		return "", fmt.Errorf("these tests need Node %d or later, but %s is version %s", oldest, binary, version)
	}
	return binary, nil
})

// node is [command] for Node.
func node(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := nodeBinary()
	if err != nil {
		t.Fatal(err)
	}
	return command(t, binary, args...)
}

// nodeFile returns the absolute path of a file under node/.
func nodeFile(t *testing.T, name string) string {
	t.Helper()
	file, err := filepath.Abs(filepath.Join("node", name))
	if err == nil {
		_, err = os.Stat(file)
	}
	if err != nil {
		t.Fatalf(`%v; "make interop" installs the npm packages`, err)
	}
	return file
}

// npmProgram returns the script behind a command that an npm package installs.
func npmProgram(t *testing.T, name string) string {
	t.Helper()
	return nodeFile(t, "node_modules/.bin/"+name)
}

// venv returns the absolute path of the Python environment that python/NAME.txt pins.
// The path has no links in it, so a sandbox that mounts it has what the environment's scripts name.
func venv(t *testing.T, name string) string {
	t.Helper()
	folder, err := filepath.Abs(filepath.Join("python", ".venvs", name))
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err == nil {
		_, err = os.Stat(filepath.Join(folder, "installed"))
	}
	if err != nil {
		t.Fatalf(`%v; "make interop" installs the Python packages`, err)
	}
	return folder
}

// pythonRuntime returns the folder of the Python installation behind an environment.
func pythonRuntime(t *testing.T, environment string) string {
	t.Helper()
	ask := command(t, filepath.Join(environment, "bin", "python"), "-c", "import sys; print(sys.base_prefix)")
	return strings.TrimSpace(mustRun(t, ask))
}
