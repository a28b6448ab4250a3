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

// Confirm asks the provider again, takes up the claims that it gives now, and
// ends the session if it says no.
//
// Providers revoke a login whose refresh token is used twice, so one request
// at a time asks, across replicas. before runs as the lease is taken and can
// call the whole thing off; after runs in the update that stores the answer.
func (all *Sessions) Confirm(ctx context.Context, id string, before func(*Session) error, after func(*Session)) (*Session, error) {
	ctx = context.WithoutCancel(ctx)
	leased, err := all.Update(ctx, id, func(s *Session) error {
		now := all.service.Now()
		if err := before(s); err != nil {
			return err
		}
		if now.Before(s.Lease) {
			return ErrBusy
		}
		s.Lease = now.Add(leaseLife)
		return nil
	})
	if err != nil {
		return nil, err
	}
	refreshToken, answer, failure := all.ask(ctx, leased)
	if errors.Is(failure, ErrEnded) {
		return nil, errors.Join(failure, all.Delete(ctx, id))
	}
	s, err := all.Update(ctx, id, func(s *Session) error {
		s.Lease, s.RefreshToken = time.Time{}, refreshToken
		if failure == nil {
			s.take(answer, all.service.Now())
			after(s)
		}
		return nil
	})
	if failure != nil {
		return nil, failure
	}
	return s, err
}

// ask returns the refresh token to keep, also when it fails.
func (all *Sessions) ask(ctx context.Context, s *Session) (refreshToken string, answer statement, err error) {
	if s.RefreshToken == "" {
		return "", answer, fmt.Errorf("%w: the provider gave no refresh token", ErrEnded)
	}
	c, err := all.service.client(ctx, all.snapshot)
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
	if answer, err = c.read(ctx, token); err != nil {
		return token.RefreshToken, answer, err
	}
	next := *s
	next.take(answer, all.service.Now())
	id, err := next.Identity(all.snapshot)
	switch {
	case err != nil:
	case id.Subject != s.Subject:
		err = fmt.Errorf("%w: the provider now names another subject", ErrEnded)
	case all.snapshot.Policy.Blocked(id):
		err = ErrBlocked
	}
	return token.RefreshToken, answer, err
}

// take keeps the old claims if the provider sent no ID token, as it may at a refresh.
func (s *Session) take(answer statement, now time.Time) {
	if answer.claims != nil {
		s.Claims, s.Vouched = answer.claims, answer.expires
	} else {
		s.Vouched = now.Add(s.Vouched.Sub(s.Confirmed))
	}
	if answer.scopes != nil {
		s.Scopes = answer.scopes
	}
	s.Confirmed, s.Seen = now, now
}
