package account

import (
	"context"
	"errors"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/broker"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/engine"
)

// Identify implements engine.Authenticator, for credentials of every kind.
func (s *Service) Identify(ctx context.Context, snapshot *live.Snapshot, route *live.Route, bearer, cookie string) (id *authn.Identity, err error) {
	switch {
	case cookie != "":
		var session *login.Session
		if session, err = s.login.Browser(ctx, snapshot, cookie); err == nil {
			id, err = session.Identity(snapshot)
		}
	case broker.IsToken(bearer):
		id, err = s.broker.Verify(ctx, snapshot, bearer, route.Path)
	default:
		return snapshot.Verifier.Verify(ctx, bearer, route.URL)
	}
	if errors.Is(err, login.ErrEnded) {
		return nil, &authn.Error{Reason: engine.ReasonSessionEnded, Err: err}
	}
	return id, err
}

// IsStored implements engine.Authenticator.
func (*Service) IsStored(bearer string) bool { return bearer == "" || broker.IsToken(bearer) }
