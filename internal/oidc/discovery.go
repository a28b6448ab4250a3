package oidc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Metadata is the part of a discovery document that the gateway uses. A member
// that the provider leaves out is zero.
type Metadata struct {
	JWKSURL          string `json:"jwks_uri"`
	AuthorizationURL string `json:"authorization_endpoint"`
	TokenURL         string `json:"token_endpoint"`
	UserInfoURL      string `json:"userinfo_endpoint"`
	IntrospectionURL string `json:"introspection_endpoint"`

	Scopes           []string `json:"scopes_supported"`
	TokenAuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	// SendsIss says that authorization responses name their issuer (RFC 9207).
	SendsIss bool `json:"authorization_response_iss_parameter_supported"`

	// malformed is set if a member has the wrong JSON type. Only CheckLogin
	// reports it, so that a flaw in a member about sign-in does not stop the
	// gateway from verifying tokens.
	malformed error
}

// Discover fetches the issuer's discovery document, and checks that it names
// that issuer. Nothing is cached.
func (s Source) Discover(ctx context.Context) (*Metadata, error) {
	client, err := s.documentClient()
	if err != nil {
		return nil, err
	}
	return s.discover(ctx, client)
}

func (s Source) discoveryAddress() string {
	return cmp.Or(s.DiscoveryURL, strings.TrimSuffix(s.Issuer, "/")+"/.well-known/openid-configuration")
}

func (s Source) discover(ctx context.Context, client *http.Client) (*Metadata, error) {
	document, err := fetchDocument(ctx, client, s.discoveryAddress(), "application/json")
	if err != nil {
		return nil, err
	}
	var named struct {
		Issuer string `json:"issuer"`
	}
	if err := json.Unmarshal(document, &named); err != nil {
		return nil, fmt.Errorf("%s is not a discovery document: %w", s.discoveryAddress(), err)
	}
	if named.Issuer != s.Issuer {
		return nil, fmt.Errorf("the provider calls itself %.200q, not %q; give the URL that its tokens have as iss "+
			"(for Entra, one directory's and not /common), and set discovery_url if the document is not under that", named.Issuer, s.Issuer)
	}
	// The JSON decoder skips a member of the wrong type and fills in the rest.
	metadata := &Metadata{}
	metadata.malformed = json.Unmarshal(document, metadata)
	return metadata, nil
}

// CheckLogin returns an error unless the document has what the authorization
// code flow needs.
func (m *Metadata) CheckLogin() error {
	if m.malformed != nil {
		return fmt.Errorf("auth.login cannot read the discovery document: %w", m.malformed)
	}
	if m.AuthorizationURL == "" || m.TokenURL == "" {
		return errors.New("auth.login needs an authorization_endpoint and a token_endpoint, and discovery does not name both")
	}
	return nil
}

// CheckUserInfo returns an error unless the document names a UserInfo endpoint.
func (m *Metadata) CheckUserInfo() error {
	if m.UserInfoURL == "" {
		return errors.New("auth.login.userinfo needs a userinfo_endpoint, and discovery names none")
	}
	return nil
}
