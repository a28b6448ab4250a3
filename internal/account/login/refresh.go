package login

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/oauth2"
)

// leaseLife outlasts a request to the provider, and discovery before it.
const leaseLife = 2*providerTimeout + 5*time.Second

// ErrBusy means that another request is asking the provider about the session.
var ErrBusy = errors.New("the session is being confirmed")

// Refresh asks the provider again, takes up the claims that it gives now, and
// ends the session if it says no.
//
// Providers revoke a login whose refresh token is used twice, so one request
// at a time asks, across replicas. before runs as the lease is taken and can
// call the whole thing off; after runs in the update that stores the answer.
func (ss *Sessions) Refresh(ctx context.Context, id string, before func(*Session) error, after func(*Session)) (*Session, error) {
	ctx = context.WithoutCancel(ctx)
	leased, err := ss.Update(ctx, id, func(s *Session) error {
		now := ss.service.Now()
		if err := before(s); err != nil {
			return err
		}
		if now.Before(s.LeaseExpires) {
			return ErrBusy
		}
		s.LeaseExpires = now.Add(leaseLife)
		return nil
	})
	if err != nil {
		return nil, err
	}
	refreshToken, answer, failure := ss.askProvider(ctx, leased)
	if errors.Is(failure, ErrEnded) {
		return nil, errors.Join(failure, ss.Delete(ctx, id))
	}
	s, err := ss.Update(ctx, id, func(s *Session) error {
		s.LeaseExpires, s.RefreshToken = time.Time{}, refreshToken
		if failure == nil {
			s.setClaims(answer, ss.service.Now())
			after(s)
		}
		return nil
	})
	if failure != nil {
		return nil, failure
	}
	return s, err
}

// askProvider returns the refresh token to keep, also when it fails.
func (ss *Sessions) askProvider(ctx context.Context, s *Session) (refreshToken string, answer userClaims, err error) {
	if s.RefreshToken == "" {
		return "", answer, fmt.Errorf("%w: the provider gave no refresh token", ErrEnded)
	}
	c, err := ss.service.client(ctx, ss.snapshot)
	if err != nil {
		return s.RefreshToken, answer, err
	}
	ctx, cancel := c.context(ctx)
	defer cancel()
	token, err := c.TokenSource(ctx, &oauth2.Token{RefreshToken: s.RefreshToken}).Token()
	if err != nil {
		refused, cause := tokenFailure(err)
		if refused {
			cause = fmt.Errorf("%w: %w", ErrEnded, cause)
		}
		return s.RefreshToken, answer, cause
	}
	if answer, err = c.verify(ctx, token); err != nil {
		return token.RefreshToken, answer, err
	}
	next := *s
	next.setClaims(answer, ss.service.Now())
	id, err := next.Identity(ss.snapshot)
	switch {
	case err != nil:
	case id.Subject != s.Subject:
		err = fmt.Errorf("%w: the provider now names another subject", ErrEnded)
	case ss.snapshot.Policy.Blocked(id):
		err = ErrBlocked
	}
	return token.RefreshToken, answer, err
}

// setClaims keeps the old claims if the provider sent no ID token, as it may at a refresh.
func (s *Session) setClaims(answer userClaims, now time.Time) {
	if answer.claims != nil {
		s.Claims, s.ClaimsExpire = answer.claims, answer.expires
	} else {
		s.ClaimsExpire = now.Add(s.ClaimsExpire.Sub(s.Refreshed))
	}
	if answer.scopes != nil {
		s.Scopes = answer.scopes
	}
	s.Refreshed, s.Seen = now, now
}
