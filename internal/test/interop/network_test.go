//go:build interop && linux

package interop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"
)

// A host is a network namespace. It has no route but to the networks that it has joined.
type host string

func newHost(t *testing.T, role string) host {
	t.Helper()
	h := host("mcp-" + role + "-" + rand.Text()[:8])
	mustRun(t, command(t, "ip", "netns", "add", string(h))) // needs root
	t.Cleanup(func() {
		if out, err := exec.Command("ip", "netns", "delete", string(h)).CombinedOutput(); err != nil {
			t.Errorf("removing %s: %v: %s", h, err, out)
		}
	})
	h.ip(t, "link set lo up")
	return h
}

func (h host) ip(t *testing.T, commands ...string) {
	t.Helper()
	cmd := command(t, "ip", "-netns", string(h), "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	mustRun(t, cmd)
}

// connect joins hosts, each with its address, by a bridge in a namespace of its own.
func connect(t *testing.T, network string, addresses map[host]string) {
	t.Helper()
	hub := newHost(t, network)
	hub.ip(t, "link add hub type bridge", "link set hub up")
	for h, address := range addresses {
		port := "to" + address
		hub.ip(t, "link add "+port+" type veth peer name "+network+" netns "+string(h), "link set "+port+" master hub up")
		h.ip(t, "address add "+address+"/24 dev "+network, "link set "+network+" up")
	}
}

// command is [command] on h. ip becomes the program, so signals reach it.
func (h host) command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, "ip", append([]string{"netns", "exec", string(h), command(t, program).Path}, args...)...)
}

// enter runs f on a thread that is in h. A socket that f opens stays there.
func (h host) enter(f func() error) error {
	namespace, err := os.Open("/run/netns/" + string(h))
	if err != nil {
		return err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer home.Close()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return
		}
		err = f()
		if stuck := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); stuck != nil {
			err = errors.Join(err, stuck)
			return
		}
		runtime.UnlockOSThread()
	}()
	<-done
	return err
}

// dial connects from h to an IP address and port.
func (h host) dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = h.enter(func() (err error) {
		conn, err = (&net.Dialer{Timeout: startLimit}).DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}

func (h host) reach(ctx context.Context, address string) error {
	conn, err := h.dial(ctx, address)
	if err == nil {
		conn.Close()
	}
	return err
}

// serve serves handler on h's loopback until the test ends, and returns its URL.
func (h host) serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := &httptest.Server{Config: &http.Server{Handler: handler}}
	err := h.enter(func() (err error) {
		server.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// loopbackClient returns an HTTP client with an empty cookie jar, which reaches
// 127.0.0.1 and localhost on h and nothing else.
func (h host) loopbackClient(t *testing.T) *http.Client {
	t.Helper()
	jar, err := cookiejar.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		name, port, _ := net.SplitHostPort(address)
		if name != "127.0.0.1" && name != "localhost" {
			return nil, fmt.Errorf("%s is not on loopback", address)
		}
		return h.dial(ctx, "127.0.0.1:"+port)
	}
	// Tests restart servers, which would leave dead connections in a pool.
	return &http.Client{Jar: jar, Timeout: startLimit, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// startBrowser is [startBrowser] on h.
func (h host) startBrowser(t *testing.T) browser {
	t.Helper()
	return startBrowser(t, chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
		inside := h.command(t, cmd.Path, cmd.Args[1:]...)
		cmd.Path, cmd.Args, cmd.Env = inside.Path, inside.Args, inside.Env
	}))
}
