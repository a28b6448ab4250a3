package valkeytest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificates are the paths of a private CA's certificate, and of a certificate
// for 127.0.0.1 with its key. Servers and clients both use the latter.
type Certificates struct{ CA, Cert, Key string }

// NewCertificates makes a new CA and writes the files into a temporary folder.
func NewCertificates(t testing.TB) Certificates {
	t.Helper()
	dir := t.TempDir()
	write := func(name, kind string, der []byte, err error) string {
		path := filepath.Join(dir, name)
		if err == nil {
			err = os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	node := &x509.Certificate{Subject: pkix.Name{CommonName: "node"}, NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	caPublic, caKey, _ := ed25519.GenerateKey(nil) // the system's random source does not fail
	public, key, _ := ed25519.GenerateKey(nil)

	var files Certificates
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, caPublic, caKey)
	files.CA = write("ca.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, node, ca, public, caKey)
	files.Cert = write("node.pem", "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	files.Key = write("node.key", "PRIVATE KEY", der, err)
	return files
}
