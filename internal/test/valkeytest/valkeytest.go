// Package valkeytest runs a real valkey-server on loopback for a test. The
// program must be on PATH, so tests that use it have the build tag interop.
package valkeytest

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

	// args are the server's arguments, other than its address and folder.
	args []string
	// portFlag is --port or --tls-port, and ready is what the server prints once it serves.
	portFlag, ready string
	t               testing.TB
	dir             string
	cmd             *exec.Cmd // nil while it is stopped
}

// Start starts an empty server on a free port. Each flag is a setting, as in "--timeout 1".
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	return start(t, nil, flags)
}

// StartTLS is like Start, for a server that speaks only TLS and wants a client certificate.
func StartTLS(t testing.TB, files Certificates, flags ...string) *Server {
	t.Helper()
	return start(t, &files, flags)
}

func start(t testing.TB, files *Certificates, flags []string) *Server {
	t.Helper()
	s := newServer(t, rand.Text(), files)
	s.args = append(s.args, "--requirepass", s.Password, "--save", "", "--appendonly", "yes", "--appendfsync", "no")
	s.args, s.ready = append(s.args, strings.Fields(strings.Join(flags, " "))...), "Ready to accept connections"
	s.Restart()
	return s
}

// StartSentinel starts a Sentinel that watches s under the name main. The
// password may be empty, and files is nil unless both speak TLS. Its URL holds
// the password of s.
func (s *Server) StartSentinel(password string, files *Certificates) *Server {
	s.t.Helper()
	sentinel := newServer(s.t, password, files)
	host, port, _ := net.SplitHostPort(s.Address)
	config := filepath.Join(sentinel.dir, "sentinel.conf")
	settings := fmt.Sprintf("requirepass %q\nsentinel monitor main %s %s 1\nsentinel auth-pass main %s\n", password, host, port, s.Password)
	if err := os.WriteFile(config, []byte(settings), 0o600); err != nil {
		s.t.Fatal(err)
	}
	sentinel.args, sentinel.ready = append([]string{config, "--sentinel"}, sentinel.args...), "+monitor"
	sentinel.URL = strings.Replace(s.URL, s.Address, sentinel.Address, 1) + "?master_set=main"
	sentinel.Restart()
	return sentinel
}

func newServer(t testing.TB, password string, files *Certificates) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: listener.Addr().String(), Password: password, portFlag: "--port", t: t, dir: t.TempDir()}
	s.URL = "redis://:" + s.Password + "@" + s.Address
	if files != nil {
		s.URL, s.portFlag = strings.Replace(s.URL, "redis:", "rediss:", 1), "--tls-port"
		s.args = []string{
			"--port", "0", "--tls-replication", "yes", "--tls-ca-cert-file", files.CA, "--tls-cert-file", files.Cert, "--tls-key-file", files.Key,
		}
	}
	_ = listener.Close() // it only found the port
	t.Cleanup(s.Stop)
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
	cmd := exec.Command("valkey-server", slices.Concat(s.args, []string{"--bind", host, s.portFlag, port, "--dir", s.dir})...) //nolint:gosec // our own values
	cmd.Env = []string{"HOME=" + s.dir}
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
		if strings.Contains(lines.Text(), s.ready) {
			go func() { _, _ = io.Copy(io.Discard, output) }() // ends with the process
			return
		}
		log.WriteString(lines.Text() + "\n")
	}
	s.t.Fatalf("valkey-server did not start:\n%s", &log)
}
