package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"mcp-gateway/internal/store"
)

const (
	// leaseLife is long enough for discovery and then a request to the provider.
	leaseLife = 2*providerTimeout + 5*time.Second
	// takeoverDelay is how long a request waits before it takes over an expired
	// lease. The holder may have a new refresh token that a store outage kept it
	// from saving, and it retries every saveRetry.
	takeoverDelay = 5 * time.Second
)

var errBusy = errors.New("another request is refreshing the session")

// Refresh redeems the session's refresh token at the provider, and stores the
// new token and claims. If the provider refuses the user, it ends the session.
//
// Providers revoke a login whose refresh token is used twice. So a request first
// takes a lease on the session, which excludes other requests on all replicas.
// Refresh waits up to providerTimeout for another request's lease.
//
// check runs before the lease is taken, and cancels the refresh by returning an
// error. onSuccess edits the session in the update that stores the new claims.
// If the store fails, Refresh returns its error and the Service keeps retrying
// that update, so onSuccess may take effect even though Refresh has failed.
func (ss *Sessions) Refresh(ctx context.Context, id string, check func(*Session) error, onSuccess func(*Session)) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		// An attempt must finish even if the client hangs up, or a rotated token is lost.
		session, err := ss.tryRefresh(context.WithoutCancel(ctx), id, check, onSuccess)
		if !errors.Is(err, errBusy) {
			return session, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(pause):
		}
	}
}

func (ss *Sessions) tryRefresh(ctx context.Context, id string, check func(*Session) error, onSuccess func(*Session)) (*Session, error) {
	backlog := &ss.service.backlog
	if err := backlog.flushSession(ctx, ss, id); err != nil {
		return nil, err
	}
	if err := backlog.reserve(id); err != nil {
		return nil, err
	}
	r, unsaved := &refresh{sessionID: id, onSuccess: onSuccess}, false
	defer func() { backlog.finish(r, unsaved) }()
	leased, err := ss.takeLease(ctx, r, check)
	if err != nil {
		// A write that is reported as failed may still have been made. Saving
		// this refresh later releases the lease in that case.
		r.failure = errBusy
		unsaved = r.leaseID != "" && errors.Is(err, store.ErrUnavailable)
		return nil, err
	}
	r.newToken, r.user, r.failure = ss.askProvider(ctx, leased)
	r.answered = ss.service.Now()

	session, err := ss.save(ctx, r)
	unsaved = errors.Is(err, store.ErrUnavailable)
	if unsaved && errors.Is(r.failure, ErrEnded) {
		return nil, errors.Join(r.failure, err)
	}
	return session, err
}

// A refresh is one attempt to refresh a session, and its result. It does not
// change once it is in the backlog.
type refresh struct {
	sessionID, leaseID string
	// oldToken was sent to the provider. newToken is the one to use from now on.
	// It can be new even if the attempt failed, as when the ID token is invalid.
	oldToken, newToken string

	failure   error // nil if user holds the provider's answer
	user      userClaims
	answered  time.Time
	onSuccess func(*Session)
}

// takeLease gives r the session's lease, or returns errBusy.
func (ss *Sessions) takeLease(ctx context.Context, r *refresh, check func(*Session) error) (*Session, error) {
	session, err := ss.Update(ctx, r.sessionID, func(s *Session) error {
		r.leaseID = ""
		if err := check(s); err != nil {
			return err
		}
		now := ss.service.Now()
		switch {
		case now.Before(s.LeaseExpires), now.Before(s.TakeoverAt):
			return errBusy
		case !s.LeaseExpires.IsZero() && s.TakeoverAt.IsZero():
			// The delay counts from now, when the store is known to work.
			s.TakeoverAt = now.Add(takeoverDelay)
			return nil
		}
		r.leaseID, r.oldToken, r.newToken = rand.Text(), s.RefreshToken, s.RefreshToken
		s.LeaseID, s.LeaseExpires, s.TakeoverAt = r.leaseID, now.Add(leaseLife), time.Time{}
		return nil
	})
	if err == nil && r.leaseID == "" {
		return nil, errBusy
	}
	return session, err
}

