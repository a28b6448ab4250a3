package proxy

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp/jsonrpc"
)

const (
	reasonRateLimited    = "rate_limited"
	reasonTooManyAtOnce  = "too_many_in_flight"
	reasonFailedAttempts = "too_many_failures"
	reasonAuditFailing   = "audit_unavailable"
)

// limits is the counters, which outlive reloads.
type limits struct {
	rates, failures *limit.Rates
	// A tenant's cancellations and responses have slots of their own: they end
	// calls, and must get through when the calls' slots are full.
	calls, streams, controls limit.Slots
	// unread is for bodies that come while the calls' slots are full, and may yet prove to be one of those.
	unread limit.Slots
}

func tooMany(reason, message string, wait time.Duration) *refusal {
	return &refusal{status: http.StatusTooManyRequests, code: jsonrpc.CodeRateLimited, reason: reason, message: message, retryAfter: wait}
}

// occupy takes one of the tenant's slots, in place of any that the call has.
func (c *call) occupy(slots *limit.Slots, capacity int, what string) *refusal {
	if c.slot == slots {
		return nil
	}
	if c.vacate(); !slots.Take(c.caller.Tenant, capacity) {
		return tooMany(reasonTooManyAtOnce, "your tenant has too many "+what+" under way", time.Second)
	}
	c.slot = slots
	return nil
}

func (c *call) vacate() {
	if c.slot != nil {
		c.slot.Release(c.caller.Tenant)
		c.slot = nil
	}
}

// occupyCall comes before a body of great or unknown length is read, and bounds the memory that such bodies take.
func (c *call) occupyCall() *refusal {
	all, capacity := &c.gateway.limits, c.snapshot.Limits.TenantCalls
	if c.occupy(&all.calls, capacity, "calls") == nil {
		return nil
	}
	return c.occupy(&all.unread, capacity, "calls")
}

// limit admits an allowed message, or says how long to wait.
func (c *call) limit(ctx context.Context) (err *refusal) {
	all := &c.gateway.limits
	switch method := c.message.Method; {
	case !c.endless() && (method == "" || method == "notifications/cancelled"):
		return c.occupy(&all.controls, c.snapshot.Limits.TenantCalls, "cancellations and responses")
	case c.snapshot.AuditRequired && c.gateway.audit.Failing():
		err = unavailable(reasonAuditFailing, errors.New("the audit log cannot be written"))
		err.message = "the gateway cannot record calls right now; try again shortly"
	case c.endless():
		err = c.occupy(&all.streams, c.snapshot.Limits.TenantStreams, "streams")
	default:
		err = c.occupy(&all.calls, c.snapshot.Limits.TenantCalls, "calls")
	}
	if err != nil {
		return err
	}
	for _, charge := range c.route.Charges(c.caller, c.message.Method, &c.decision) {
		if wait := all.rates.Take(ctx, charge.Whose, charge.Key, charge.Rate.Count, charge.Rate.Per); wait > 0 {
			err = tooMany(reasonRateLimited, "the "+charge.Whose+"'s rate limit of "+charge.Rate.String()+" is reached", wait)
			c.decision.Allowed, c.decision.Rule = false, charge.Rule
			return err
		}
	}
	return nil
}

// countFailure turns a 401 into a 429 for an address that keeps sending bad
// credentials. A whole VPN may share that address, so what honest clients meet
// in the course of a day is not counted: no credential yet, or one that has run out.
func (x *exchange) countFailure(ctx context.Context, err *refusal) *refusal {
	if err.status != http.StatusUnauthorized || err.reason == reasonTokenMissing || err.reason == reasonTokenExpired || err.reason == reasonSessionEnded {
		return err
	}
	key := clientIP(x.r, x.snapshot)
	if address, problem := netip.ParseAddr(key); problem == nil && address.Is6() {
		key = netip.PrefixFrom(address.WithZone(""), 64).Masked().String() // one host has a whole /64
	}
	rate := x.snapshot.Limits.FailedAttempts
	wait := x.gateway.limits.failures.Take(ctx, "address", key, rate.Count, rate.Per)
	if wait == 0 {
		return err
	}
	limited := tooMany(reasonFailedAttempts, "too many failed attempts from your address; a valid token is still accepted", wait)
	limited.cause = err.reason
	return limited
}

// clientIP is the peer, or behind trusted proxies the nearest address that is not one of theirs.
func clientIP(r *http.Request, s *live.Snapshot) string {
	peer := r.RemoteAddr[:max(0, strings.LastIndexByte(r.RemoteAddr, ':'))]
	client := strings.Trim(peer, "[]")
	if s.TrustedProxies == nil {
		return client
	}
	address, err := netip.ParseAddr(client)
	// Each proxy appends its peer, so what stands further left is a client's own claim.
	for hops := strings.Join(r.Header["X-Forwarded-For"], ","); err == nil && hops != "" && s.Trusts(address); {
		comma := strings.LastIndexByte(hops, ',')
		if address, err = parseHop(strings.TrimSpace(hops[comma+1:])); err == nil {
			client = address.String()
		}
		hops = hops[:max(0, comma)]
	}
	return client
}

// parseHop also reads the port that some load balancers add.
func parseHop(hop string) (netip.Addr, error) {
	address, err := netip.ParseAddr(hop)
	if err != nil {
		var withPort netip.AddrPort
		withPort, err = netip.ParseAddrPort(hop)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone(""), err
}
