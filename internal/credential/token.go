package credential

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	// maxValue bounds a key or a token, in bytes.
	maxValue = 8 << 10
	// expiryMargin is how long before its end a token is replaced, or half its life if that is less.
	expiryMargin = 30 * time.Second
)

// A token is what a token endpoint has issued.
type token struct {
	Access  string `json:"access"`
	Refresh string `json:"refresh,omitempty"`
	// Serial differs for each answer, also if a provider gives the same token again.
	Serial string `json:"serial,omitempty"`
	// Both times are zero if the token does not say when it expires.
	RenewAt time.Time `json:"renew_at,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

func (t *token) due(now time.Time) bool { return !t.RenewAt.IsZero() && !now.Before(t.RenewAt) }

// checkValue says why a text cannot be a credential. The error is for the user who has entered it.
func checkValue(value string) error {
	switch {
	case value == "":
		return errors.New("it is empty")
	case len(value) > maxValue:
		return fmt.Errorf("it is longer than %d bytes", maxValue)
	case !utf8.ValidString(value):
		return errors.New("it is not valid text")
	case strings.ContainsFunc(value, unicode.IsControl):
		return errors.New("it has a line break, a tab or another control character in it")
	case strings.ContainsFunc(value, func(r rune) bool { return unicode.Is(unicode.Cf, r) }):
		return errors.New("it has an invisible character in it")
	}
	return nil
}

// A refusal is a token endpoint's answer that trying again will not change.
type refusal struct{ code string }

func (e *refusal) Error() string { return "the token endpoint answered " + e.code }

// blamesClient reports whether the gateway's client is refused, and not the user's grant. The last two codes are Keycloak's and GitHub's for a wrong secret.
func (e *refusal) blamesClient() bool {
	return slices.Contains([]string{"invalid_client", "unauthorized_client", "incorrect_client_credentials"}, e.code)
}

var (
	errorCode      = regexp.MustCompile(`^[a-z_]{1,40}$`)
	temporaryCodes = []string{"server_error", "temporarily_unavailable", "slow_down"}
)

// requestToken makes a request of any grant type. params must name it, unless it is client_credentials.
func (s *Service) requestToken(ctx context.Context, web *http.Client, client *Client, scopes []string, params url.Values) (token, error) {
	// This is the one part of x/oauth2 that sends any parameters, such as resource, with any grant.
	request := clientcredentials.Config{
		ClientID: client.ID, ClientSecret: client.Secret, TokenURL: client.TokenURL, AuthStyle: client.Style, Scopes: scopes, EndpointParams: params,
	}
	if client.Secret == "" {
		request.AuthStyle = oauth2.AuthStyleInParams
	}
	asked := s.Clock.Now()
	answer, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, web))
	if err != nil {
		return token{}, describe(err)
	}
	if err := checkValue(answer.AccessToken); err != nil {
		return token{}, fmt.Errorf("the token endpoint's token cannot be used: %w", err)
	} else if len(answer.RefreshToken) > maxValue {
		return token{}, fmt.Errorf("the token endpoint's refresh token is longer than %d bytes", maxValue)
	}
	t := token{Access: answer.AccessToken, Refresh: answer.RefreshToken, Serial: rand.Text()}
	if !answer.Expiry.IsZero() {
		life := time.Until(answer.Expiry).Round(time.Second) // x/oauth2 has added it to the system's time
		t.Expires = asked.Add(life)
		t.RenewAt = t.Expires.Add(-min(expiryMargin, life/2))
	}
	return t, nil
}

// describe words a failed request for a token, without the answer's body, which may repeat a secret.
func describe(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return fmt.Errorf("the token endpoint cannot be reached: %w", failure.Err)
		}
		return errors.New("the token endpoint's answer cannot be read")
	}
	status, code := answer.Response.StatusCode, answer.ErrorCode
	// Without a code, the answer may be a proxy's, and says nothing about the grant.
	if code == "" || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || slices.Contains(temporaryCodes, code) {
		return fmt.Errorf("the token endpoint answered %d", status)
	}
	if !errorCode.MatchString(code) {
		code = "an error of its own"
	}
	return &refusal{code}
}
