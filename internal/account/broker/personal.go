package broker

import (
	"context"
	"errors"
	"slices"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config/live"
)

// ReasonPersonalNotAllowed is the audit reason for a user whom personal_tokens.who leaves out.
const ReasonPersonalNotAllowed = "personal_token_not_allowed" //nolint:gosec // a reason code

// NewPersonalToken stores a new sign-in as a personal token for one tenant, and
// returns the token. The caller must have checked that the user may have it.
func NewPersonalToken(ctx context.Context, sessions *login.Sessions, session *login.Session, name, tenant string, limits login.Personal) (string, error) {
	session.Grant = &login.Grant{ClientName: name, Tenant: tenant, Personal: &limits, Key: newGrantKey(), Redeemed: true}
	if err := sessions.Create(ctx, session); err != nil {
		return "", err
	}
	return mint(session, kindPersonal, 0), nil
}

// checkPersonal checks a personal token that was sent to route, and confirms
// its user with the provider if that is due.
func (c *credential) checkPersonal(ctx context.Context, s *live.Snapshot, route string) (err error) {
	if !slices.Contains(c.session.Grant.Personal.Routes, route) {
		return &authn.Error{Reason: "token_wrong_audience", Err: errors.New("the personal token is for other routes")}
	}
	if c.session, err = c.sessions.Confirm(ctx, c.session); err != nil {
		return err
	}
	c.expires = c.session.ConfirmedUntil(s.Login)
	if s.Login.PersonalTokens.Who == nil {
		return nil
	}
	id, err := c.session.Identity(s)
	if err != nil {
		return err
	}
	// A user whom Settle refuses is left to the engine, which gives the policy's own reason.
	if caller, d := s.Policy.Settle(id, ""); d.Allowed && !s.Login.PersonalTokens.Allows(caller) {
		return &authn.Error{Reason: ReasonPersonalNotAllowed, Err: errors.New("personal_tokens.who does not match the token's user")}
	}
	return nil
}
