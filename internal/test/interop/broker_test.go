//go:build interop

package interop

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/oauth2"
)

const allowButton = `button[value="allow"]`

// catchBrowser gives cmd a BROWSER that only reports its URL, and returns a
// function that waits for that.
func catchBrowser(t *testing.T, cmd *exec.Cmd) (opened func() string) {
	t.Helper()
	script := filepath.Join(t.TempDir(), "browser")
	if err := errors.Join(
		os.WriteFile(script, []byte("#!/bin/sh\nprintf '%s\\n' \"$1\" >\"$0.pipe\"\n"), 0o700), //nolint:gosec // a program
		syscall.Mkfifo(script+".pipe", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	pipe, err := os.OpenFile(script+".pipe", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pipe.Close() })
	cmd.Env = append(cmd.Env, "BROWSER="+script, "PATH=/usr/bin:/bin")
	return func() string {
		t.Helper()
		_ = pipe.SetReadDeadline(time.Now().Add(startLimit)) // where pipes have none, the test's own timeout holds
		line, err := bufio.NewReader(pipe).ReadString('\n')
		if err != nil {
			t.Fatalf("the client opened no browser: %v", err)
		}
		return strings.TrimSpace(line)
	}
}

func startInspectorWithNoToken(t *testing.T, route string, args ...string) (client *process, opened func() string) {
	t.Helper()
	cmd := node(t, append([]string{npmProgram(t, "mcp-inspector"), "--cli", route, "--transport", "http"}, args...)...)
	cmd.Env = append(cmd.Env, "MCP_INSPECTOR_SECRET_STORE=file", "MCP_AUTO_OPEN_ENABLED=true",
		"MCP_OAUTH_CALLBACK_URL=http://"+freeAddress(t)+"/oauth/callback")
	opened = catchBrowser(t, cmd)
	return start(t, "the Inspector", cmd), opened
}

func TestInspectorGoesFromNothingToAToolCallThroughTheBroker(t *testing.T) {
	s, b := startSite(t), startBrowser(t)
	client, opened := startInspectorWithNoToken(t, s.route, "--method", "tools/call", "--tool-name", "echo")
	b.open(opened())
	b.shows("Inspector", s.route, "a program on your computer")
	b.looksRight("consent")
	b.follow(allowButton)
	b.pickUser("acme-dev")
	client.awaitOutput(t, `Echo: hello from acme`)
}

func TestMCPRemoteSignsInRefreshesAndIsRevokedInThePortal(t *testing.T) {
	s, b := startSite(t), startBrowser(t)
	_, port, _ := net.SplitHostPort(freeAddress(t))
	cmd := node(t, npmProgram(t, "mcp-remote"), s.route, port, "--allow-http")
	opened := catchBrowser(t, cmd)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	client := start(t, "mcp-remote", cmd)
	fmt.Fprintln(stdin, initialize)
	b.open(opened())
	b.follow(allowButton)
	b.pickUser("acme-dev")
	client.awaitOutput(t, `"serverInfo"`)
	fmt.Fprintln(stdin, initialized+"\n"+toolCall("echo"))
	client.awaitOutput(t, `Echo: hello from acme`)
	_ = client.stop() // it would answer the revocation with a new sign-in

	// Go on with what it has stored. The provider rotates its own refresh
	// token, so the second round shows that the gateway kept the new one.
	var registration struct {
		ID string `json:"client_id"`
	}
	token := &oauth2.Token{}
	readStored(t, cmd.Dir, "client_info", &registration)
	readStored(t, cmd.Dir, "tokens", token)
	config := oauth2.Config{ClientID: registration.ID, Endpoint: oauth2.Endpoint{TokenURL: s.url + "/auth/token", AuthStyle: oauth2.AuthStyleInParams}}
	refresh := func() (*oauth2.Token, error) {
		return config.TokenSource(t.Context(), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
	}
	for range 2 {
		if token, err = refresh(); err != nil {
			t.Fatalf("refreshing: %v", err)
		}
	}
	if status := s.statusWith(t, "Authorization", "Bearer "+token.AccessToken); status != http.StatusOK {
		t.Fatalf("the refreshed token gets %d", status)
	}

	b.signIn(s.url, "acme-dev")
	b.follow(`button[name="client"]`)
	b.shows("None yet")
	if status := s.statusWith(t, "Authorization", "Bearer "+token.AccessToken); status != http.StatusUnauthorized {
		t.Errorf("the revoked token gets %d, want 401", status)
	}
	if _, err := refresh(); err == nil || !strings.Contains(err.Error(), "invalid_grant") {
		t.Errorf("refreshing a revoked grant: %v, want invalid_grant", err)
	}
}

// readStored decodes one of the files that mcp-remote keeps under home.
func readStored(t *testing.T, home, kind string, into any) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(home, ".mcp-auth", "*", "*_"+kind+".json"))
	if len(files) != 1 {
		t.Fatalf("mcp-remote's files of %s: %q, want one", kind, files)
	}
	data, err := os.ReadFile(files[0])
	if err = errors.Join(err, json.Unmarshal(data, into)); err != nil {
		t.Fatal(err)
	}
}

func TestBrokersMetadataPassesTheConformanceScenario(t *testing.T) {
	// The metadata needs neither the provider nor the upstream, so nothing listens there.
	address, absent, dir := freeAddress(t), "http://"+freeAddress(t), t.TempDir()
	config := fmt.Sprintf(signInConfig, address, "http://"+address, absent, absent)
	gateway := startGateway(t, strings.Replace(config, "client_documents: false", "client_documents: true", 1))
	out := mustRun(t, node(t, npmProgram(t, "conformance"), "authorization", "--url", gateway.url,
		"--scenario", "authorization-server-metadata-endpoint", "--output-dir", dir))
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	if len(files) != 1 {
		t.Fatalf("the suite wrote %q, want one checks.json\n%s", files, out)
	}
	var checks scenario
	data, err := os.ReadFile(files[0])
	if err = errors.Join(err, json.Unmarshal(data, &checks)); err != nil {
		t.Fatal(err)
	}
	if len(checks) == 0 || checks.count(statusSuccess) != len(checks) {
		t.Errorf("want every check to succeed, got:\n%s", data)
	}
}
