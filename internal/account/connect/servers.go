package connect

import (
	"maps"
	"net/url"
	"slices"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config"
	"mcp-gateway/policy"
)

// A Server is an upstream that a user can connect, as pages show it.
type Server struct {
	Name, PageURL string
	// Connected says that calls can be sent. Outdated says that there is a credential which no longer works.
	Connected, Outdated bool
	// Shared says that the tenant has one credential, which By has connected.
	Shared, MayChange bool
	By, Since         string
}

// Servers lists the upstreams that need a credential of c, or of c's tenant.
func (p *Pages) Servers(r *login.Request, id *authn.Identity, c *policy.Caller) (servers []Server, _ error) {
	s := r.Snapshot
	for _, name := range slices.Sorted(maps.Keys(s.Credentials)) {
		if settings := s.Credentials[name]; settings.Stored() && concerns(s, settings, id, c) {
			server, err := p.describe(r, settings, c)
			if err != nil {
				return nil, err
			}
			servers = append(servers, server)
		}
	}
	return servers, nil
}

func (p *Pages) describe(r *login.Request, settings *config.Credential, c *policy.Caller) (Server, error) {
	status, err := p.Credentials.Status(r.Context(), settings, c)
	return Server{
		Name: settings.Upstream, PageURL: r.Snapshot.URL + config.ConnectPath + settings.Upstream + "?tenant=" + url.QueryEscape(c.Tenant),
		Connected: status.Works, Outdated: status.ID != "" && !status.Works, Shared: !settings.Personal(), MayChange: mayChange(settings, c),
		By: status.By, Since: status.Since.UTC().Format("2 Jan 2006, 15:04 UTC"),
	}, err
}
