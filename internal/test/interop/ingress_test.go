//go:build interop && linux

package interop

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// These addresses exist only in the test's namespaces. The gateways' are those of deploy/nginx.
const clientAddress, ingressAddress, serverAddress = "10.0.0.77", "10.0.0.10:443", "10.0.2.21:3000"

var gatewayAddresses = []string{"10.0.1.11:8080", "10.0.1.12:8080"}

// A datacenter is client - nginx - two gateways - server, with a network for each dash.
type datacenter struct {
	dir           string
	client, edge  host
	hosts         []host
	gateways      []*process
	nginx, server *process
	caller        caller
}

func startDatacenter(t *testing.T) *datacenter {
	t.Helper()
	d := &datacenter{dir: t.TempDir(), client: newHost(t, "client"), edge: newHost(t, "ingress"), gateways: make([]*process, 2)}
	d.hosts = []host{newHost(t, "gateway"), newHost(t, "gateway")}
	server := newHost(t, "server")
	connect(t, "vpn", map[host]string{d.client: clientAddress, d.edge: "10.0.0.10"})
	connect(t, "front", map[host]string{d.edge: "10.0.1.10", d.hosts[0]: "10.0.1.11", d.hosts[1]: "10.0.1.12"})
	connect(t, "back", map[host]string{d.hosts[0]: "10.0.2.11", d.hosts[1]: "10.0.2.12", server: "10.0.2.21"})
	d.server = start(t, "echoserver", server.command(t, echoBinary(t), "-listen", serverAddress))
	d.server.awaitOutput(t, "msg=listening")
	d.startGateway(t, 0)
	d.startGateway(t, 1)

	if err := os.Mkdir(filepath.Join(d.dir, "tls"), 0o700); err != nil {
		t.Fatal(err)
	}
	mustRun(t, command(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=mcp.corp.example",
		"-addext", "subjectAltName=DNS:mcp.corp.example", "-keyout", d.dir+"/tls/mcp.key", "-out", d.dir+"/tls/mcp.crt"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(fileText(t, d.dir+"/tls/mcp.crt")))
	putFile(t, d.dir+"/site.conf", fileText(t, "../../../deploy/nginx/mcp-gateway.conf"))
	putFile(t, d.dir+"/nginx.conf", `daemon off; user root; pid nginx.pid; error_log stderr notice; events {}
http { client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other; include site.conf; }`)
	d.nginx = start(t, "nginx", d.edge.command(t, "nginx", "-p", d.dir, "-c", d.dir+"/nginx.conf"))
	d.nginx.awaitOutput(t, `start worker process \d+`)

	d.caller = newCaller(t, "https://mcp.corp.example", "acme")
	transport := d.caller.client.Transport.(*http.Transport)
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return d.client.dial(ctx, ingressAddress) }
	return d
}

func (d *datacenter) startGateway(t *testing.T, i int) {
	t.Helper()
	file := fmt.Sprintf("%s/gateway-%d.yaml", d.dir, i)
	putFile(t, file, echoPolicy("", "http://"+serverAddress+"/mcp")+fmt.Sprintf(`listen: %s
public_url: https://mcp.corp.example
trusted_proxies: 10.0.1.10
admin: {listen: "127.0.0.1:9090"}
audit: {path: gateway-%d.jsonl}
tenants: {"*": {}}
`, gatewayAddresses[i], i))
	d.gateways[i] = start(t, "the gateway at "+gatewayAddresses[i], d.hosts[i].command(t, gatewayBinary(t), "serve", "--config", file))
	d.gateways[i].awaitOutput(t, "msg=listening")
}

func TestCallsAndStreamsCrossNginxAndTheServerIsOutOfReach(t *testing.T) {
	d := startDatacenter(t)
	ctx, cancel := context.WithTimeout(t.Context(), runLimit)
	defer cancel()
	for range 4 {
		if result := d.caller.call(ctx, "echo"); result.err != nil {
			t.Fatal(result.err)
		}
	}
	// Neither answer can end yet, so an event that arrives was not buffered.
	for _, tool := range []string{"", "progress"} {
		request := d.caller.request(ctx, tool)
		request.Header.Set("X-Forwarded-For", "10.0.0.78")
		resp, err := d.caller.client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		events := bufio.NewReader(resp.Body)
		if line, err := events.ReadString('\n'); !strings.Contains(line, `"method":"notifications/`) {
			t.Fatalf("%s: the stream began with %q, %v", resp.Status, line, err)
		}
		if tool != "" {
			_ = d.server.cmd.Process.Signal(syscall.SIGUSR1)
			if rest, err := io.ReadAll(events); !strings.Contains(string(rest), `{"tenant":"acme"}`) {
				t.Errorf("the stream ended with %q, %v", rest, err)
			}
		}
	}

	if err := d.hosts[0].reach(ctx, serverAddress); err != nil {
		t.Errorf("a gateway cannot reach the server: %v", err)
	}
	for from, to := range map[host][]string{d.client: {serverAddress, gatewayAddresses[0]}, d.edge: {serverAddress}} {
		for _, address := range to {
			if err := from.reach(ctx, address); !errors.Is(err, syscall.ENETUNREACH) {
				t.Errorf("from %s to %s: %v, want no route", from, address, err)
			}
		}
	}

	stopCleanly(t, d.gateways...)
	entries := readAuditFiles(t, d.dir)
	if len(entries) != 6 || fileText(t, d.dir+"/gateway-0.jsonl") == "" || fileText(t, d.dir+"/gateway-1.jsonl") == "" {
		t.Errorf("want 6 audit lines, from both gateways: %+v", entries)
	}
	for _, entry := range entries {
		if entry.ClientIP != clientAddress {
			t.Errorf("%s was audited as from %s", entry.Method, entry.ClientIP)
		}
	}
}

func TestARollingRestartBehindNginxLosesNoCall(t *testing.T) {
	d := startDatacenter(t)
	load := startLoad(t, d.caller)
	for restart := range 2 * len(gatewayAddresses) {
		i := restart % len(gatewayAddresses)
		load.awaitMore(t)
		stopCleanly(t, d.gateways[i])
		d.startGateway(t, i)
	}
	load.awaitMore(t)
	results := load.stop()
	stopCleanly(t, d.gateways...)
	requireNoneLost(t, results)
	requireOneAuditLineEach(t, d.dir, results)
}
