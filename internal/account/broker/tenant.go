package broker

import (
	"cmp"
	_ "embed"
	"errors"
	"net/http"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/account/page"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/policy"
)

// This file finds the tenants in which a new grant would work, and lets the user pick one.

// maxTenantButtons bounds the tenants that the page lists. The user can type any other.
const maxTenantButtons = 200

var (
	//go:embed tenant.html
	tenantBody string
	tenantPage = page.New[tenantView](tenantBody).AllowFormRedirects()
)

type tenantView struct {
	Client          string
	Tenants         []string
	MayType         bool
	Action, Request string
}

// A tenantRequest is what the page's form carries, encrypted.
type tenantRequest struct {
	Authorization authorization `json:"a"`
	SessionID     string        `json:"s"`
}

// A tenantOffer says in which tenants a grant would work.
type tenantOffer struct {
	tenants []string
	// unlisted is set if the user may also name a tenant that is not in tenants.
	unlisted bool
	// needsDefault is set if the user belongs to several tenants, whether or not the
	// route admits them. A call that names no tenant then works only if the grant has a default.
	needsDefault bool
}

// needsChoice reports whether the user must pick the default, because the grant would work in more than one tenant.
func (o tenantOffer) needsChoice() bool { return len(o.tenants) > 1 || o.unlisted }

// offerTenants returns the tenants in which id may use route. If there is none,
// it returns a page that says why.
func offerTenants(s *live.Snapshot, id *authn.Identity, route string) (tenantOffer, error) {
	own := s.Policy.Tenants(id)
	offer := tenantOffer{needsDefault: len(own) > 1}
	var refusal policy.Decision
	for _, tenant := range own {
		if d := admit(s, id, tenant, route); d.Allowed {
			offer.tenants = append(offer.tenants, tenant)
		} else if refusal.Reason == "" {
			refusal = d
		}
	}
	if s.Policy.InEveryTenant(id) {
		d := admitInUndeclaredTenant(s, id, route)
		offer.unlisted = d.Allowed
		if len(own) == 0 {
			refusal = d
		}
	} else if len(own) == 0 {
		refusal = admit(s, id, "", route)
	}
	if len(offer.tenants) > 0 || offer.unlisted {
		return offer, nil
	}
	return offer, refusalPage(refusal)
}

// admitInUndeclaredTenant decides whether route admits id in some tenant that
// the policy file does not declare. It tries those that routes name, and one that nothing names.
func admitInUndeclaredTenant(s *live.Snapshot, id *authn.Identity, route string) policy.Decision {
	candidates := []string{"any-other-tenant"}
	for _, config := range s.Rules.Routes {
		candidates = append(candidates, config.Tenants...)
	}
	for _, issuer := range s.Rules.Issuers {
		candidates = append(candidates, issuer.Tenants...)
	}
	refusal := policy.Decision{Reason: policy.ReasonNoTenant, Message: "you belong to no tenant of this gateway"}
	for _, tenant := range candidates {
		switch d := admit(s, id, tenant, route); {
		case d.Allowed:
			return d
		case d.Reason == policy.ReasonNoTenant: // the tenant was only a guess, so this tells the user nothing
		case refusal.Reason == policy.ReasonNoTenant, d.Reason == policy.ReasonScopeMissing:
			refusal = d // a missing scope comes first, since it is all that stands in the way
		}
	}
	return refusal
}

// admit decides whether id may use route in tenant. An empty route means any route.
func admit(s *live.Snapshot, id *authn.Identity, tenant, route string) policy.Decision {
	caller, d := s.Policy.Settle(id, tenant)
	if !d.Allowed {
		return d
	}
	d = policy.Decision{Reason: "invalid_target", Message: "this route has been removed"}
	for _, config := range s.Rules.Routes {
		if route == "" || route == config.Path {
			if d = admitToRoute(s, s.Routes[config.Path], caller); d.Allowed {
				return d
			}
		}
	}
	if route == "" {
		d.Message = "no route admits you; for example, " + d.Message
	}
	return d
}

// admitToRoute decides whether route admits caller. A combined route counts
// only if one of its members admits the caller too.
func admitToRoute(s *live.Snapshot, route *live.Route, caller *policy.Caller) policy.Decision {
	d := route.Admit(caller)
	if !d.Allowed || route.Combined == nil {
		return d
	}
	for _, member := range route.Combined.Members {
		if d = s.Routes[member.Path].Admit(caller); d.Allowed {
			break
		}
	}
	return d
}

// refusalPage tells a user why their client gets no token.
func refusalPage(d policy.Decision) *page.Problem {
	return &page.Problem{
		Status: http.StatusForbidden, Reason: string(d.Reason), Cause: errors.New(cmp.Or(d.Cause, d.Message)),
		Title:  "You have no access to this server",
		Advice: "Your sign-in worked, but " + d.Message + ". The client was given no token. Ask your administrator for access.",
	}
}

// askForTenant shows the page on which the user picks the default tenant of a stored grant.
func (b *Broker) askForTenant(r *login.Request, a *authorization, session *login.Session, offer tenantOffer) (err error) {
	view := tenantView{
		Client: a.ClientName, Tenants: offer.tenants[:min(len(offer.tenants), maxTenantButtons)],
		MayType: offer.unlisted || len(offer.tenants) > maxTenantButtons, Action: r.Snapshot.URL + TenantPath,
	}
	if view.Request, err = b.login.Wrap(r, "tenant "+markBrowser(r), tenantRequest{*a, session.ID}); err != nil {
		return err
	}
	return tenantPage.Write(r.W, http.StatusOK, view)
}

// ChooseTenant takes the user's choice of a tenant, and redirects to the client with a code.
func (b *Broker) ChooseTenant(r *login.Request) error {
	r.Audit.Method = "choose_tenant"
	if err := r.ReadForm(); err != nil {
		return err
	}
	var request tenantRequest
	if !b.login.Unwrap(r, "tenant "+login.CookieValue(r.Request, r.Snapshot, consentCookie), r.PostForm.Get("request"), &request) {
		return expiredPage(r)
	}
	sessions, err := b.login.Sessions(r.Snapshot)
	if err != nil {
		return err
	}
	a, tenant := &request.Authorization, r.PostForm.Get("tenant")
	session, err := sessions.Update(r.Context(), request.SessionID, func(s *login.Session) error {
		r.Note(s)
		if !s.Grant.AwaitsTenant {
			return login.ErrEnded
		}
		if err := checkChoice(r.Snapshot, s, tenant); err != nil {
			return err
		}
		s.Grant.Tenant, s.Grant.AwaitsTenant, s.Grant.CodeIssued = tenant, false, b.login.Now()
		return nil
	})
	if errors.Is(err, login.ErrEnded) {
		return expiredPage(r)
	} else if err != nil {
		return a.failSignIn(r, err)
	}
	r.Note(session)
	return a.sendCode(r, session)
}

// checkChoice returns an error unless the grant of s would work in tenant.
func checkChoice(snapshot *live.Snapshot, s *login.Session, tenant string) error {
	id, err := grantIdentity(s, snapshot)
	if err != nil {
		return err
	}
	if d := admit(snapshot, id, tenant, s.Grant.Route); !d.Allowed {
		return refusalPage(d)
	}
	return nil
}
