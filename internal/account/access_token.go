package account

import (
	"context"
	"errors"
	"fmt"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/broker"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config/live"
)

// AccessToken returns an unexpired access token that the provider gave to the
// sign-in behind a browser's cookie, a broker token or a personal token. It
// refreshes the sign-in if it has no such token. route is the one that the
// request was sent to, which for a member is the combined route.
//
// The error matches login.ErrEnded if the sign-in has ended or can get no
// token. Any other error is an outage.
func (s *Service) AccessToken(ctx context.Context, snapshot *live.Snapshot, route *live.Route, bearer, cookie string) (string, error) {
	session, err := s.sessionOf(ctx, snapshot, route, bearer, cookie)
	if refusal, ok := errors.AsType[*authn.Error](err); ok {
		return "", fmt.Errorf("%w: %w", login.ErrEnded, refusal)
	} else if err != nil {
		return "", err
	}
	sessions, err := s.login.Sessions(snapshot)
	if err != nil {
		return "", err
	}
	return sessions.AccessToken(ctx, session)
}

// sessionOf returns the sign-in behind a credential.
func (s *Service) sessionOf(ctx context.Context, snapshot *live.Snapshot, route *live.Route, bearer, cookie string) (*login.Session, error) {
	switch {
	case broker.IsToken(bearer):
		return s.broker.Session(ctx, snapshot, bearer, route.Path)
	case bearer == "" && cookie != "":
		return s.login.Browser(ctx, snapshot, cookie)
	}
	return nil, fmt.Errorf("%w: the credential is not from a sign-in at the gateway", login.ErrEnded)
}
