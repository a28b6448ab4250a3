package config

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/test/valkeytest"
)

func TestTheStoresFilesAreBesideThePolicyAndAreChecked(t *testing.T) {
	files := valkeytest.NewCertificates(t)
	dir := filepath.Dir(files.CA)
	loadStore := func(address string, offline bool) (*File, error) {
		content := minimal + "secret: a-secret-of-at-least-thirty-two-bytes\nstore: " + address
		return Load(filepath.Join(dir, "gateway.yaml"), Options{Content: []byte(content), Offline: offline})
	}
	const server = "rediss://:hunter2@valkey:6379/0"
	f, err := loadStore(server+"?ca_file=ca.pem&cert_file=node.pem&key_file=node.key", false)
	if err != nil || !strings.HasPrefix(f.Store, server+"?ca_file="+url.QueryEscape(files.CA)) {
		t.Errorf("got %+v, %v", f, err)
	}
	if f, err := loadStore(server+"?ca_file=absent.pem", true); err != nil || !slices.Contains(f.Unset, filepath.Join(dir, "absent.pem")) {
		t.Errorf("offline: got %+v, %v", f, err)
	}
	for address, want := range map[string]string{
		server + "?ca_file=absent.pem":                 "no such file",
		server + "?ca_file=node.key":                   "holds no PEM certificate",
		server + "?cert_file=node.pem":                 "both cert_file and key_file",
		server + "?cert_file=ca.pem&key_file=node.key": "does not match",
		server + "?sentinel_password=hunter2":          "need master_set",
		"redis://:hunter2@valkey?ca_file=ca.pem":       "rediss://",
	} {
		if _, err := loadStore(address, false); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
