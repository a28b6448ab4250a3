package broker

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/store"
)

const (
	// refreshGrace is how long a replaced refresh token still works, since the
	// processes of one client share it and refresh at the same moment. After
	// that, its use means that it was stolen.
	refreshGrace = 30 * time.Second
	maxRotations = 8
)

var (
	verifierSyntax = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)

	errReplayed = &Error{Code: "invalid_grant", Description: "the code or refresh token was used before, so the grant is revoked; sign in again"}
	errRotated  = errors.New("the refresh token has just been replaced")
)

// readForm parses the form of a token or revocation request, and returns the
// hash of the client's id.
func readForm(r *login.Request) (client string, err error) {
	r.LimitBody()
	if err := r.ParseForm(); err != nil || len(r.PostForm) == 0 {
		return "", &Error{Code: "invalid_request", Description: "the body must be application/x-www-form-urlencoded, at most 16 KiB"}
	}
	if repeats(r.PostForm) {
		return "", errRepeated
	}
	id := r.PostForm.Get("client_id")
	if user, _, ok := r.BasicAuth(); ok && id == "" {
		id, _ = url.QueryUnescape(user)
	}
	if id == "" {
		return "", &Error{Code: "invalid_client", Description: "client_id is missing"}
	}
	return hashClientID(id), nil
}

// formCredential verifies the code or token in a field of the form, and checks
// that it was issued to this client.
func (b *Broker) formCredential(r *login.Request, client, field string, kinds ...kind) (*credential, error) {
	if r.PostForm.Get(field) == "" {
		return nil, &Error{Code: "invalid_request", Description: field + " is missing"}
	}
	c, err := b.open(r.Context(), r.Snapshot, r.PostForm.Get(field), kinds...)
	if err != nil {
		return nil, err
	}
	r.Note(c.session)
	if c.session.Grant.Client != client {
		return nil, &Error{Code: "invalid_grant", Description: "the grant belongs to another client"}
	}
	return c, nil
}

