//go:build interop && linux

package interop

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// A claudeCode is Claude Code with a new HOME and no account. It runs on a
// host that has only loopback, and only its "mcp" commands are used.
type claudeCode struct {
	t    *testing.T
	host host
	home string
}

func newClaudeCode(t *testing.T, h host) claudeCode {
	t.Helper()
	return claudeCode{t, h, t.TempDir()}
}

// claudeLauncher returns the package's Node script for installs that ran no scripts.
func claudeLauncher(t *testing.T) string {
	t.Helper()
	return nodeFile(t, "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs")
}

func (c claudeCode) command(args ...string) *exec.Cmd {
	c.t.Helper()
	cmd := c.host.command(c.t, node(c.t).Path, append([]string{claudeLauncher(c.t), "mcp"}, args...)...)
	cmd.Dir = c.home
	cmd.Env = []string{"HOME=" + c.home, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1"}
	return cmd
}

// mcp runs "claude mcp" to its end, and returns what it prints.
func (c claudeCode) mcp(args ...string) string {
	c.t.Helper()
	return mustRun(c.t, c.command(args...))
}

// lists requires "claude mcp list" to show a server with that status.
func (c claudeCode) lists(server, status string) {
	c.t.Helper()
	if list := c.mcp("list"); !regexp.MustCompile(`(?m)^` + server + `: .* - \S+ ` + status + `$`).MatchString(list) {
		c.t.Fatalf("want %s to be %q in:\n%s", server, status, list)
	}
}

// startLogin starts "claude mcp login", and returns the link that it asks the user to open.
func (c claudeCode) startLogin(server string) (login *process, link string) {
	c.t.Helper()
	screen, terminal := openTerminal(c.t)
	cmd := c.command("login", server, "--no-browser")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	// With a controlling terminal, the launcher's child gets SIGHUP when the launcher is stopped.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	login = start(c.t, "claude mcp login", cmd)
	go func() { _, _ = io.Copy(login.output, screen) }() // it ends with an error when the terminal closes
	// Control characters around the link make it clickable.
	return login, login.awaitOutput(c.t, `(http://[^/]+/auth/authorize\?[[:graph:]]+)[[:^graph:]]`)[1]
}

// openTerminal returns both ends of a pseudo-terminal that is too wide to wrap a link.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("opening a terminal: %v", err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 4000}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(err)
	terminal, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { terminal.Close() })
	return screen, terminal
}
