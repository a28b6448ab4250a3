package credential

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/seal"
	"mcp-gateway/internal/store"
)

const (
	// leaseLife is long enough for a request to the token endpoint, and for saving its answer through a short outage of the store.
	leaseLife = 3 * requestTimeout
	// leasePatience is how long a call waits for another replica's refresh, which it looks at every leasePoll.
	leasePatience = requestTimeout + 2*time.Second
	leasePoll     = 25 * time.Millisecond
	saveRetry     = 250 * time.Millisecond
	// refusalPause is how long a credential that the server has refused is not sent, or refreshed, again.
	refusalPause = 10 * time.Second
)

var errLeased = errors.New("another gateway is still refreshing the credential")

// storedSource gets the keys and the OAuth tokens that users have connected.
type storedSource struct{ *Service }

func (s storedSource) get(ctx context.Context, request *Request) (*attached.Credential, error) {
	settings := request.Settings
	if settings.Personal() && s.Current().Login.Provider(request.Caller.Issuer) == nil {
		return nil, fmt.Errorf("%w: their issuer is not one of auth.login", ErrNotEligible)
	}
	place, err := settings.PlaceFor(request.Caller)
	if err != nil {
		return nil, err
	}
	id := recordID(settings, request.Caller)
	r, err := s.read(ctx, id)
	switch now := s.Clock.Now(); {
	case err != nil:
		return nil, err
	case r == nil:
		return nil, ErrNotConnected
	case string(r.Place) != place:
		return nil, fmt.Errorf("%w: it was connected when the upstream had another address or command", ErrNotConnected)
	case now.Sub(r.Refused) < refusalPause:
		return nil, fmt.Errorf("%w: the server has just refused the credential", ErrNotConnected)
	case r.Access == request.Rejected || r.due(now):
		return s.renew(ctx, request, id, r)
	case now.Sub(r.Used) >= usePrecision:
		s.noteUse(ctx, id)
	}
	return r.attach(settings), nil
}

func (r *record) attach(settings *config.Credential) *attached.Credential {
	return &attached.Credential{Value: r.Access, ID: r.ID, Personal: settings.Personal(), Doubted: !r.Refused.IsZero()}
}

func (s storedSource) noteUse(ctx context.Context, id string) {
	// If this fails, the next call tries again.
	_, _ = s.update(ctx, id, func(r *record) (*record, error) {
		if r == nil {
			return nil, store.ErrKeep
		}
		r.Used = s.Clock.Now()
		return r, nil
	})
}

// NoteVerdict writes down whether the server has taken the stored credential with this id, so that its page
// can say so. A credential that was refused is kept, since the fault may be the server's.
func (s *Service) NoteVerdict(ctx context.Context, request *Request, id string, accepted bool) {
	// If this fails, the next call tries again.
	_, _ = s.update(ctx, recordID(request.Settings, request.Caller), func(r *record) (*record, error) {
		if r == nil || r.ID != id {
			return nil, store.ErrKeep
		}
		r.Refused = s.Clock.Now()
		if accepted {
			r.Refused = time.Time{}
		}
		return r, nil
	})
}

// renew returns a credential in place of old, which has been refused, or is about to expire.
func (s storedSource) renew(ctx context.Context, request *Request, id string, old *record) (*attached.Credential, error) {
	err := fmt.Errorf("%w: the credential has expired or was refused, and cannot be refreshed", ErrNotConnected)
	if old.Refresh != "" {
		var renewed *attached.Credential
		renewed, err = s.shared(ctx, seal.Digest(id, old.ID, old.Serial), func(ctx context.Context) (*attached.Credential, error) {
			r, err := s.refresh(ctx, request.Settings, id, old)
			if err != nil {
				return nil, err
			}
			return r.attach(request.Settings), nil
		})
		if err == nil || errors.Is(err, ErrNotConnected) {
			return renewed, err
		}
	}
	if old.Access != request.Rejected && s.Clock.Now().Before(old.Expires) {
		return old.attach(request.Settings), nil
	}
	return nil, err
}

