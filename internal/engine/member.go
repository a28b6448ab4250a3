package engine

import (
	"context"
	"slices"

	"mcp-gateway/internal/combine"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// This file takes a call on a combined route to its member. From there on it is
// a call on the member's own route, and meets the same steps.

// pickMember does nothing on a plain route. On a combined one, it finds the member
// that the request is for, and gives the request the name that the member knows.
func (x *Exchange) pickMember(ctx context.Context) *Refusal {
	combined, m := x.access.route.Combined, &x.Request.Message
	if combined == nil || x.Request.Verb != mcp.Post {
		return nil
	}
	if err := x.growRequest(4 * len(m.Raw)); err != nil { // the params are copied twice, and the message once
		return x.Fail(ctx, err)
	}
	turn, err := x.reservation.Turn(ctx, len(m.Raw))
	defer turn.End()
	if err != nil {
		return x.Fail(ctx, err)
	}
	pick := combined.Pick(x.access.caller, m.Method, m.Params)
	if !rawjson.Same(pick.Params, m.Params) {
		if problem := x.Request.Parse(m.WithParams(pick.Params).Raw); problem != nil {
			return Invalid(problem)
		}
	}
	if pick.Wrapped {
		x.Request.Headers.Params = nil // they mirror the arguments of call_tool
	}
	pick.Params = nil // the request has them now
	x.pick = &pick
	if pick.Member == nil {
		return nil
	}
	x.access = x.access.at(pick.Member)
	return x.refuseLargeIfRateUsedUp()
}

// member returns the member of a combined route that the call is for, or nil.
func (x *Exchange) member() *combine.Member {
	if x.pick == nil {
		return nil
	}
	return x.pick.Member
}

// at returns the caller's standing on a member of a's combined route.
func (a *access) at(m *combine.Member) access {
	member := *a
	member.via, member.route = a.route, a.snapshot.Routes[m.Path]
	member.admission = member.route.Admit(a.caller)
	return member
}

// enterAgain moves a, an access under a later configuration, to the member of a call that is under way.
func (a *access) enterAgain(earlier *combine.Member) *Refusal {
	if combined := a.route.Combined; combined != nil {
		if i := slices.IndexFunc(combined.Members, func(m *combine.Member) bool { return m.Path == earlier.Path }); i >= 0 {
			*a = a.at(combined.Members[i])
			return nil
		}
	}
	return &Refusal{Kind: Forbidden, Reason: reasonAccessEnded, Message: "this server is no longer mounted here"}
}

// A source is a route that adds to a caller's lists: a member that admits them, or a plain route itself.
type source struct {
	access
	// member is nil on a plain route.
	member *combine.Member
}

// sources returns the routes behind a's, in the order of the file.
func (a *access) sources() (all []source) {
	if a.route.Combined == nil {
		return []source{{access: *a}}
	}
	for _, m := range a.route.Combined.Members {
		if at := a.at(m); at.admission.Allowed {
			all = append(all, source{at, m})
		}
	}
	return all
}

// charges returns the rates that a message counts against. Through a combined route
// they are that route's and then the member's, with the tenant's only once.
func (a *access) charges(method string, d *policy.Decision) []policy.Charge {
	charges := a.route.Charges(a.caller, method, d)
	if a.via == nil {
		return charges
	}
	return append(withoutTenantRate(a.via.Charges(a.caller, method, d)), charges...)
}

func withoutTenantRate(charges []policy.Charge) []policy.Charge {
	return slices.DeleteFunc(charges, func(c policy.Charge) bool { return c.Whose == "tenant" })
}

// blameMember turns a member's failure into an answer that fails this call alone.
// At an HTTP error, many clients would give up the whole combined route.
func (x *Exchange) blameMember(refusal *Refusal) {
	m := x.member()
	if m == nil || refusal.Kind == Internal || refusal.Kind == ClientGone {
		return
	}
	refusal.Kind, refusal.RetryAfter = MemberFailed, 0
	if x.Request.Method().Access == mcp.ByTool {
		refusal.Kind = ToolError
	}
	refusal.Message = `The call to "` + m.Key + `" failed: ` + refusal.Message + "."
}
