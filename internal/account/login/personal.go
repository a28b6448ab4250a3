package login

import (
	"context"
	"errors"
	"time"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/store"
)

// personalRetry is the least time between attempts to confirm a personal token
// during an outage. It is short, because the token is refused meanwhile.
const personalRetry = 5 * time.Second

var errPostponed = errors.New("the provider failed a moment ago, and is not asked again yet")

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
		switch now := ss.service.Now(); {
		case now.Before(s.ConfirmedUntil(ss.snapshot.Login)):
			return errNotDue
		case now.Before(s.RetryAt):
			return errPostponed
		}
		return nil
	}
	if err := stillDue(session); errors.Is(err, errNotDue) {
		return session, nil
	} else if err != nil {
		return nil, err
	}
	if err := ss.AddToIndex(ctx, session); err != nil {
		return nil, err
	}
	refreshed, err := ss.Refresh(ctx, session.ID, stillDue, func(*Session) {})
	switch {
	case errors.Is(err, errNotDue):
		return ss.Get(ctx, session.ID)
	case err == nil, errors.Is(err, ErrEnded), errors.Is(err, store.ErrUnavailable), errors.Is(err, errPostponed), errors.Is(err, errBusy):
		return refreshed, err
	}
	// The provider has failed. That is recorded even if the client has given up waiting.
	_, saveErr := ss.Update(context.WithoutCancel(ctx), session.ID, func(s *Session) error {
		if !s.Refreshed.Equal(session.Refreshed) { // another request has reached the provider
			return store.ErrKeep
		}
		s.RetryAt = ss.service.Now().Add(personalRetry)
		return nil
	})
	return nil, errors.Join(err, saveErr)
}

// PersonalTokens lists the personal tokens of the user of s, the newest first.
func (ss *Sessions) PersonalTokens(ctx context.Context, s *Session) ([]*Session, error) {
	return ss.listGrants(ctx, userKey(s, personalIndex))
}