// save writes the result of r to the store, and returns the outcome of the
// refresh. It is safe to repeat, however late.
func (ss *Sessions) save(ctx context.Context, r *refresh) (*Session, error) {
	var outcome error
	session, err := ss.records.Update(ctx, r.sessionID, func(s *Session) (*Session, time.Time, error) {
		if !ss.alive(s) {
			return nil, time.Time{}, ErrEnded
		}
		if r.ends(s) {
			outcome = r.failure
			return nil, time.Time{}, nil
		}
		outcome = r.apply(s)
		return s, s.End(ss.snapshot.Login), nil
	})
	switch {
	case err != nil:
		return nil, err
	case outcome != nil:
		return nil, outcome
	case session == nil:
		return nil, ErrEnded
	}
	return session, nil
}

// ends reports whether r is a refusal that still applies to s. It no longer
// applies once another request holds the lease or has stored a newer token,
// since the provider may only have refused a token that was already used.
func (r *refresh) ends(s *Session) bool {
	return errors.Is(r.failure, ErrEnded) && s.LeaseID == r.leaseID && s.RefreshToken == r.oldToken
}

// apply edits s with the result of r, and returns the outcome of the refresh.
// If r has lost its lease, it stores its new token only if the session still has the old one.
func (r *refresh) apply(s *Session) error {
	holdsLease := s.LeaseID == r.leaseID
	if r.newToken != r.oldToken && (holdsLease || s.RefreshToken == r.oldToken) {
		s.RefreshToken = r.newToken
	}
	if !holdsLease {
		return errBusy
	}
	s.LeaseID, s.LeaseExpires, s.TakeoverAt = "", time.Time{}, time.Time{}
	switch {
	case errors.Is(r.failure, ErrEnded):
		return errBusy // the provider refused an older token than the stored one, so try again
	case r.failure != nil:
		return r.failure
	}
	s.setClaims(r.user, r.answered)
	r.onSuccess(s)
	return nil
}

// askProvider redeems the refresh token of s. Even with an error, it returns
// the refresh token to keep.
func (ss *Sessions) askProvider(ctx context.Context, s *Session) (refreshToken string, user userClaims, err error) {
	if s.RefreshToken == "" {
		return "", user, fmt.Errorf("%w: the provider gave no refresh token", ErrEnded)
	}
	c, err := ss.service.client(ctx, ss.snapshot, ss.snapshot.Login.Provider(s.Issuer)) // s is alive, so it has a provider
	if err != nil {
		return s.RefreshToken, user, err
	}
	ctx, cancel := c.context(ctx)
	defer cancel()
	token, err := c.refresh(ctx, s)
	if err != nil {
		refused, cause := tokenFailure(err)
		if refused {
			cause = fmt.Errorf("%w: %w", ErrEnded, cause)
		}
		return s.RefreshToken, user, cause
	}
	if user, err = c.verify(ctx, token); err != nil {
		return token.RefreshToken, user, err
	}
	idTokenClaims := user.claims
	if idTokenClaims == nil {
		idTokenClaims = s.idTokenClaims()
	}
	if user.merged, err = c.withUserInfo(ctx, token, idTokenClaims); err != nil {
		return token.RefreshToken, user, err
	}
	next := *s
	next.setClaims(user, ss.service.Now())
	id, err := next.Identity(ss.snapshot)
	switch {
	case err != nil:
	case id.Subject != s.Subject:
		err = fmt.Errorf("%w: the provider now names another subject", ErrEnded)
	case ss.snapshot.Policy.Blocked(id):
		err = ErrBlocked
	}
	return token.RefreshToken, user, err
}

// setClaims records what the provider said at the given time. A provider may
// leave the ID token out of a refresh. The old one's claims then stay, and are valid
// for as long again as they were before.
func (s *Session) setClaims(user userClaims, at time.Time) {
	if user.claims != nil {
		s.Claims, s.IDTokenClaims, s.ClaimsExpire = user.claims, nil, user.expires
	} else {
		s.ClaimsExpire = at.Add(s.ClaimsExpire.Sub(s.Refreshed))
	}
	if user.merged != nil {
		s.Claims, s.IDTokenClaims = user.merged, s.idTokenClaims()
	}
	if user.scopes != nil {
		s.Scopes = user.scopes
	}
	s.AccessToken, s.AccessExpires = user.accessToken, at.Add(user.accessLife)
	s.Refreshed = at
	s.touch(at)
}

// touch records a use of the session. A write that arrives late does not move Seen back.
func (s *Session) touch(at time.Time) {
	if at.After(s.Seen) {
		s.Seen = at
	}
}
