package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"mcp-gateway/internal/keypair"
	"mcp-gateway/internal/seal"
)

// tlsConfig returns the same pointer for the same settings. Connections are
// pooled by that pointer, so they survive a reload, and one that was made with
// one client certificate is never used for another.
func (p *Pool) tlsConfig(settings TLSConfig) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: settings.ServerName, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	var roots []byte
	if settings.CAFile != "" {
		var err error
		if roots, err = os.ReadFile(settings.CAFile); err != nil {
			return nil, fmt.Errorf("tls.ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errors.New("tls.ca_file holds no PEM certificate")
		}
	}
	if settings.CertFile != "" {
		pair, err := keypair.Load(settings.CertFile, settings.KeyFile, p.clock.Now, p.logger)
		if err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
		config.ClientSessionCache = nil // a resumed session would go on with the old certificate
	}
	key := seal.Digest(string(roots), settings.CertFile, settings.KeyFile, settings.ServerName)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tlsConfigs[key] == nil {
		p.tlsConfigs[key] = config
	}
	return p.tlsConfigs[key], nil
}
