//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A gateway is the built binary, serving.
type gateway struct {
	*process
	url string // http://HOST:PORT
}

// startGateway serves config, and requires a clean exit when the test ends. If config names a lock, it writes that first.
func startGateway(t *testing.T, config string) gateway {
	t.Helper()
	file := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(config, "\nlock: ") {
		mustRun(t, command(t, gatewayBinary(t), "lock", "--config", file))
	}
	p := start(t, "the gateway", command(t, gatewayBinary(t), "serve", "--config", file))
	address := p.awaitAddress(t)
	t.Cleanup(func() {
		if err := p.stop(); err != nil {
			t.Errorf("the gateway did not shut down cleanly: %v", err)
		}
	})
	return gateway{p, "http://" + address}
}

// startGoEverything starts the Go SDK's conformance server and returns its URL.
// Only a stateless one speaks 2026-07-28.
func startGoEverything(t *testing.T, stateless bool) string {
	t.Helper()
	binary, address := goEverythingBinary(t), freeAddress(t)
	cmd := command(t, binary, "-http="+address, "-stateless="+strconv.FormatBool(stateless))
	start(t, "everything-server", cmd).awaitPort(t, address)
	return "http://" + address + "/mcp"
}

// startNodeEverything starts npm's server-everything and returns its URL. Left
// alone it would bind every interface and offer its environment as a tool.
func startNodeEverything(t *testing.T) string {
	t.Helper()
	cmd := node(t, "--import", nodeFile(t, "loopback.js"), npmProgram(t, "mcp-server-everything"), "streamableHttp")
	cmd.Env = []string{"PORT=0"}
	return "http://" + start(t, "server-everything", cmd).awaitAddress(t) + "/mcp"
}

// A provider is npm's oidc-provider, set up by node/provider.js.
type provider struct {
	issuer string
}

func startProvider(t *testing.T) provider {
	t.Helper()
	return provider{"http://" + start(t, "oidc-provider", node(t, nodeFile(t, "provider.js"))).awaitAddress(t)}
}

// accessToken gets a JWT for resource, by the client credentials grant.
func (p provider) accessToken(t *testing.T, clientID, resource string) string {
	t.Helper()
	resp, err := http.PostForm(p.issuer+"/token", url.Values{
		"grant_type":    {"client_credentials"},
		"client_id":     {clientID},
		"client_secret": {clientID + "-secret"},
		"resource":      {resource},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var answer struct {
		AccessToken string `json:"access_token"`
		Problem     string `json:"error_description"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		t.Fatalf("the provider's answer (%s): %v", resp.Status, err)
	}
	if strings.Count(answer.AccessToken, ".") != 2 {
		t.Fatalf("the provider gave no JWT: %s %s", resp.Status, answer.Problem)
	}
	return answer.AccessToken
}

// A tokenShim adds a bearer token for a client that cannot send one. Host and
// Origin pass unchanged. It has its URL before it serves, so that the gateway
// can be given that as public_url.
type tokenShim struct {
	server *httptest.Server
	url    string
}

func newTokenShim(t *testing.T) tokenShim {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	t.Cleanup(server.Close)
	return tokenShim{server, "http://" + server.Listener.Addr().String()}
}

func (s tokenShim) forwardTo(t *testing.T, target, token string) {
	t.Helper()
	targetURL, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(targetURL)
			r.Out.Host = r.In.Host
			r.Out.Header.Set("Authorization", "Bearer "+token)
		},
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // clients hang up on streams as a matter of course
	}
	s.server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// net/http closes a request's body once the answer begins, which would
		// cut a stream whose request the transport is still reading.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
	s.server.Start()
}

// replaceRequired replaces the first old in text, which must have one.
func replaceRequired(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("there is no %q in:\n%s", old, text)
	}
	return strings.Replace(text, old, replacement, 1)
}
