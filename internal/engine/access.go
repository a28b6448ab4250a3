package engine

import (
	"context"
	"errors"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/limit"
	"mcp-gateway/policy"
)

// An access is a caller's standing on a route, under one configuration.
type access struct {
	snapshot *live.Snapshot
	// route is the one whose rules decide. via is nil, or the combined route that has it as a member.
	route, via *live.Route
	identity   *authn.Identity
	caller     *policy.Caller
	// admission is the route's decision on the caller. It names the upstream.
	admission policy.Decision
}

// An identifier finds out who is calling, under the snapshot and route of a.
type identifier func(ctx context.Context, a *access) (*authn.Identity, *Refusal)

// checkAccess is the access check, for a new call and for one that is under
// way. A call stays with the caller whom its first check found. With a refusal,
// the access holds as much as was found out about that caller.
func (x *Exchange) checkAccess(ctx context.Context, s *live.Snapshot, tenant string, identify identifier, a *access) *Refusal {
	first := x.access.identity // nil in the first check
	*a = access{snapshot: s, route: s.Routes[x.Route.Path]}
	if a.route == nil {
		a.route = x.Route
		return &Refusal{Kind: Forbidden, Reason: reasonAccessEnded, Message: "this route has been removed"}
	}
	var refusal *Refusal
	if a.identity, refusal = identify(ctx, a); refusal != nil {
		return refusal
	}
	// An application can give the same cookie to another user, who must not take over this user's call.
	if first != nil && (a.identity.Issuer != first.Issuer || a.identity.Subject != first.Subject) {
		a.identity = nil
		refusal = accessEnded("the credential now stands for another caller")
		refusal.allowed = x.decided
		return refusal
	}
	a.caller, a.admission = s.Policy.Settle(a.identity, tenant)
	if a.admission.Allowed {
		a.admission = a.route.Admit(a.caller)
	}
	if m := x.member(); m != nil && a.admission.Allowed {
		if refusal := a.enterAgain(m); refusal != nil {
			return refusal
		}
	}
	return x.refusalOf(&a.admission)
}

func (x *Exchange) admit(ctx context.Context) *Refusal {
	refusal := x.checkAccess(ctx, x.Snapshot, x.Tenant, x.authenticate, &x.access)
	x.decision = x.access.admission
	if refusal != nil {
		return x.countFailure(ctx, refusal)
	}
	return nil
}

// staleAfter is how long a message may take to arrive before its credential is checked again.
const staleAfter = time.Second

// readmit checks access again if the message came late or the policy has changed
// meanwhile. Otherwise a caller could send the headers while they had access,
// and choose the call after losing it.
func (x *Exchange) readmit(ctx context.Context) *Refusal {
	current := x.engine.Current()
	if current == x.access.snapshot && x.engine.Clock.Now().Sub(x.record.Time) < staleAfter {
		return nil
	}
	x.releaseSlot()
	var now access
	refusal := x.checkAccess(ctx, current, x.access.caller.Tenant, x.authenticate, &now)
	if now.identity != nil { // otherwise the audit line still names whom the headers were admitted for
		x.access, x.decision = now, now.admission
	}
	return refusal
}

// authenticate is the identifier that checks the call's credential.
func (x *Exchange) authenticate(ctx context.Context, a *access) (*authn.Identity, *Refusal) {
	switch {
	case x.Credential.Ambiguous:
		return nil, unauthenticated(reasonTokenInvalid, "the header that holds the credential is repeated")
	case x.Credential.empty():
		return nil, unauthenticated(ReasonTokenMissing, "")
	}
	if x.Credential.Delegated != nil || a.snapshot.Introspects() {
		ctx = limit.WithAddress(ctx, x.ClientIP)
	}
	id, err := x.engine.Authenticator.Identify(ctx, a.snapshot, a.route, &x.Credential)
	if err == nil {
		return id, nil
	}
	failure, known := errors.AsType[*authn.Error](err)
	switch {
	case !known:
		return nil, cannotCheck(reasonUnavailable, err)
	case failure.Unavailable:
		return nil, cannotCheck(failure.Reason, err)
	}
	return nil, unauthenticated(failure.Reason, err.Error())
}

func unauthenticated(reason, cause string) *Refusal {
	return &Refusal{Kind: Unauthenticated, Reason: reason, Cause: cause, Message: "Unauthorized"}
}

// cannotCheck is the refusal during an outage. It is not Unauthenticated, which would make clients drop their login.
func cannotCheck(reason string, cause error) *Refusal {
	return &Refusal{
		Kind: Unavailable, Reason: reason, Cause: cause.Error(), RetryAfter: 2 * time.Second,
		Message: "the gateway cannot check your credentials right now; try again shortly",
	}
}