// Token is the token endpoint.
func (b *Broker) Token(r *login.Request) error {
	r.Audit.Method = "token"
	client, err := readForm(r)
	if err != nil {
		return err
	}
	field, k, redeem := "code", kindCode, b.redeemCode
	switch r.PostForm.Get("grant_type") {
	case "authorization_code":
	case "refresh_token":
		r.Audit.Method, field, k, redeem = "refresh", "refresh_token", kindRefresh, b.refresh
	case "":
		return &Error{Code: "invalid_request", Description: "grant_type is missing"}
	default:
		return &Error{Code: "unsupported_grant_type", Description: "grant_type must be authorization_code or refresh_token"}
	}
	c, err := b.formCredential(r, client, field, k)
	if err != nil {
		return err
	}
	if k == kindCode {
		if err := checkPKCE(r.PostForm, c.session.Grant); err != nil {
			return err
		}
	}
	route, problem := routeOf(r.PostForm, r.Snapshot)
	if problem != nil {
		return problem
	}
	if err := c.bind(r.Context(), route); err != nil {
		return err
	}
	session, err := redeem(r, c)
	if errors.Is(err, errReplayed) {
		if err := c.sessions.DeleteEventually(r.Context(), c.session.ID); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	b.issue(r, session)
	return nil
}

// checkPKCE checks the code verifier and the redirect URI. It must run before
// the grant is changed, so that someone who has only stolen the code can
// neither bind the grant to a route nor get it revoked.
func checkPKCE(form url.Values, grant *login.Grant) error {
	verifier := form.Get("code_verifier")
	if !verifierSyntax.MatchString(verifier) || subtle.ConstantTimeCompare([]byte(oauth2.S256ChallengeFromVerifier(verifier)), []byte(grant.Challenge)) != 1 {
		return &Error{Code: "invalid_grant", Description: "code_verifier does not match the code_challenge"}
	}
	if redirect := form.Get("redirect_uri"); redirect != "" && !sameURI(redirect, grant.Redirect) {
		return &Error{Code: "invalid_grant", Description: "redirect_uri is not that of the authorization request"}
	}
	return nil
}

// sameURI reports whether sent equals kept, which is a URI as url.URL.String
// wrote it.
func sameURI(sent, kept string) bool {
	u, err := url.Parse(sent)
	return err == nil && u.String() == kept
}

func (b *Broker) redeemCode(r *login.Request, c *credential) (*login.Session, error) {
	return c.sessions.Update(r.Context(), c.session.ID, func(s *login.Session) error {
		if s.Grant.Redeemed {
			return errReplayed
		}
		s.Grant.Redeemed = true
		return nil
	})
}

// refresh asks the provider again, so that a user who was removed there loses access.
func (b *Broker) refresh(r *login.Request, c *credential) (*login.Session, error) {
	check := func(s *login.Session) error { return checkGeneration(s.Grant, c.number, b.login.Now()) }
	onSuccess := func(s *login.Session) { rotate(s.Grant, c.number, b.login.Now()) }
	if err := c.sessions.AddToIndex(r.Context(), c.session); err != nil {
		return nil, err
	}
	session, err := c.sessions.Refresh(r.Context(), c.session.ID, check, onSuccess)
	if errors.Is(err, errRotated) {
		session, err = c.reload(r)
	}
	if err != nil {
		return nil, err
	}
	c.markDelivered(r.Context(), session.Grant.Generation)
	return session, nil
}

// checkGeneration returns nil if a refresh token of this generation may be
// redeemed, errRotated if it was replaced within refreshGrace, or errReplayed.
func checkGeneration(grant *login.Grant, generation int64, now time.Time) error {
	switch behind := grant.Generation - generation; {
	case behind == 0:
		return nil
	case behind > 0 && behind <= int64(len(grant.Rotations)) && now.Sub(grant.Rotations[behind-1]) <= refreshGrace:
		return errRotated
	case behind == 1 && grant.Undelivered:
		return nil
	}
	return errReplayed
}

// rotate replaces the refresh token of this generation. If its successor exists
// already and was never delivered, that successor is issued again.
func rotate(grant *login.Grant, generation int64, now time.Time) {
	if grant.Generation == generation {
		grant.Generation++
		grant.Rotations = slices.Insert(grant.Rotations[:min(len(grant.Rotations), maxRotations-1)], 0, now)
	} else {
		grant.Rotations[0] = now
	}
	grant.Undelivered = true
}

// markDelivered records that the client is being sent a refresh token of this
// generation. It is a write of its own, because the write that rotates the token
// can take effect and yet be reported as failed, and the client then gets a 503.
func (c *credential) markDelivered(ctx context.Context, generation int64) {
	// If this fails, the previous token merely stays valid until the next refresh.
	_, _ = c.sessions.Update(ctx, c.session.ID, func(s *login.Session) error {
		if s.Grant.Generation != generation || !s.Grant.Undelivered {
			return store.ErrKeep
		}
		s.Grant.Undelivered = false
		return nil
	})
}

// reload returns the grant as another request has just refreshed it.
func (c *credential) reload(r *login.Request) (*login.Session, error) {
	session, err := c.sessions.Get(r.Context(), c.session.ID)
	if err != nil {
		return nil, err
	}
	id, err := session.Identity(r.Snapshot)
	if err == nil && r.Snapshot.Policy.Blocked(id) {
		err = login.ErrBlocked
	}
	return session, err
}

// issue writes the token response for a grant.
func (b *Broker) issue(r *login.Request, s *login.Session) {
	now := b.login.Now()
	life := min(r.Snapshot.Login.TokenLife, s.End(r.Snapshot.Login).Sub(now))
	answer := struct {
		AccessToken  string `json:"access_token"`
		TokenType    string `json:"token_type"`
		ExpiresIn    int64  `json:"expires_in"`
		RefreshToken string `json:"refresh_token,omitempty"`
		Scope        string `json:"scope,omitempty"`
	}{mint(s, kindAccess, now.Add(life).Unix()), "Bearer", int64(life.Seconds()), "", strings.Join(scopes(s, r.Snapshot), " ")}
	if s.RefreshToken != "" {
		answer.RefreshToken = mint(s, kindRefresh, s.Grant.Generation)
	}
	writeJSON(r.W, http.StatusOK, answer)
}

// Revoke is the endpoint of RFC 7009. Either token ends the whole grant.
func (b *Broker) Revoke(r *login.Request) error {
	r.Audit.Method = "revoke"
	client, err := readForm(r)
	if err != nil {
		return err
	}
	c, err := b.formCredential(r, client, "token", kindAccess, kindRefresh)
	if err == nil {
		err = c.sessions.Delete(r.Context(), c.session.ID)
	}
	if err != nil && !errors.Is(err, login.ErrEnded) {
		return err
	}
	r.W.WriteHeader(http.StatusOK)
	return nil
}
