// Package valkeytest runs a real valkey-server on loopback for a test. The
// program must be on PATH, so tests that use it have the build tag interop.
package valkeytest

import (
	"bufio"
	"crypto/rand"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// startLimit only turns a hang into a failure.
const startLimit = time.Minute

// A Server runs until Stop or the end of its test.
type Server struct {
	// URL is a value for the key store. It holds Password.
	URL               string
	Address, Password string

	t   testing.TB
	dir string
	cmd *exec.Cmd // nil while it is stopped
}

// Start starts an empty server on a free port.
func Start(t testing.TB) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: listener.Addr().String(), Password: rand.Text(), t: t, dir: t.TempDir()}
	s.URL = "redis://:" + s.Password + "@" + s.Address
	_ = listener.Close() // it only found the port
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Stop kills the server. What it has acknowledged is there after Restart.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // fails only if it has ended
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Restart starts the server anew at the same address, and waits until it serves.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	host, port, _ := net.SplitHostPort(s.Address)
	cmd := exec.Command("valkey-server", "--bind", host, "--port", port, "--requirepass", s.Password, //nolint:gosec // our own values
		"--dir", s.dir, "--save", "", "--appendonly", "yes", "--appendfsync", "no")
	output, err := cmd.StdoutPipe()
	if err == nil {
		cmd.Stderr = cmd.Stdout
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatalf("starting valkey-server (conda-forge has it): %v", err)
	}
	s.cmd = cmd
	defer time.AfterFunc(startLimit, func() { _ = cmd.Process.Kill() }).Stop()
	var log strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, output) }() // ends with the process
			return
		}
		log.WriteString(lines.Text() + "\n")
	}
	s.t.Fatalf("valkey-server did not start:\n%s", &log)
}
