package oidc

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	privateKey = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	publicJWK  = string(must(json.Marshal(jose.JSONWebKey{KeyID: "k", Key: privateKey.Public()})))
	goodSet    = `{"keys":[` + publicJWK + `]}`
)

// anySignature is made by whichever key is tried, so only a key's own rules can refuse it.
func anySignature(algorithm string) Signature {
	return Signature{KeyID: "k", Algorithm: algorithm, MadeBy: func(crypto.PublicKey) bool { return true }}
}

func newCache(source Source) (*KeyCache, error) {
	return NewKeyCache(source, time.Now, slog.New(slog.DiscardHandler))
}

func find(t *testing.T, source Source) error {
	_, err := must(newCache(source)).Find(t.Context(), anySignature("ES256"))
	return err
}

func wantError(t *testing.T, err error, hint string) {
	t.Helper()
	if (err == nil) != (hint == "") || (err != nil && !strings.Contains(err.Error(), hint)) {
		t.Errorf("got %v, want %q", err, hint)
	}
}

func tempFile(t *testing.T, data string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOnlySoundSigningKeysVerify(t *testing.T) {
	with := func(members string) string { return "{" + members + "," + publicJWK[1:] }
	rsaKey := func(bits int, members string) string {
		modulus := base64.RawURLEncoding.EncodeToString(bytes.Repeat([]byte{0xff}, bits/8))
		return fmt.Sprintf(`{"kid":"k","kty":"RSA","e":"AQAB","n":%q%s}`, modulus, members)
	}
	for _, c := range []struct{ name, jwk, algorithm, hint string }{
		{"for signatures", with(`"use":"sig","key_ops":["verify"],"alg":"ES256"`), "ES256", ""},
		{"a flawed certificate", with(`"x5c":["junk"],"x5t":"junk"`), "ES256", ""},
		{"beside keys that are not understood", `{"kty":"new"},7,` + publicJWK, "ES256", ""},
		{"for encryption", with(`"use":"enc"`), "ES256", "not meant for signatures"},
		{"for wrapping", with(`"key_ops":["wrapKey"]`), "ES256", "not meant for signatures"},
		{"an encryption alg", rsaKey(2048, `,"alg":"RSA-OAEP"`), "RS256", "RSA-OAEP"},
		{"another curve", publicJWK, "ES384", "not made by"},
		{"another type", publicJWK, "RS256", "not made by"},
		{"another alg than its own", rsaKey(2048, `,"alg":"RS256"`), "PS256", "not made by"},
		{"RSA 2048", rsaKey(2048, ""), "PS256", ""},
		{"RSA 2040", rsaKey(2040, ""), "RS256", "2040 bits"},
		{"RSA 4096", rsaKey(4096, ""), "RS256", ""},
		{"RSA 4104", rsaKey(4104, ""), "RS256", "modulus size"},
		{"symmetric", `{"kid":"k","kty":"oct","k":"c2VjcmV0"}`, "HS256", "secret is published"},
		{"private", string(must(json.Marshal(jose.JSONWebKey{KeyID: "k", Key: privateKey}))), "ES256", "secret is published"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := must(parseSet([]byte(`{"keys":[` + c.jwk + `]}`))).find(anySignature(c.algorithm))
			wantError(t, err, c.hint)
		})
	}
}

