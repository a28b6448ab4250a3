package authn

import (
	"encoding/json"
	"log/slog"
	"time"
)

// Config lists the credentials that a Verifier accepts.
type Config struct {
	Tokens  []StaticToken
	Issuers []Issuer
}

// A StaticToken is a long-lived bearer token, known by its hash.
type StaticToken struct {
	SHA256  [32]byte
	Subject string
	Tenants []string
	Roles   []string
	Scopes  []string

	// Claims is a JSON object, or empty. Its "email", which counts as
	// verified, and its "groups" become the identity's.
	Claims json.RawMessage

	Expires time.Time // zero means never
}

// ClaimNames says where an issuer's tokens keep each fact. A name is a literal
// key, else a dotted path; ["kubernetes.io"].namespace mixes both. An empty
// name means the default.
type ClaimNames struct {
	Subject  string // default "sub"
	Tenant   string // default "tenant"
	Roles    string // default "roles"
	Groups   string // default "groups"
	Email    string // default "email"
	Audience string // default "aud"
}

// An Issuer is a provider whose JWTs are accepted.
type Issuer struct {
	URL      string   // must equal a token's "iss" byte for byte
	Audience []string // a token must name one; default: the resource given to Verify

	// DiscoveryURL is the address of the OpenID discovery document, for a provider
	// that does not keep it under URL. The document must still name URL as its issuer.
	DiscoveryURL string

	// The keys come from JWKSURL or JWKSFile; with neither, from OpenID discovery.
	JWKSURL  string
	JWKSFile string
	CAFile   string // PEM roots to trust, in place of the system's, when fetching keys

	Claims     ClaimNames
	TrustEmail bool // emails count as verified unless the token says otherwise
	IDTokens   bool // ID tokens are accepted as bearers

	// Introspection, if set, makes the Verifier ask this issuer about tokens that
	// are not JWTs.
	Introspection *Introspection
}

// Introspection is the gateway's client at an RFC 7662 endpoint.
type Introspection struct {
	ClientID, ClientSecret string
	URL                    string // default: from discovery
}

// Options are the settings that outlive a change of Config.
type Options struct {
	Now    func() time.Time // default time.Now
	Logger *slog.Logger     // logs failed key fetches and refused assertions; default slog.Default()
}
