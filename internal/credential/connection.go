package credential

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"mcp-gateway/internal/config"
	"mcp-gateway/policy"
)

// This file is what users do with their stored credentials. Callers must have checked that the user may.

// A Status is what may be shown of a stored credential.
type Status struct {
	// ID is empty if there is none. It is new each time that somebody connects.
	ID string
	// Works is false if there is none, if it was given for another place, if the server refuses it, or if it has expired for good.
	Works bool
	By    string
	Since time.Time
}

// Status describes the credential that c would use. It asks no server.
func (s *Service) Status(ctx context.Context, settings *config.Credential, c *policy.Caller) (Status, error) {
	r, err := s.read(ctx, recordID(settings, c))
	if err != nil || r == nil {
		return Status{}, err
	}
	place, _ := settings.PlaceFor(c) // with an error it is empty, and so matches no record
	lasts := r.Refresh != "" || r.Expires.IsZero() || s.Clock.Now().Before(r.Expires)
	return Status{ID: r.ID, Works: lasts && r.Refused.IsZero() && place == string(r.Place), By: r.By, Since: r.Connected}, nil
}

// A KeyError says why a key is refused, in words for the user.
type KeyError struct{ error }

// SaveKey stores a key that c has entered. Spaces and line breaks around it come from copying, and are dropped.
func (s *Service) SaveKey(ctx context.Context, settings *config.Credential, c *policy.Caller, key string) error {
	key = strings.TrimSpace(key)
	if err := checkValue(key); err != nil {
		return KeyError{err}
	}
	return s.save(ctx, settings, c, token{Access: key}, nil)
}

// save replaces the record. The old tokens are revoked only if they had a client of
// their own. Under one client, some servers would end the new tokens with them.
func (s *Service) save(ctx context.Context, settings *config.Credential, c *policy.Caller, t token, client *Client) error {
	place, err := settings.PlaceFor(c)
	if err != nil {
		return err
	}
	now := s.Clock.Now()
	r := &record{Format: recordFormat, ID: rand.Text(), Place: []byte(place), By: c.Subject, Connected: now, Used: now, token: t, Client: client}
	ctx = context.WithoutCancel(ctx)
	var old *record
	_, err = s.update(ctx, recordID(settings, c), func(replaced *record) (*record, error) {
		old = replaced
		return r, nil
	})
	if err == nil && old != nil && old.Client != nil && old.Client.Registered && (client == nil || old.Client.ID != client.ID) {
		s.revokeOrLog(ctx, settings, old)
	}
	return err
}

// revokeOrLog revokes tokens that are no longer stored, where no user is there to be told of a failure.
func (s *Service) revokeOrLog(ctx context.Context, settings *config.Credential, r *record) {
	if err := s.revoke(ctx, settings, r); err != nil {
		s.Logger.Warn("a token that is no longer stored could not be revoked", "upstream", settings.Upstream, "error", err)
	}
}

// Disconnect deletes the credential that c uses, and then revokes it at its issuer if that can be done.
// notRevoked says why the revocation has failed. The credential is deleted all the same.
func (s *Service) Disconnect(ctx context.Context, settings *config.Credential, c *policy.Caller) (notRevoked, err error) {
	ctx = context.WithoutCancel(ctx)
	var old *record
	_, err = s.update(ctx, recordID(settings, c), func(r *record) (*record, error) {
		if r != nil {
			old = r
		}
		return nil, nil
	})
	if err != nil || old == nil {
		return nil, err
	}
	return s.revoke(ctx, settings, old), nil
}
