// Package attached lets a caller carry the credential that one upstream is to be sent for them.
//
// A policy.Caller goes with every request to a server, through sessions,
// processes and lists. It embeds a [Slot], so that the [Credential] goes along,
// without a public name by which a policy or a template could read it.
package attached

import "errors"

// A Credential is a secret for one upstream.
type Credential struct {
	Value string
	// ID stays the same when Value is only refreshed. It is no secret.
	ID string
	// Personal says that the credential acts as the caller, and not for a tenant or for the gateway.
	Personal bool
	// Doubted says that the server refused the credential when it was last sent.
	Doubted bool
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
