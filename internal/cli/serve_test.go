//go:build unix

package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const servedToken = "a-token-of-16-characters"

// A served is a gateway in a process of its own, before an upstream that counts its calls.
type served struct {
	*testing.T
	ctx            context.Context
	cmd            *exec.Cmd
	file, upstream string
	calls          atomic.Int64
}

func newServed(t *testing.T) *served {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // a gateway that hangs is killed
	t.Cleanup(cancel)
	s := &served{T: t, ctx: ctx, file: filepath.Join(t.TempDir(), "gateway.yaml")}
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.calls.Add(1) }))
	t.Cleanup(upstream.Close)
	s.upstream, s.cmd = upstream.URL, exec.CommandContext(ctx, "mcp-gateway", "serve", "--config", s.file)
	s.cmd.Env = append(os.Environ(), tokenVariable+"="+servedToken)
	return s
}

func (s *served) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *served) writePolicy(token, more string) {
	s.check(os.WriteFile(s.file+".new", fmt.Appendf(nil, `version: 1
listen: 127.0.0.1:0
secret: a-secret-of-more-than-32-characters-in-all
auth: {tokens: {subject: ci, token: %s}}
upstreams: {notes: {url: %q}}
routes: {path: /mcp, upstream: notes, allow: {tools: search}}
%s`, token, s.upstream, more), 0o600))
	s.check(os.Rename(s.file+".new", s.file))
}

// start returns a function that reads output up to a match, and gives its last group.
func (s *served) start(output func() (io.ReadCloser, error)) (await func(pattern string) string) {
	pipe, err := output()
	s.check(err)
	s.check(s.cmd.Start())
	s.Cleanup(func() { _ = s.cmd.Wait() }) // the test's context has ended it
	lines := bufio.NewScanner(pipe)
	return func(pattern string) string {
		s.Helper()
		for wanted := regexp.MustCompile(pattern); lines.Scan(); {
			if match := wanted.FindStringSubmatch(lines.Text()); match != nil {
				return match[len(match)-1]
			}
		}
		s.Fatalf("the output ended without %q", pattern)
		return ""
	}
}

func (s *served) expectPing(address string, status int, upstreamCalls int64) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, "http://"+address+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	s.check(err)
	request.Header = http.Header{"Authorization": {"Bearer " + servedToken}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	if response.StatusCode != status || s.calls.Load() != upstreamCalls {
		s.Errorf("got %d after %d upstream calls, want %d after %d", response.StatusCode, s.calls.Load(), status, upstreamCalls)
	}
}

func (s *served) pipe() (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	s.check(err)
	s.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

const listening = `msg=listening address=(\S+)`

func TestATokenThatIsRevokedDuringADrainIsRefused(t *testing.T) {
	const longDrain = "admin: {listen: '127.0.0.1:0', drain_delay: 5m}"
	s := newServed(t)
	s.writePolicy(servedToken, longDrain)
	await := s.start(s.cmd.StderrPipe)
	address := await(listening)
	s.check(s.cmd.Process.Signal(syscall.SIGTERM))
	await("draining")
	s.expectPing(address, http.StatusOK, 1)

	s.writePolicy("another-token-of-16-characters", longDrain)
	s.check(s.cmd.Process.Signal(syscall.SIGHUP))
	await("reloaded the")
	s.expectPing(address, http.StatusUnauthorized, 1)
}

func TestARequiredAuditWhoseReaderHasGoneRefusesCalls(t *testing.T) {
	s := newServed(t)
	s.writePolicy(servedToken, "audit: {required: true}")
	reader, writer := s.pipe()
	s.check(reader.Close())
	s.cmd.Stdout = writer
	await := s.start(s.cmd.StderrPipe)
	address := await(listening)
	s.expectPing(address, http.StatusOK, 1)
	await("cannot write the audit log.*broken pipe")
	s.expectPing(address, http.StatusServiceUnavailable, 1)
}

func TestAStalledStderrHoldsNeitherCallsNorTheExit(t *testing.T) {
	s := newServed(t)
	_, full := s.pipe()
	raw, err := full.SyscallConn()
	s.check(err)
	s.check(raw.Write(func(fd uintptr) bool {
		for err == nil {
			_, err = syscall.Write(int(fd), make([]byte, 512))
		}
		return true
	}))
	s.cmd.Args, s.cmd.Stderr = []string{"mcp-gateway", "serve", "--upstream", s.upstream, "--listen", "127.0.0.1:0"}, full
	s.expectPing(s.start(s.cmd.StdoutPipe)(`Serving http://(\S+)/mcp`), http.StatusOK, 1)
	s.check(s.cmd.Process.Signal(syscall.SIGTERM))
	s.check(s.cmd.Wait())
}
