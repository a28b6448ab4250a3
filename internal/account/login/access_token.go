package login

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/oauth2"
)

const (
	// maxAccessToken bounds the provider's access token, which is stored with the
	// session. A larger one is not kept.
	maxAccessToken = 32 << 10
	// An access token is taken to last assumedAccessLife if the provider does not
	// say, and maxAccessLife at most.
	assumedAccessLife = time.Minute
	maxAccessLife     = 24 * time.Hour
	// accessMargin is how long before its expiry an access token is replaced, so
	// that it does not expire on its way to a server.
	accessMargin = 30 * time.Second
)

var errNoAccessToken = fmt.Errorf("%w: the sign-in has no access token from the provider, and cannot get one", ErrEnded)

// AccessToken returns an unexpired access token that the provider gave to
// session. It refreshes the session if the stored token is missing or about to expire.
func (ss *Sessions) AccessToken(ctx context.Context, session *Session) (string, error) {
	stillDue := func(s *Session) error {
		if !s.accessTokenDue(ss.service.Now()) {
			return errNotDue
		}
		return nil
	}
	var outage error
	if stillDue(session) == nil {
		refreshed, err := ss.Refresh(ctx, session.ID, stillDue, func(*Session) {})
		if errors.Is(err, errNotDue) {
			refreshed, err = ss.Get(ctx, session.ID)
		}
		switch {
		case errors.Is(err, ErrEnded):
			return "", err
		case err != nil:
			outage = err
		default:
			session = refreshed
		}
	}
	switch {
	case session.AccessToken != "" && ss.service.Now().Before(session.AccessExpires):
		return session.AccessToken, nil
	case outage != nil:
		return "", outage
	}
	return "", errNoAccessToken
}

// accessTokenDue reports whether the provider should be asked for a new access
// token. A short-lived token gets a smaller margin, or every call would replace it.
func (s *Session) accessTokenDue(now time.Time) bool {
	if s.RefreshToken == "" {
		return false
	}
	if s.AccessExpires.IsZero() { // stored by a release that kept no access token
		return true
	}
	margin := min(accessMargin, s.AccessExpires.Sub(s.Refreshed)/4)
	return !now.Before(s.AccessExpires.Add(-margin))
}

// accessTokenOf returns the access token to keep from a token response, and how
// long it lasts. It does not use token.Expiry, which ignores the gateway's clock.
func accessTokenOf(token *oauth2.Token) (accessToken string, life time.Duration) {
	life = assumedAccessLife
	// Some providers send the number as a string.
	if seconds, err := strconv.ParseFloat(fmt.Sprint(token.Extra("expires_in")), 64); err == nil && seconds >= 1 {
		life = time.Duration(min(seconds, maxAccessLife.Seconds())) * time.Second
	}
	if len(token.AccessToken) > maxAccessToken {
		return "", life
	}
	return token.AccessToken, life
}
