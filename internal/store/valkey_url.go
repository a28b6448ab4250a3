package store

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// sentinelRefresh is how often Sentinel is asked for the primary, in case the
// announcement of a failover was missed.
const sentinelRefresh = 5 * time.Second

// fileParams are the parameters of a store's URL that name files.
var fileParams = []string{"ca_file", "cert_file", "key_file"}

// ResolveFiles returns rawURL with the path of each file that it names passed through resolve.
func ResolveFiles(rawURL string, resolve func(path string) string) string {
	address, rawQuery, _ := strings.Cut(rawURL, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || !slices.ContainsFunc(fileParams, query.Has) {
		return rawURL
	}
	for _, name := range fileParams {
		if path := query.Get(name); path != "" {
			query.Set(name, resolve(path))
		}
	}
	return address + "?" + query.Encode()
}

// parseURL returns the ways to connect to the store at rawURL, in the order in
// which to try them. There is only one, unless the URL names Sentinels.
func parseURL(rawURL string) ([]valkey.ClientOption, error) {
	options, err := valkey.ParseURL(rawURL)
	u, urlErr := url.Parse(rawURL)
	if err != nil || urlErr != nil || !strings.Contains(rawURL, "://") {
		return nil, errors.New("expected a URL such as redis://:PASSWORD@host:6379/0, or rediss:// for TLS")
	}
	options.DisableCache, options.DisableRetry = true, true
	options.Dialer.Timeout, options.ConnWriteTimeout = commandTimeout, commandTimeout
	options.PipelineMultiplex, options.ReadBufferEachConn, options.WriteBufferEachConn = -1, 32<<10, 32<<10
	query := u.Query()
	if slices.ContainsFunc(fileParams, query.Has) {
		if err := configureTLS(options.TLSConfig, query); err != nil {
			return nil, err
		}
	}
	if options.Sentinel.MasterSet != "" {
		return sentinelOptions(options, query), nil
	}
	if query.Has("sentinel_username") || query.Has("sentinel_password") {
		return nil, errors.New("sentinel_username and sentinel_password need master_set")
	}
	return []valkey.ClientOption{options}, nil
}

func configureTLS(config *tls.Config, query url.Values) error {
	if config == nil {
		return errors.New("ca_file, cert_file and key_file need TLS: start the URL with rediss://")
	}
	if query.Has("ca_file") {
		roots, err := os.ReadFile(query.Get("ca_file"))
		if err != nil {
			return fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return fmt.Errorf("ca_file %s holds no PEM certificate", query.Get("ca_file"))
		}
	}
	if query.Has("cert_file") != query.Has("key_file") {
		return errors.New("a client certificate needs both cert_file and key_file")
	}
	if !query.Has("cert_file") {
		return nil
	}
	// Each new connection reads the files, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(query.Get("cert_file"), query.Get("key_file"))
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return err
}

// sentinelOptions returns the ways to reach the Sentinels. The URL's password and
// scheme are those of the data nodes, and the Sentinels may or may not share
// them. So they are tried without first. Under rediss://, no password is ever sent without TLS.
func sentinelOptions(options valkey.ClientOption, query url.Values) []valkey.ClientOption {
	options.Sentinel.Dialer, options.Sentinel.TopologyRefreshInterval = options.Dialer, sentinelRefresh
	ways := []valkey.ClientOption{options}
	options.Sentinel.TLSConfig = options.TLSConfig
	if query.Has("sentinel_username") || query.Has("sentinel_password") {
		options.Sentinel.Username, options.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
		return []valkey.ClientOption{options}
	}
	if options.TLSConfig != nil {
		ways = append(ways, options)
	}
	if options.Password != "" {
		options.Sentinel.Username, options.Sentinel.Password = options.Username, options.Password
		ways = append(ways, options)
	}
	return ways
}
