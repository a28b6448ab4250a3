package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcp-gateway/internal/mcp"
)

// These bound the connections that are being begun at one time: by one user, and by one tenant at one upstream.
const (
	maxUserDiscoveries   = 2
	maxTenantDiscoveries = 16
)

// A provider is what a server's metadata says of its OAuth server.
type provider struct {
	*oauthex.AuthServerMeta
	// resource is the server's name for itself, and scopes those that it asks for.
	resource string
	scopes   []string
}

// discover finds the OAuth server of the MCP server at the URL server.
func discover(ctx context.Context, web *http.Client, server string) (*provider, error) {
	challenge, err := askForChallenge(ctx, web, server)
	if err != nil {
		return nil, err
	}
	metadata, err := findResourceMetadata(ctx, web, server, challenge["resource_metadata"])
	if err != nil {
		return nil, err
	}
	p := &provider{resource: metadata.Resource, scopes: metadata.ScopesSupported}
	if scope := challenge["scope"]; scope != "" {
		p.scopes = strings.Fields(scope)
	}
	issuer := metadata.AuthorizationServers[0]
	if p.AuthServerMeta, err = auth.GetAuthServerMetadata(ctx, issuer, web); err != nil {
		return nil, fmt.Errorf("the metadata of %.200q: %.300s", issuer, err.Error())
	} else if p.AuthServerMeta == nil {
		return nil, fmt.Errorf("%.200q has no OAuth metadata; give oauth its client_id, authorize_url and token_url", issuer)
	}
	return p, nil
}

// askForChallenge calls the server without a credential, and returns the parameters of its Bearer challenge, if it gives one.
func askForChallenge(ctx context.Context, web *http.Client, server string) (map[string]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, errors.New("the upstream's url cannot be read")
	}
	request.Header.Set("Content-Type", mcp.TypeJSON)
	request.Header.Set(mcp.HeaderAccept, mcp.AcceptBoth)
	response, err := web.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the server cannot be reached: %w", errors.Unwrap(err)) // without its URL, which may hold a secret
	}
	_ = response.Body.Close()
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // without one, the well-known addresses are tried
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			return challenge.Params, nil
		}
	}
	return nil, nil
}

// findResourceMetadata reads the document of RFC 9728 that named points to, or else one at a well-known address.
// The result has at least one authorization server.
func findResourceMetadata(ctx context.Context, web *http.Client, server, named string) (*oauthex.ProtectedResourceMetadata, error) {
	u, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	origin := originOf(server)
	atRoot, resource := origin+"/.well-known/oauth-protected-resource", origin+strings.TrimSuffix(u.EscapedPath(), "/")
	addresses := []string{atRoot + strings.TrimPrefix(resource, origin), atRoot}
	if named != "" {
		addresses = []string{named}
	}
	for _, address := range addresses {
		metadata, err := getResourceMetadata(ctx, web, address)
		if err != nil {
			return nil, fmt.Errorf("the server's metadata at %.200q: %w", address, err)
		} else if metadata == nil {
			continue
		}
		// A server that named another's resource would be sent tokens that work there.
		ownNames := []string{resource, resource + "/", server}
		if address == atRoot { // that document speaks for the whole origin
			ownNames = append(ownNames, origin, origin+"/")
		}
		if !slices.Contains(ownNames, metadata.Resource) {
			return nil, fmt.Errorf("the server's metadata names the resource %.200q, which is not the upstream's url", metadata.Resource)
		} else if len(metadata.AuthorizationServers) == 0 {
			return nil, errors.New("the server's metadata names no authorization server")
		}
		return metadata, nil
	}
	// Servers of the revision 2025-03-26 have no such document, and are their own OAuth server.
	return &oauthex.ProtectedResourceMetadata{Resource: resource, AuthorizationServers: []string{origin}}, nil
}

// getResourceMetadata returns nil if there is no document at address. The SDK's function cannot tell that from a refusal.
func getResourceMetadata(ctx context.Context, web *http.Client, address string) (*oauthex.ProtectedResourceMetadata, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return nil, errors.New("that is no URL")
	}
	response, err := web.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 == 4 {
		return nil, nil
	} else if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the status is %d", response.StatusCode)
	}
	metadata := &oauthex.ProtectedResourceMetadata{}
	if err := json.NewDecoder(response.Body).Decode(metadata); err != nil {
		return nil, errors.New("it is not JSON of the right form, within the limit on its size")
	}
	return metadata, nil
}
