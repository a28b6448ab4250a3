package e2e

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestOnlyTrustedProxiesCanNameTheClient(t *testing.T) {
	g := start(t, standard)
	clientIP := func(hops ...string) string {
		return g.Audit(g.Anonymous(t).With("X-Forwarded-For", hops...).Post(ping).RequestID()).ClientIP
	}
	trust := func(ranges string) {
		rewrite(t, g.File, standard+"trusted_proxies: "+ranges+"\n")
		succeeds(t, g.Proxy.Reload())
	}
	equal(t, "with no proxies", clientIP("192.0.2.1"), "127.0.0.1")
	trust("10.0.0.0/8")
	equal(t, "from another peer", clientIP("192.0.2.1"), "127.0.0.1")
	trust("[127.0.0.1, 10.0.0.0/8]")
	for hops, want := range map[string]string{
		"192.0.2.1":                         "192.0.2.1",
		"198.51.100.9, 192.0.2.1, 10.0.0.2": "192.0.2.1",
		"198.51.100.9|192.0.2.1|10.0.0.2":   "192.0.2.1",
		"192.0.2.1:4711":                    "192.0.2.1",
		"[2001:db8::1]:4711":                "2001:db8::1",
		"198.51.100.9, unknown, 10.0.0.2":   "10.0.0.2",
		"":                                  "127.0.0.1",
	} {
		equal(t, hops, clientIP(strings.Split(hops, "|")...), want)
	}
}

func TestAnIngressMayStripThePrefixOrLeaveIt(t *testing.T) {
	const public = "https://corp.example/tools"
	g := start(t, standard+"public_url: "+public+"\n")
	caller := g.Caller(t, "dev-1", "acme")
	for _, prefix := range []string{"", "/tools"} {
		admitted(t, g, caller.At(prefix+"/mcp"), "echo", 1)
		challenge := g.Anonymous(t).At(prefix+"/mcp").With("Host", "evil.example").Post(ping).Header.Get("WWW-Authenticate")
		holds(t, challenge, `"`+public+`/.well-known/oauth-protected-resource/mcp"`)
		caller.At(prefix+"/healthz").Do("GET", "").Want(t, 200, 0)
	}
	for _, path := range []string{"/.well-known/oauth-protected-resource/mcp", "/tools/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-protected-resource/tools/mcp"} {
		equal(t, path, caller.At(path).Do("GET", "").Message.Text("resource"), public+"/mcp")
	}
	for _, path := range []string{"/toolsmcp", "/tools/tools/mcp", "/tools/../mcp"} {
		caller.At(path).Post(ping).Want(t, 404, 0)
	}
	g.Upstream.None(t)
}

// A certificate is self-signed, for 127.0.0.1 and internal.example.
type certificate struct{ cert, key string }

func newCertificate(t *testing.T, name string) certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	succeeds(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{{127, 0, 0, 1}}, DNSNames: []string{"internal.example"},
	}
	der, err := x509.CreateCertificate(strings.NewReader(strings.Repeat(name, 20)), template, template, public, private)
	succeeds(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	succeeds(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return certificate{encode("CERTIFICATE", der), encode("PRIVATE KEY", key)}
}

func trusting(certificates ...certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AppendCertsFromPEM([]byte(c.cert))
	}
	return pool
}

const withTLS = "tls: {cert_file: own.crt, key_file: own.key}\n"

func (c certificate) files() map[string]string {
	return map[string]string{"own.crt": c.cert, "own.key": c.key}
}

func beside(g *gt.Gateway, name string) string { return filepath.Join(filepath.Dir(g.File), name) }

func addressOf(g *gt.Gateway) string { return strings.TrimPrefix(g.URL, "http://") }

func TestARenewedCertificateIsServedOnceItsKeyIsThere(t *testing.T) {
	t.Parallel()
	old, renewed, now := newCertificate(t, "old"), newCertificate(t, "renewed"), newClock()
	g := gt.Start(t, standard+withTLS, gt.Options{Clock: now, Files: old.files()})
	served := func() string {
		now.Advance(5 * time.Second)
		conn, err := tls.Dial("tcp", addressOf(g), &tls.Config{RootCAs: trusting(old, renewed)})
		succeeds(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	equal(t, "at first", served(), "old")
	rewrite(t, beside(g, "own.crt"), renewed.cert)
	equal(t, "half renewed", served(), "old")
	rewrite(t, beside(g, "own.key"), renewed.key)
	equal(t, "renewed", served(), "renewed")

	holds(t, untilClosed(t, dial(t, g, "GET /mcp HTTP/1.1\r\n\r\n")), " 400 ")
	g.Upstream.None(t)
	holds(t, g.AwaitLog("client sent an HTTP request"), "level=DEBUG")
}

func TestEachUpstreamGetsItsOwnClientCertificateOrNone(t *testing.T) {
	t.Parallel()
	server, old, renewed, now := newCertificate(t, "server"), newCertificate(t, "old"), newCertificate(t, "renewed"), newClock()
	pair, err := tls.X509KeyPair([]byte(server.cert), []byte(server.key))
	succeeds(t, err)
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := "nobody"
		for _, peer := range r.TLS.PeerCertificates {
			name = peer.Subject.CommonName
		}
		if r.Header.Get("X-Auth-Subject") == "last" {
			w.Header().Set("Connection", "close")
		}
		answering(200, `{"jsonrpc":"2.0","id":1,"result":{"peer":"`+name+`"}}`)(w, gt.Request{})
	}))
	upstream.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: trusting(old, renewed)}
	upstream.StartTLS()
	t.Cleanup(upstream.Close)

	upstreams, routes := "upstreams:\n", "routes:\n"
	for name, settings := range map[string]string{
		"mutual":    ", tls: {ca_file: ca.crt, cert_file: own.crt, key_file: own.key}",
		"plain":     ", tls: {ca_file: ca.crt}",
		"named":     ", tls: {ca_file: ca.crt, server_name: internal.example}",
		"misnamed":  ", tls: {ca_file: ca.crt, server_name: other.example}",
		"untrusted": "",
	} {
		upstreams += fmt.Sprintf("  %s: {url: %q%s}\n", name, upstream.URL, settings)
		routes += fmt.Sprintf("  - {path: /%s, upstream: %[1]s, allow: [{tools: echo}]}\n", name)
	}
	files := old.files()
	files["ca.crt"] = server.cert
	g := gt.Start(t, gt.Base+upstreams+routes, gt.Options{Clock: now, Files: files})
	peer := func(subject, path string) string {
		return g.Caller(t, subject, "acme").At(path).Post(ping).OK(t).Message.Text("result", "peer")
	}
	equal(t, "mutual", peer("dev-1", "/mutual"), "old")
	equal(t, "plain", peer("dev-1", "/plain"), "nobody")
	equal(t, "named", peer("dev-1", "/named"), "nobody")
	for _, path := range []string{"/misnamed", "/untrusted"} {
		holds(t, g.Audit(g.Caller(t, "dev-1", "acme").At(path).Post(ping).Want(t, 502, -31502).RequestID()).Cause, "x509")
	}
	peer("last", "/mutual")
	for name, content := range renewed.files() {
		rewrite(t, beside(g, name), content)
	}
	now.Advance(5 * time.Second)
	equal(t, "renewed", peer("dev-1", "/mutual"), "renewed")
}
