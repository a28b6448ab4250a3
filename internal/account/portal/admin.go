package portal

import (
	_ "embed"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/account/page"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/observe/audit"
	"mcp-gateway/internal/observe/telemetry"
)

// AdminPath is the page for admin.who.
const AdminPath = "/auth/admin"

var (
	//go:embed admin.html
	adminBody string
	adminPage = page.New[*adminView](adminBody + accessBody)
)

// A Condition is the state of this replica, as the admin page shows it.
type Condition struct {
	telemetry.State
	Reload    live.Status
	Decisions []audit.Record
}

type adminView struct {
	Condition
	URL, AdminURL, Loaded string
	Tenant, Roles         string
	Refusal               string
	Routes                []routeView
}

// isAdmin reports whether admin.who matches id in any of the user's tenants.
func isAdmin(s *live.Snapshot, id *authn.Identity) bool {
	return s.Admins != nil && slices.ContainsFunc(s.Policy.Tenants(id), func(tenant string) bool {
		caller, d := s.Policy.Settle(id, tenant)
		return d.Allowed && s.Admins.Covers(caller)
	})
}

// Admin is the admin page.
func (p *Portal) Admin(r *login.Request) error {
	s := r.Snapshot
	_, id, err := p.user(r)
	if errors.Is(err, login.ErrEnded) {
		return r.Redirect(s.URL + login.LoginPath + "?return=" + url.QueryEscape(AdminPath))
	} else if err != nil {
		return err
	}
	r.Audit.Method = "admin"
	if !isAdmin(s, id) {
		problem := r.Retry(http.StatusForbidden, "not_admin", "This page is for the gateway's operators", nil)
		problem.Advice = "Your account is not among those that admin.who names."
		return problem
	}
	query := r.URL.Query()
	view := &adminView{Condition: p.Condition(), URL: s.URL, AdminURL: s.URL + AdminPath, Tenant: query.Get("tenant"), Roles: query.Get("roles")}
	view.Loaded = formatTime(view.Reload.Loaded)
	if view.Tenant != "" {
		view.tryCaller(s)
	}
	return adminPage.Write(r.W, http.StatusOK, view)
}

// tryCaller fills in what a caller with the chosen tenant and roles may use. It
// tries each issuer in turn, until the policy admits the caller to the tenant.
func (v *adminView) tryCaller(s *live.Snapshot) {
	id := s.Somebody()
	id.Tenants, id.Roles = []string{v.Tenant}, strings.Fields(strings.ReplaceAll(v.Roles, ",", " "))
	for _, route := range s.Rules.Routes {
		id.Scopes = append(id.Scopes, route.Scopes...)
	}
	issuers := []string{id.Issuer}
	for _, issuer := range s.Rules.Issuers {
		issuers = append(issuers, issuer.URL)
	}
	for _, id.Issuer = range issuers {
		caller, d := s.Policy.Settle(id, v.Tenant)
		v.Refusal = string(d.Reason)
		if d.Allowed {
			v.Refusal, v.Routes = "", routes(s, caller)
			return
		}
	}
}
