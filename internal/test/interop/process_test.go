//go:build interop

package interop

import (
	"bytes"
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"
)

// These bound a program that hangs. No passing test waits for them.
const (
	startLimit = time.Minute
	runLimit   = 5 * time.Minute
	stopLimit  = 30 * time.Second
)

// logTail is how many bytes of a program's output a failed test shows.
const logTail = 16 << 10

// A process is a program that runs until its test ends.
type process struct {
	name   string
	cmd    *exec.Cmd
	output *transcript   // stdout and stderr, unless cmd sends them elsewhere
	exited chan struct{} // closed once err is set
	err    error
}

// start starts cmd, stops it when the test ends, and shows its output if the
// test failed.
func start(t *testing.T, name string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{name: name, cmd: cmd, output: newTranscript(), exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p.output
	}
	cmd.WaitDelay = stopLimit // a child that it leaves behind may hold the pipes
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting %s: %v", name, err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.stop() // most programs die of the signal; a test that cares calls stop itself
		if t.Failed() {
			text, _ := p.output.read()
			t.Logf("output of %s:\n%s", name, text[max(0, len(text)-logTail):])
		}
	})
	return p
}

// stop sends SIGTERM, then SIGKILL if need be, and returns how the process
// ended. It may be called again.
func (p *process) stop() error {
	// Signalling fails only when the process has already ended.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopLimit):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
	return p.err
}

// awaitOutput waits until the output matches pattern, and returns the match
// and its groups.
func (p *process) awaitOutput(t *testing.T, pattern string) []string {
	t.Helper()
	return p.awaitOutputWithin(t, startLimit, pattern)
}

// awaitOutputWithin is [process.awaitOutput] for a program that may need longer than startLimit.
func (p *process) awaitOutputWithin(t *testing.T, limit time.Duration, pattern string) []string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	deadline := time.After(limit)
	for ended := false; ; {
		text, grew := p.output.read()
		if match := re.FindStringSubmatch(text); match != nil {
			return match
		}
		if ended {
			t.Fatalf("%s ended (%v) without printing %q", p.name, p.err, pattern)
		}
		select {
		case <-grew:
		case <-p.exited:
			ended = true
		case <-deadline:
			t.Fatalf("%s did not print %q within %v", p.name, pattern, limit)
		}
	}
}

// awaitSuccess waits until the process ends by itself, and requires exit status 0.
func (p *process) awaitSuccess(t *testing.T) {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(runLimit):
		t.Fatalf("%s did not end within %v", p.name, runLimit)
	}
	if p.err != nil {
		t.Fatalf("%s: %v", p.name, p.err)
	}
}

// awaitAddress waits for the line with which the gateway and the scripts in
// node/ say that they listen, and returns its HOST:PORT.
func (p *process) awaitAddress(t *testing.T) string {
	t.Helper()
	address := p.awaitOutput(t, `msg=listening address=(\S+)\s`)[1]
	if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsLoopback() {
		t.Fatalf("%s listens on %s, which is not loopback", p.name, address)
	}
	return address
}

// awaitPort polls until address accepts a connection. It is for programs that
// print nothing once they listen.
func (p *process) awaitPort(t *testing.T, address string) {
	t.Helper()
	deadline := time.After(startLimit)
	for retry := time.Tick(10 * time.Millisecond); ; {
		if conn, err := net.DialTimeout("tcp", address, startLimit); err == nil {
			conn.Close()
			return
		}
		select {
		case <-retry:
		case <-p.exited:
			t.Fatalf("%s ended (%v) without listening on %s", p.name, p.err, address)
		case <-deadline:
			t.Fatalf("%s did not listen on %s within %v", p.name, address, startLimit)
		}
	}
}

// An outcome is what a program left when it ran to its end.
type outcome struct {
	stdout, stderr string
	err            error // nil for exit status 0
}

// run runs cmd to its end.
func run(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = stopLimit
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting %s: %v", filepath.Base(cmd.Path), err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), runLimit)
	defer cancel()
	spare := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	if !spare() {
		t.Fatalf("%s did not end within %v\n%s%s", filepath.Base(cmd.Path), runLimit, &stdout, &stderr)
	}
	return outcome{stdout.String(), stderr.String(), err}
}

// mustRun runs cmd, requires exit status 0, and returns its standard output.
func mustRun(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out := run(t, cmd)
	if out.err != nil {
		t.Fatalf("%s: %v\n%s%s", filepath.Base(cmd.Path), out.err, out.stdout, out.stderr)
	}
	return out.stdout
}

// freeAddress returns a loopback HOST:PORT that was free a moment ago. Prefer
// port 0 where the program says what it got and nothing needs the port sooner.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// A transcript collects output and lets readers wait for more.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
	grew chan struct{}
}

func newTranscript() *transcript { return &transcript{grew: make(chan struct{})} }

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	close(tr.grew)
	tr.grew = make(chan struct{})
	return tr.text.Write(p)
}

// read returns the text so far, and a channel that is closed when there is more.
func (tr *transcript) read() (string, <-chan struct{}) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String(), tr.grew
}
