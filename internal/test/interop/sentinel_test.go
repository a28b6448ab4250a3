//go:build interop

package interop

import (
	"net/url"
	"testing"

	"mcp-gateway/internal/test/valkeytest"
)

func TestSignInsAreKeptBehindASentinelWithAPasswordAndAPrivateCA(t *testing.T) {
	files := valkeytest.NewCertificates(t)
	sentinel := valkeytest.StartTLS(t, files).StartSentinel("the Sentinel's password", &files)
	sentinel.URL += "&" + url.Values{
		"sentinel_password": {sentinel.Password}, "ca_file": {files.CA}, "cert_file": {files.Cert}, "key_file": {files.Key},
	}.Encode()
	f := newFleet(t, onValkey(sentinel))
	f.start()
	tokens := f.Client("Notebook").Tokens("dev-1")
	f.start()
	f.callWith(200, tokens)
}
