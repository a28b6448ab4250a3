package account

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"mcp-gateway/internal/account/connect"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/credential"
)

// connectEndpoint returns the endpoint of package connect at path, or nil.
func (s *Service) connectEndpoint(snapshot *live.Snapshot, path string) *Endpoint {
	rest, ok := strings.CutPrefix(path, config.ConnectPath)
	if !ok {
		return nil
	}
	name, _, _ := strings.Cut(rest, "/")
	settings := snapshot.Credentials[name]
	if !settings.Stored() {
		settings = nil
	}
	endpoint := func(verb string, handle func(*login.Request, *config.Credential) error) *Endpoint {
		return &Endpoint{Verb: verb, handle: func(r *login.Request) error { return handle(r, settings) }}
	}
	switch strings.TrimPrefix(rest, name) {
	case "":
		return endpoint(http.MethodGet, s.connect.Show)
	case connect.SavePath:
		return endpoint(http.MethodPost, s.connect.Save)
	case connect.RemovePath:
		return endpoint(http.MethodPost, s.connect.Remove)
	case connect.CallbackPath:
		return endpoint(http.MethodGet, s.connect.Callback)
	}
	return nil
}

// SubjectToken implements engine.SignIns.
func (s *Service) SubjectToken(ctx context.Context, snapshot *live.Snapshot, route *live.Route, bearer, cookie string) (string, error) {
	token, err := s.AccessToken(ctx, snapshot, route, bearer, cookie)
	if errors.Is(err, login.ErrEnded) {
		return "", fmt.Errorf("%w: %w", credential.ErrNotEligible, err)
	}
	return token, err
}
