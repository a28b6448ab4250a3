//go:build linux

package main

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// A site is what surrounds one gateway: its folder, its addresses, its issuer's
// key, and the servers that run in this process at normal priority.
type site struct {
	dir           string
	listen, admin string
	signer        signer
	// mux serves the quiet tenant's server and the introspection endpoint, at url.
	mux    *http.ServeMux
	url    string
	server *http.Server
	// loudListener is handed to the child, which serves the loud tenants on it.
	loudListener *net.TCPListener
}

func newSite(dir string) (*site, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	keys := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public, KeyID: keyID, Algorithm: "EdDSA", Use: "sig"}}}
	err = errors.Join(writeJSON(filepath.Join(dir, "jwks.json"), keys), os.WriteFile(filepath.Join(dir, "stdio.sh"), []byte(stdioServer), 0o600))
	if err != nil {
		return nil, err
	}
	var listeners [4]*net.TCPListener
	for i := range listeners {
		if listeners[i], err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			return nil, err
		}
	}
	s := &site{
		dir: dir, mux: http.NewServeMux(),
		listen: listeners[0].Addr().String(), admin: listeners[1].Addr().String(),
		url: "http://" + listeners[2].Addr().String(), loudListener: listeners[3],
	}
	s.signer = signer{Issuer: s.url, Key: private}
	s.mux.HandleFunc("/quiet", serveQuiet)
	s.mux.HandleFunc("/introspect", introspect)
	s.server = &http.Server{Handler: s.mux}
	go func() { _ = s.server.Serve(listeners[2]) }() // a failure shows as failed calls
	// The gateway binds the first two ports itself.
	return s, errors.Join(listeners[0].Close(), listeners[1].Close())
}

func (s *site) close() {
	_ = s.server.Close()
	_ = s.loudListener.Close()
}

func (s *site) configFile() string { return filepath.Join(s.dir, "gateway.yaml") }

// A policy holds the YAML that a case adds under three top-level keys.
type policy struct{ tenants, upstreams, routes string }

// configFormat sets no limits, so that the defaults are what is measured.
const configFormat = `version: 1
listen: %[1]s
admin: {listen: "%[2]s"}
audit: {path: audit.jsonl}
auth:
  issuers:
    - url: %[3]s
      audience: %[4]s
      jwks_file: jwks.json
      introspection: {url: "%[3]s/introspect", client_id: gateway, client_secret: unchecked}
tenants:
  quiet: {}
%[5]s
upstreams:
  quiet: {url: "%[3]s/quiet"}
  quiet-stdio: {command: [sh, %[8]q, answers], per: caller}
%[6]s
routes:
  - {path: /quiet-stdio, upstream: quiet-stdio, allow: [{tools: work}]}
  - {path: /quiet, upstream: quiet, allow: [{tools: work}], confine: [{tools: work, arguments: {org: {pin: "{tenant}"}}}]}
%[7]s
`

func (s *site) writeConfig(p policy) error {
	text := fmt.Sprintf(configFormat, s.listen, s.admin, s.url, audience, p.tenants, p.upstreams, p.routes, filepath.Join(s.dir, "stdio.sh"))
	return os.WriteFile(s.configFile(), []byte(text), 0o600)
}

// loudPolicy gives each load its own tenants, upstream and route.
func (s *site) loudPolicy(loads []load) policy {
	var tenants, upstreams, routes strings.Builder
	for _, l := range loads {
		for i := range l.tenants {
			fmt.Fprintf(&tenants, "  %s: {%s}\n", l.tenant(i), l.tenantSettings)
		}
		if l.stdio != "" {
			fmt.Fprintf(&upstreams, "  %s: {command: [sh, %q, %s, %q], per: caller}\n", l, filepath.Join(s.dir, "stdio.sh"), l.stdio, l.startsFile(s.dir))
		} else {
			fmt.Fprintf(&upstreams, "  %s: {url: \"http://%s/%s\"}\n", l, s.loudListener.Addr(), l)
		}
		fmt.Fprintf(&routes, "  - path: /%s\n    upstream: %s\n    allow: [{tools: \"*\"}]\n", l, l)
		if l.confine != "" {
			fmt.Fprintf(&routes, "    confine: [{tools: work, %s}]\n", l.confine)
		}
	}
	return policy{tenants.String(), upstreams.String(), routes.String()}
}
