package seal

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"
)

// MinSecret is the shortest secret, in bytes.
const MinSecret = 32

// Secrets lists the secrets in use, the newest first. The first one encrypts
// and signs. All of them decrypt and verify, so a secret can be rotated.
type Secrets [][]byte

// Keys derives a 32-byte key for purpose from each secret, in order.
func (s Secrets) Keys(purpose string) [][]byte {
	keys := make([][]byte, len(s))
	for i, secret := range s {
		keys[i] = derive(secret, purpose)
	}
	return keys
}

func derive(secret []byte, purpose string) []byte {
	key, err := hkdf.Key(sha256.New, secret, nil, "mcp-gateway v1 "+purpose, 32)
	if err != nil {
		panic(err) // only for a length that SHA-256 cannot give
	}
	return key
}

// SigningKeys derives a P-256 key from each secret, so that replicas with the
// same secrets publish the same keys.
func (s Secrets) SigningKeys() []*ecdsa.PrivateKey {
	keys := make([]*ecdsa.PrivateKey, len(s))
	for i, secret := range s {
		// About one candidate in 2^32 is not a valid P-256 private key.
		for attempt := 0; keys[i] == nil; attempt++ {
			keys[i], _ = ecdsa.ParseRawPrivateKey(elliptic.P256(), derive(secret, "assertion "+strconv.Itoa(attempt)))
		}
	}
	return keys
}

// A Sealer binds ids of one purpose to their owners. It does not hide them.
// Sealing is deterministic, since clients compare ids.
type Sealer struct{ keys [][]byte }

// Sealer returns the Sealer for purpose.
func (s Secrets) Sealer(purpose string) *Sealer { return &Sealer{keys: s.Keys(purpose)} }

const (
	sealVersion = "v1."
	tagSize     = 20
	// MaxSealed is the length, in bytes, of the longest sealed id that Open
	// accepts.
	MaxSealed = 4096
)

var encoding = base64.RawURLEncoding.Strict()

// Seal returns id in a form that opens only for the same owner.
func (s *Sealer) Seal(id string, owner ...string) string {
	return sealVersion + encoding.EncodeToString(append(tag(s.keys[0], id, owner), id...))
}

// Open reverses Seal.
func (s *Sealer) Open(sealed string, owner ...string) (id string, ok bool) {
	body, ok := strings.CutPrefix(sealed, sealVersion)
	if !ok || len(sealed) > MaxSealed || strings.ContainsAny(body, "\r\n") {
		return "", false
	}
	raw, err := encoding.DecodeString(body)
	if err != nil || len(raw) < tagSize {
		return "", false
	}
	id = string(raw[tagSize:])
	for _, key := range s.keys {
		if hmac.Equal(raw[:tagSize], tag(key, id, owner)) {
			return id, true
		}
	}
	return "", false
}

func tag(key []byte, id string, owner []string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(AppendFields(AppendFields(nil, id), owner...))
	return mac.Sum(nil)[:tagSize]
}

// AppendFields appends each field after its length, so that different lists
// never give the same bytes.
func AppendFields(dst []byte, fields ...string) []byte {
	for _, field := range fields {
		dst = append(binary.AppendUvarint(dst, uint64(len(field))), field...)
	}
	return dst
}

// Digest returns a short key that differs whenever the fields do.
func Digest(fields ...string) string {
	sum := sha256.Sum256(AppendFields(nil, fields...))
	return string(sum[:])
}
