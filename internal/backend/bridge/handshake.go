package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/stateless"
)

// capabilities is all that the gateway claims as a server's client. MCP Apps
// only makes a server link its tools to resources. Every other capability would
// let it ask something of a client, and none stands behind the session.
const capabilities = `{"extensions":` + mcp.AppsCapability + `}`

// A handshakeError is a server's refusal to open a session.
type handshakeError struct {
	error
	// said is the server's error, or the body of its 4xx.
	said []byte
}

func (e handshakeError) Unwrap() error { return e.error }

// handshake finds a revision that the server speaks. It tries the legacy era
// first, since many legacy servers exit or hang on a request that precedes initialize.
func (s *session) handshake(ctx context.Context, from sender) error {
	for version := mcp.LegacyVersions[0]; ; {
		err := s.initialize(ctx, from, version)
		refusal, refused := errors.AsType[handshakeError](err)
		if !refused {
			return err
		}
		if version = mcp.OlderVersion(version, refusal.said); version != "" {
			continue
		}
		if s.discover(ctx, from) {
			return nil
		}
		return err
	}
}

func (s *session) ask(ctx context.Context, from sender, method string, params []byte) (jsonrpc.Message, error) {
	return s.link.call(ctx, from, jsonrpc.Request(s.bridge.pool.nextID(), method, params), func([]byte) bool { return false })
}

// initialize makes the legacy handshake, offering one version.
func (s *session) initialize(ctx context.Context, from sender, version string) error {
	response, err := s.ask(ctx, from, mcp.Initialize, mcp.InitializeParams(version, capabilities))
	if rejected, ok := errors.AsType[rejectedError](err); ok {
		return handshakeError{fmt.Errorf("initialize: %w", err), rejected.body}
	} else if err != nil {
		return fmt.Errorf("initialize: %w", err)
	}
	if response.Error != nil {
		return handshakeError{fmt.Errorf("the server refused initialize: %.200s", response.Error), response.Error}
	}
	s.setProfile(response.Result)
	if !slices.Contains(mcp.LegacyVersions, s.profile.Version) {
		return handshakeError{error: fmt.Errorf("the server speaks the version %.40q, which the gateway cannot hold a session in", s.profile.Version)}
	}
	return s.link.notify(ctx, from, jsonrpc.Request(nil, mcp.Initialized, nil))
}

// discover reports whether the server speaks the modern era. If so, the session
// exists only at the gateway, and each request describes its client anew.
func (s *session) discover(ctx context.Context, from sender) bool {
	response, err := s.ask(ctx, from, mcp.Discover, mcp.WithModernMeta(nil, mcp.ModernVersion, capabilities))
	if err != nil || !mcp.OffersModern(response.Result) {
		return false
	}
	s.setProfile(response.Result)
	s.profile.Version = mcp.ModernVersion
	return true
}

func (s *session) setProfile(result []byte) {
	s.profile = mcp.ProfileOf(result)
	s.profile.Info = stateless.Info(s.profile, s.bridge.Name)
}