// refresh redeems the refresh token of old, unless another replica does.
// Providers end a grant whose refresh token is used twice, so it first takes a lease.
func (s storedSource) refresh(ctx context.Context, settings *config.Credential, id string, old *record) (*record, error) {
	lease := rand.Text()
	r, err := s.awaitLease(ctx, id, old, lease)
	if err != nil || r.Lease != lease {
		return r, err
	}
	fresh, failure := s.redeemRefreshToken(ctx, settings, r)
	if failure != nil {
		return nil, s.failRefresh(ctx, settings, id, r, failure)
	}
	saved, err := s.saveRefresh(ctx, id, func(now *record) (*record, error) {
		if now == nil || now.ID != r.ID || now.Serial != r.Serial {
			return nil, store.ErrKeep // it has been disconnected, replaced or refreshed
		}
		now.token, now.Used, now.Lease, now.LeaseEnds = fresh, s.Clock.Now(), "", time.Time{}
		return now, nil
	})
	if err == nil && (saved == nil || saved.ID != r.ID) {
		if saved == nil || r.Client.Registered {
			s.revokeOrLog(ctx, settings, &record{token: fresh, Client: r.Client}) // the disconnect has revoked only the tokens before these
		}
		return nil, errReplaced
	}
	return saved, err
}

// failRefresh gives up the lease of r. It deletes the record if the provider has ended the grant.
func (s storedSource) failRefresh(ctx context.Context, settings *config.Credential, id string, r *record, failure error) error {
	answer, refused := errors.AsType[*refusal](failure)
	// A client that the file names is the operator's to mend, and users should not have to connect again for that.
	ends := refused && (r.Client.Registered || !answer.blamesClient())
	_, err := s.saveRefresh(ctx, id, func(now *record) (*record, error) {
		if now == nil || now.Lease != r.Lease {
			return nil, store.ErrKeep
		} else if ends {
			return nil, nil
		}
		now.Lease, now.LeaseEnds = "", time.Time{}
		return now, nil
	})
	if !ends {
		return errors.Join(failure, err)
	}
	s.Logger.Info("a stored credential has ended", "upstream", settings.Upstream, "error", failure)
	return fmt.Errorf("%w: %w", ErrNotConnected, failure)
}

var errReplaced = fmt.Errorf("%w: it was disconnected or replaced during a refresh", ErrNotConnected)

// awaitLease returns the record with the lease taken, or else as another replica has refreshed it.
func (s storedSource) awaitLease(ctx context.Context, id string, old *record, lease string) (*record, error) {
	for giveUp := time.After(leasePatience); ; {
		r, err := s.update(ctx, id, func(r *record) (*record, error) {
			switch now := s.Clock.Now(); {
			case r == nil || r.ID != old.ID:
				return nil, errReplaced
			case r.Serial != old.Serial || r.Lease == lease:
				return nil, store.ErrKeep
			case now.Before(r.LeaseEnds):
				return nil, errLeased
			default:
				r.Lease, r.LeaseEnds = lease, now.Add(leaseLife)
				return r, nil
			}
		})
		if !errors.Is(err, errLeased) {
			return r, err
		}
		select {
		case <-time.After(leasePoll):
		case <-giveUp:
			return nil, err
		case <-s.closed.Done():
			return nil, errClosed
		}
	}
}

// saveRefresh tries an update for as long as the lease may last, since the new refresh token exists nowhere else.
func (s storedSource) saveRefresh(ctx context.Context, id string, edit func(*record) (*record, error)) (*record, error) {
	for giveUp := time.After(leaseLife - requestTimeout); ; {
		r, err := s.update(ctx, id, edit)
		if !errors.Is(err, store.ErrUnavailable) {
			return r, err
		}
		select {
		case <-time.After(saveRetry):
		case <-giveUp:
			return nil, err
		case <-s.closed.Done():
			return nil, err
		}
	}
}