func TestABadAnswerIsAnOutageAndNotARefusal(t *testing.T) {
	for hint, answer := range map[string]http.HandlerFunc{
		"status 401":            func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"not a JWK Set":         text("<html>"),
		`no "keys"`:             text(`{"error":"busy"}`),
		"limit of 100":          text(`{"keys":[` + strings.Repeat(publicJWK+",", maxKeys) + publicJWK + `]}`),
		"limit of 1048576":      text(goodSet + strings.Repeat(" ", maxDocumentBytes)),
		"more than 3 redirects": http.RedirectHandler("/", http.StatusFound).ServeHTTP,
	} {
		server := httptest.NewServer(answer)
		err := find(t, Source{JWKSURL: server.URL})
		server.Close()
		wantError(t, err, hint)
		if !errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: got %v, want ErrUnavailable", hint, err)
		}
	}
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func TestDiscoveryMustNameTheIssuerAndAKeyURL(t *testing.T) {
	for hint, document := range map[string]string{
		"":                 `{"issuer":"BASE/common","jwks_uri":"BASE/moved"}`,
		"not /common":      `{"issuer":"BASE/{tenantid}","jwks_uri":"BASE/keys"}`,
		"calls itself":     `{"issuer":"BASE/common/","jwks_uri":"BASE/keys"}`,
		"jwks_uri must":    `{"issuer":"BASE/common"}`,
		"limit of 1048576": `{"issuer":"BASE/common","jwks_uri":"BASE/keys"}` + strings.Repeat(" ", maxDocumentBytes),
	} {
		mux := http.NewServeMux()
		server := httptest.NewServer(mux)
		mux.Handle("/common/.well-known/openid-configuration", text(strings.ReplaceAll(document, "BASE", server.URL)))
		mux.Handle("/moved", http.RedirectHandler("/keys", http.StatusFound))
		mux.Handle("/keys", text(goodSet))
		wantError(t, find(t, Source{Issuer: server.URL + "/common"}), hint)
		server.Close()
	}
}

func newTLSServer(t *testing.T, handler http.Handler) (server *httptest.Server, caFile string) {
	server = httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

func TestAPrivateCAIsTrustedOnlyByCAFile(t *testing.T) {
	server, caFile := newTLSServer(t, text(goodSet))
	wantError(t, find(t, Source{JWKSURL: server.URL}), "certificate")
	wantError(t, find(t, Source{JWKSURL: server.URL, CAFile: caFile}), "")
}

func TestAChangedCAFileIsAnotherSource(t *testing.T) {
	server, caFile := newTLSServer(t, text(goodSet))
	source := Source{JWKSURL: server.URL, CAFile: caFile}
	first := must(newCache(source))
	if !first.SameSource(must(newCache(source))) {
		t.Error("an unchanged source differs")
	}
	other := bytes.Clone(server.Certificate().Raw)
	other[len(other)-1]++
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: other}), 0o600); err != nil {
		t.Fatal(err)
	}
	if first.SameSource(must(newCache(source))) {
		t.Error("other roots are the same source")
	}
}

func TestKeysOfAnHTTPSProviderNeverComeOverPlainHTTP(t *testing.T) {
	var called atomic.Bool
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { called.Store(true) }))
	defer plain.Close()
	mux := http.NewServeMux()
	server, caFile := newTLSServer(t, mux)
	mux.Handle("/keys", http.RedirectHandler(plain.URL, http.StatusFound))
	mux.Handle("/.well-known/openid-configuration", text(fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, server.URL, plain.URL)))

	wantError(t, find(t, Source{JWKSURL: server.URL + "/keys", CAFile: caFile}), "plain http")
	wantError(t, find(t, Source{Issuer: server.URL, CAFile: caFile}), "plain http")
	if called.Load() {
		t.Error("the plain server was called")
	}
}

func TestABadFileIsRefusedAtTheStart(t *testing.T) {
	for hint, source := range map[string]Source{
		"not a JWK Set":       {JWKSFile: tempFile(t, "-----BEGIN PUBLIC KEY-----")},
		"no usable key":       {JWKSFile: tempFile(t, `{"keys":[]}`)},
		"secret is published": {JWKSFile: tempFile(t, `{"keys":[{"kty":"oct"}]}`)},
		"limit of 1048576":    {JWKSFile: tempFile(t, goodSet+strings.Repeat(" ", maxDocumentBytes))},
		"no PEM certificate":  {JWKSURL: "https://sso.example/keys", CAFile: tempFile(t, "junk")},
	} {
		_, err := newCache(source)
		wantError(t, err, hint)
	}
}
