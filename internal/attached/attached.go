// Package attached lets a caller carry the credential that one upstream is to be sent for them.
//
// A policy.Caller goes with every request to a server, through sessions,
// processes and lists. It embeds a [Slot], so that the [Credential] goes along,
// without a public name by which a policy or a template could read it.
package attached

import (
	"errors"
	"strings"
)

// A Credential is a secret for one upstream.
type Credential struct {
	Value string
	// ID stays the same when Value is only refreshed. It is no secret.
	ID string
	// Personal says that the credential acts as the caller, and not for a tenant or for the gateway.
	Personal bool
}

// ErrMissing is the error of an upstream that needs a credential, for a caller who carries none.
var ErrMissing = errors.New("the upstream needs a credential, and the caller has none")

// A Slot holds a Credential, or none.
type Slot struct{ credential *Credential }

func (s *Slot) slot() *Slot { return s }

// A carrier is a pointer to a struct that embeds a Slot.
type carrier interface{ slot() *Slot }

// Of returns the credential that caller carries, or nil.
func Of(caller carrier) *Credential { return caller.slot().credential }

// With returns a copy of caller that carries credential.
func With[T any, P interface {
	*T
	carrier
}](caller P, credential *Credential) P {
	copied := *caller
	P(&copied).slot().credential = credential
	return &copied
}

// Hide returns text without the value of c, which may be nil. It is for what a
// server has said, before that is logged: some repeat a key that they refuse.
func (c *Credential) Hide(text string) string {
	if c == nil || c.Value == "" {
		return text
	}
	return strings.ReplaceAll(text, c.Value, "[credential]")
}

// HideInError returns err, or an error without its text if that holds the value of c.
func (c *Credential) HideInError(err error) error {
	if hidden := c.Hide(err.Error()); hidden != err.Error() {
		return errors.New(hidden)
	}
	return err
}
