package engine

import (
	"strings"

	"mcp-gateway/internal/seal"
)

// The client's token does not reach the server, which therefore cannot tell
// whose session or task an id names. So clients only get ids that are sealed,
// and a seal opens only for the caller who was given it.

// owner returns what a seal is bound to. Sealed ids outlive releases, so this must never change.
func (x *Exchange) owner() []string {
	c := x.access.caller
	return []string{x.Route.Path, c.Issuer, c.Subject, c.Tenant, x.decision.Upstream}
}

func (x *Exchange) seal(sealer *seal.Sealer, id string) string {
	return sealer.Seal(x.replica+" "+id, x.owner()...)
}

// open returns the server's own id, and directs the call to the replica that
// the id came from. All ids of a call must come from the same replica, since on
// another one the same id is somebody else's.
func (x *Exchange) open(sealer *seal.Sealer, sealed string) (id string, ok bool) {
	content, ok := sealer.Open(sealed, x.owner()...)
	replica, id, _ := strings.Cut(content, " ")
	if !ok || (x.replica != "" && x.replica != replica) {
		return "", false
	}
	x.replica = replica
	return id, true
}

func unknownSession() *Refusal {
	return &Refusal{Kind: UnknownSession, Reason: reasonUnknownSession, Message: "session not found"}
}

func (x *Exchange) openSession() *Refusal {
	sealed := x.Request.Headers.Session
	if sealed == "" {
		return nil
	}
	var ok bool
	if x.session, ok = x.open(x.access.snapshot.Keys().Sessions, sealed); !ok {
		return unknownSession()
	}
	return nil
}
