package authn

import (
	"errors"
	"fmt"

	"mcp-gateway/internal/oidc"
)

// The values of Error.Reason, as docs/authentication.md lists them.
const (
	reasonMissing     = "token_missing"
	reasonTooLarge    = "token_too_large"
	reasonInvalid     = "token_invalid"
	reasonType        = "token_wrong_type"
	reasonBound       = "token_bound"
	reasonIssuer      = "token_unknown_issuer"
	reasonKey         = "token_unknown_key"
	reasonExpired     = "token_expired"
	reasonEarly       = "token_not_yet_valid"
	reasonAudience    = "token_wrong_audience"
	reasonClaims      = "token_bad_claims"
	reasonUnavailable = "keys_unavailable"
)

// An Error says why a credential was not accepted. Its text is for operators,
// not clients, and never holds the credential.
type Error struct {
	Reason      string // a stable audit code, such as "token_expired"
	Unavailable bool   // the credential could not be checked: answer 503, not 401
	Err         error
}

func (e *Error) Error() string {
	if e.Err == nil {
		return e.Reason
	}
	return e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

func refuse(reason, format string, args ...any) error {
	return &Error{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// keyError wraps an error from the key cache in an *Error with the matching
// reason.
func keyError(issuer string, err error) error {
	e := &Error{Reason: reasonInvalid, Err: fmt.Errorf("issuer %s: %w", issuer, err)}
	switch {
	case errors.Is(err, oidc.ErrUnavailable):
		e.Reason, e.Unavailable = reasonUnavailable, true
	case errors.Is(err, oidc.ErrUnknownKey):
		e.Reason = reasonKey
	}
	return e
}
