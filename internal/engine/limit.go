package engine

import (
	"context"
	"net/netip"
	"time"

	"mcp-gateway/internal/limit"
)

// limits is the counters of rates, and of what each tenant has under way.
type limits struct {
	rates, failures *limit.Rates
	calls, streams  limit.Slots
	// controls is for cancellations and for responses to a server's requests.
	// They let calls finish, so they must get through when the call slots are full.
	controls limit.Slots
	// overflow admits a request when the tenant's call slots are full, just long
	// enough to read its body. It may turn out to be a cancellation.
	overflow limit.Slots
}

func tooMany(reason, message string, wait time.Duration) *Refusal {
	return &Refusal{Kind: TooMany, Reason: reason, Message: message, RetryAfter: wait}
}

// takeSlot takes one of the tenant's slots, in place of any that the call has.
func (x *Exchange) takeSlot(slots *limit.Slots, capacity int, what string) *Refusal {
	if x.slot == slots {
		return nil
	}
	x.releaseSlot()
	if !slots.Take(x.access.caller.Tenant, capacity) {
		return tooMany(reasonTooManyAtOnce, "your tenant has too many "+what+" under way", time.Second)
	}
	x.slot = slots
	return nil
}

func (x *Exchange) releaseSlot() {
	if x.slot != nil {
		x.slot.Release(x.access.caller.Tenant)
		x.slot = nil
	}
}

// takeSlotToRead bounds how many large messages of a tenant are read at once.
func (x *Exchange) takeSlotToRead() *Refusal {
	all, capacity := &x.engine.limits, x.access.snapshot.Limits.TenantCalls
	if x.takeSlot(&all.calls, capacity, "calls") == nil {
		return nil
	}
	return x.takeSlot(&all.overflow, capacity, "calls")
}

// limit lets an allowed call go on, or says how long to wait.
func (x *Exchange) limit(ctx context.Context) (refusal *Refusal) {
	all, s := &x.engine.limits, x.access.snapshot
	switch {
	case !x.Request.Endless() && x.Request.Method().EndsCall:
		return x.takeSlot(&all.controls, s.Limits.TenantCalls, "cancellations and responses")
	case s.AuditRequired && x.engine.Recorder.Failing():
		return &Refusal{
			Kind: Unavailable, Reason: ReasonAuditFailing, Cause: "the audit log cannot be written", RetryAfter: 2 * time.Second,
			Message: "the gateway cannot record calls right now; try again shortly",
		}
	case x.Request.Endless():
		refusal = x.takeSlot(&all.streams, s.Limits.TenantStreams, "streams")
	default:
		refusal = x.takeSlot(&all.calls, s.Limits.TenantCalls, "calls")
	}
	if refusal != nil {
		return refusal
	}
	for _, charge := range x.access.route.Charges(x.access.caller, x.Request.Message.Method, &x.decision) {
		if wait := all.rates.Take(ctx, charge.Whose, charge.Key, charge.Rate.Count, charge.Rate.Per); wait > 0 {
			x.decision.Allowed, x.decision.Rule = false, charge.Rule // so that the audit names the limit's rule
			return tooMany(reasonRateLimited, "the "+charge.Whose+"'s rate limit of "+charge.Rate.String()+" is reached", wait)
		}
	}
	return nil
}

// countFailure replaces the refusal of a bad credential by TooMany, for an
// address that keeps sending them. A whole VPN may share that address, so what
// honest clients meet every day is not counted: no credential yet, or one that has run out.
func (x *Exchange) countFailure(ctx context.Context, refusal *Refusal) *Refusal {
	if reason := refusal.Reason; refusal.Kind != Unauthenticated || reason == ReasonTokenMissing || reason == reasonTokenExpired || reason == ReasonSessionEnded {
		return refusal
	}
	key := x.ClientIP
	if address, err := netip.ParseAddr(key); err == nil && address.Is6() {
		key = netip.PrefixFrom(address.WithZone(""), 64).Masked().String() // one host has a whole /64
	}
	rate := x.Snapshot.Limits.FailedAttempts
	wait := x.engine.limits.failures.Take(ctx, "address", key, rate.Count, rate.Per)
	if wait == 0 {
		return refusal
	}
	limited := tooMany(reasonFailedAttempts, "too many failed attempts from your address; a valid token is still accepted", wait)
	limited.Cause = refusal.Reason
	return limited
}
