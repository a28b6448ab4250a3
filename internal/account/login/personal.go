package login

import (
	"context"
	"errors"
	"time"

	"mcp-gateway/internal/config"
)

// Personal is the part of a grant that makes it a personal token.
type Personal struct {
	// Routes holds the paths of the routes at which the token works.
	Routes  []string  `json:"routes"`
	Expires time.Time `json:"expires"`
}

// IsPersonal reports whether s is the sign-in of a personal token.
func (s *Session) IsPersonal() bool { return s.Grant != nil && s.Grant.Personal != nil }

// personalEnd is End for a personal token, which has no idle time.
func (s *Session) personalEnd(settings *config.PersonalTokens) time.Time {
	if settings == nil {
		return time.Time{} // personal tokens are off
	}
	if limit := s.Started.Add(settings.MaxLife); limit.Before(s.Grant.Personal.Expires) {
		return limit
	}
	return s.Grant.Personal.Expires
}

// ConfirmedUntil returns when the provider must next be asked about the user of a personal token.
func (s *Session) ConfirmedUntil(settings *config.Login) time.Time {
	return s.Refreshed.Add(settings.TokenLife)
}

// Confirm returns the session of a personal token, after refreshing it if that
// is due. Unlike a browser, a token does not go on while the provider is down.
func (ss *Sessions) Confirm(ctx context.Context, session *Session) (*Session, error) {
	stillDue := func(s *Session) error {
		if ss.service.Now().Before(s.ConfirmedUntil(ss.snapshot.Login)) {
			return errNotDue
		}
		return nil
	}
	if errors.Is(stillDue(session), errNotDue) {
		return session, nil
	}
	if err := ss.AddToIndex(ctx, session); err != nil {
		return nil, err
	}
	refreshed, err := ss.Refresh(ctx, session.ID, stillDue, func(*Session) {})
	if errors.Is(err, errNotDue) {
		return ss.Get(ctx, session.ID)
	}
	return refreshed, err
}

// PersonalTokens lists the personal tokens of the user of s, the newest first.
func (ss *Sessions) PersonalTokens(ctx context.Context, s *Session) ([]*Session, error) {
	return ss.listGrants(ctx, userKey(s, personalIndex))
}
