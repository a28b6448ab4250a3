package inspect

import (
	"context"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/oidc"
	"mcp-gateway/policy"
)

// checkSubject is the subject that upstreams see when the check lists their
// tools.
const checkSubject = "mcp-gateway-check"

// A Report is the result of checking a policy file against the real servers.
type Report struct {
	// Reached describes each issuer and upstream that answered.
	Reached  []string
	Problems []policy.Problem
}

func (r *Report) errorf(at policy.Source, format string, args ...any) {
	r.add(policy.Problem{Source: at, Message: plain(fmt.Sprintf(format, args...))})
}

func (r *Report) warnf(at policy.Source, format string, args ...any) {
	r.add(policy.Problem{Source: at, Message: plain(fmt.Sprintf(format, args...)), Warning: true})
}

func (r *Report) add(p policy.Problem) {
	if !slices.Contains(r.Problems, p) {
		r.Problems = append(r.Problems, p)
	}
}

// Failed reports whether any problem is more than a warning.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Problems, func(p policy.Problem) bool { return !p.Warning })
}

// CheckLive contacts each issuer, and compares each route's rules with what its
// upstreams list. It needs the file's secrets, and calls no tool.
func CheckLive(ctx context.Context, path string) (*Report, error) {
	s, closeAll, err := open(path, nil)
	if err != nil {
		return nil, err
	}
	defer closeAll()
	r := &Report{}
	for _, issuer := range s.Auth.Issuers {
		if err := checkIssuer(ctx, s, issuer); err != nil {
			r.errorf(s.Declared[issuer.URL], "issuer %s: %v", issuer.URL, err)
		} else {
			r.Reached = append(r.Reached, "issuer "+issuer.URL)
		}
	}
	for i := range s.Rules.Routes {
		r.checkRoute(ctx, s, &s.Rules.Routes[i])
	}
	return r, nil
}

// checkIssuer fetches an issuer's keys, and tries its introspection and login
// settings if the file uses them.
func checkIssuer(ctx context.Context, s *live.Snapshot, issuer authn.Issuer) error {
	source := oidc.Source{Issuer: issuer.URL, DiscoveryURL: issuer.DiscoveryURL, JWKSURL: issuer.JWKSURL, JWKSFile: issuer.JWKSFile, CAFile: issuer.CAFile}
	keys, err := oidc.NewKeyCache(source, time.Now, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	// Looking up a key that does not exist forces a fetch. Any error but
	// ErrUnavailable means that the fetch worked.
	nobody := oidc.Signature{KeyID: rand.Text(), Algorithm: "RS256", MadeBy: func(crypto.PublicKey) bool { return false }}
	if _, err := keys.Find(ctx, nobody); errors.Is(err, oidc.ErrUnavailable) {
		return err
	}
	if issuer.Introspection != nil {
		_, err := s.Verifier.Verify(ctx, rand.Text(), s.URL)
		if failure, ok := errors.AsType[*authn.Error](err); ok && failure.Unavailable {
			return err
		}
	}
	if s.Login == nil || s.Login.Issuer.URL != issuer.URL {
		return nil
	}
	metadata, err := source.Discover(ctx)
	if err != nil {
		return fmt.Errorf("auth.login needs discovery: %w", err)
	}
	if s.Login.UserInfo {
		return errors.Join(metadata.CheckLogin(), metadata.CheckUserInfo())
	}
	return metadata.CheckLogin()
}

func (r *Report) checkRoute(ctx context.Context, s *live.Snapshot, route *policy.RouteConfig) {
	callers := listers(s, route)
	if len(callers) == 0 {
		r.warnf(route.Source, "no tenant is admitted to %s, so its upstream was not asked", route.Path)
	}
	for _, name := range slices.Sorted(maps.Keys(callers)) {
		l, err := list(ctx, s.Servers[name], callers[name])
		if err != nil {
			r.errorf(route.Source, "upstream %s, asked for tenant %s: %v", name, callers[name].Tenant, err)
			continue
		}
		r.Reached = append(r.Reached, fmt.Sprintf("upstream %s for %s: %d tools, %d prompts", name, route.Path, len(l.tools), len(l.prompts)))
		newFit(r, route, name, "tool", l.tools).check()
		newFit(r, route, name, "prompt", l.prompts).check()
	}
}

// listers returns a caller to list tools as, for each upstream of route. The
// caller has every role that the route's allow rules name, since a server may
// list different tools by role.
func listers(s *live.Snapshot, route *policy.RouteConfig) map[string]*policy.Caller {
	id := authn.Identity{Subject: checkSubject, Email: checkSubject + "@example.invalid", EmailVerified: true, Scopes: route.Scopes, Claims: []byte("{}")}
	for _, rule := range route.Allow {
		for _, selector := range rule.Who {
			id.Roles = append(id.Roles, selector.Roles...)
		}
	}
	tenants := slices.Concat(route.Tenants, slices.Sorted(maps.Keys(route.Dedicated)))
	for _, t := range s.Rules.Tenants {
		tenants = append(tenants, t.ID)
	}
	issuers := append([]string{authn.StaticIssuer}, slices.Sorted(maps.Values(s.IssuerURLs))...)
	callers := map[string]*policy.Caller{}
	for _, tenant := range append(tenants, policy.DefaultTenant, checkSubject) {
		for _, issuer := range issuers {
			own := id
			own.Issuer, own.Tenants = issuer, []string{tenant}
			if caller, d := s.Policy.Settle(&own, tenant); d.Allowed {
				if d := s.Routes[route.Path].Admit(caller); d.Allowed && callers[d.Upstream] == nil {
					callers[d.Upstream] = caller
				}
			}
		}
	}
	return callers
}
