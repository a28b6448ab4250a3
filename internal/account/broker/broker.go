package broker

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
)

// Paths, below the public URL.
const (
	MetadataPath  = "/.well-known/oauth-authorization-server"
	AuthorizePath = "/auth/authorize"
	ConsentPath   = "/auth/consent"
	TenantPath    = "/auth/tenant"
	TokenPath     = "/auth/token" //nolint:gosec // a path
	RegisterPath  = "/auth/register"
	RevokePath    = "/auth/revoke"
)

// A Broker serves the OAuth endpoints. It outlives reloads, and takes its
// settings from the snapshot of each request.
type Broker struct {
	login     *login.Service
	documents *documents
}

// New returns a Broker whose users sign in through service.
func New(service *login.Service) *Broker {
	return &Broker{login: service, documents: newDocuments(net.DefaultResolver, &net.Dialer{}, nil, service.Now)}
}

// Metadata returns the document of RFC 8414.
func Metadata(s *live.Snapshot) ([]byte, error) {
	return json.Marshal(oauthex.AuthServerMeta{
		Issuer:                                     s.URL,
		AuthorizationEndpoint:                      s.URL + AuthorizePath,
		TokenEndpoint:                              s.URL + TokenPath,
		RegistrationEndpoint:                       s.URL + RegisterPath,
		RevocationEndpoint:                         s.URL + RevokePath,
		JWKSURI:                                    s.URL + "/.well-known/jwks.json",
		ScopesSupported:                            offeredScopes(s),
		ResponseTypesSupported:                     []string{"code"},
		ResponseModesSupported:                     []string{"query"},
		GrantTypesSupported:                        grantTypes,
		TokenEndpointAuthMethodsSupported:          []string{"none"},
		RevocationEndpointAuthMethodsSupported:     []string{"none"},
		CodeChallengeMethodsSupported:              []string{"S256"},
		ClientIDMetadataDocumentSupported:          s.Login.ClientDocuments,
		AuthorizationResponseIssParameterSupported: true,
	})
}

var grantTypes = []string{"authorization_code", "refresh_token"}

// offeredScopes returns the scopes that a client may ask for. They are those
// that routes require, and those requested from the providers, since a policy
// rule may select callers by them.
func offeredScopes(s *live.Snapshot) []string {
	var scopes []string
	for _, provider := range s.Login.Providers {
		for _, scope := range provider.Scopes {
			if !config.IsOpenIDScope(scope) {
				scopes = append(scopes, provider.ScopePrefix.Remove(scope))
			}
		}
	}
	for _, route := range s.Routes {
		scopes = append(scopes, route.Scopes...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// An Error is an OAuth error. Its description is printable ASCII without
// quotes, and never repeats what the client sent.
type Error struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
	Cause       error  `json:"-"`
}

func (e *Error) Error() string { return e.Description }

// AsError converts any error to an OAuth error. An outage of the provider or
// the store must not look like a refusal, which would cost the client its
// login.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if errors.Is(err, login.ErrEnded) {
		return &Error{"invalid_grant", "the grant has expired or was revoked; sign in again", err}
	}
	return &Error{"temporarily_unavailable", "the provider or the store is out of reach; try again shortly", err}
}

// Write sends e as a JSON response.
func (e *Error) Write(w http.ResponseWriter) {
	status := http.StatusBadRequest
	if e.Code == "temporarily_unavailable" {
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "5")
	}
	writeJSON(w, status, e)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has gone cannot be told
}
