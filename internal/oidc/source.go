package oidc

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
)

// A Source says where an issuer publishes its metadata and keys. The keys are
// in JWKSFile or at JWKSURL; with neither, discovery says where they are.
type Source struct {
	Issuer       string
	DiscoveryURL string // default: the well-known path under Issuer
	JWKSURL      string
	JWKSFile     string
	CAFile       string // PEM roots that replace the system's
}

func (s Source) check() error {
	switch {
	case s.JWKSFile != "" && s.JWKSURL != "":
		return errors.New("give jwks_url or jwks_file, not both")
	case s.JWKSFile != "":
		return nil
	case s.JWKSURL != "":
		return checkURL("jwks_url", s.JWKSURL)
	case s.DiscoveryURL != "":
		return checkURL("discovery_url", s.DiscoveryURL)
	}
	return checkURL("without jwks_url or jwks_file, the issuer", s.Issuer)
}

func checkURL(what, text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return fmt.Errorf("%s must be an http or https URL", what)
	}
	return nil
}

func (s Source) fetchKeys(ctx context.Context) (*keySet, error) {
	if s.JWKSFile != "" {
		return s.readFile()
	}
	client, err := s.documentClient()
	if err != nil {
		return nil, err
	}
	address := s.JWKSURL
	if address == "" {
		metadata, err := s.discover(ctx, client)
		if err == nil {
			err = checkURL("jwks_uri", metadata.JWKSURL)
		}
		if err != nil {
			return nil, fmt.Errorf("discovery: %w", err)
		}
		address = metadata.JWKSURL
	}
	data, err := fetchDocument(ctx, client, address, "application/json, application/jwk-set+json")
	if err != nil {
		return nil, err
	}
	return parseSet(data)
}

// fetchDocument reads a document with a documentClient, which bounds its size.
func fetchDocument(ctx context.Context, client *http.Client, address, accept string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}

func (s Source) readFile() (*keySet, error) {
	file, err := os.Open(s.JWKSFile)
	if err != nil {
		return nil, fmt.Errorf("jwks_file: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(&cappedBody{ReadCloser: file})
	if err != nil {
		return nil, fmt.Errorf("jwks_file %s: %w", s.JWKSFile, err)
	}
	keys, err := parseSet(data)
	if err != nil {
		return nil, fmt.Errorf("jwks_file %s: %w", s.JWKSFile, err)
	}
	return keys, nil
}

// roots reads CAFile. A nil pool means the system's.
func (s Source) roots() (*x509.CertPool, error) {
	if s.CAFile == "" {
		return nil, nil
	}
	data, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("ca_file %s holds no PEM certificate", s.CAFile)
	}
	return pool, nil
}
