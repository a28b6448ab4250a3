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
	"strings"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/oidc"
	"mcp-gateway/internal/suggest"
	"mcp-gateway/policy"
)

// checkSubject is the subject that upstreams see when the check lists their
// tools.
const checkSubject = "mcp-gateway-check"

// A Report is the result of checking a policy file against the real servers.
type Report struct {
	// Reached describes each issuer, store and upstream that answered.
	Reached  []string
	Problems []policy.Problem
	// Unconfined says that some warning is of an argument that looks risky.
	Unconfined bool

	// failed maps the index of each problem that is a failed listing to its upstream.
	failed map[int]string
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

// A CallerError says that the caller given to CheckLive cannot be read.
type CallerError struct{ error }

// CheckLive tries each issuer and the store, and compares each route's rules with
// what its upstreams list. It needs the file's secrets, and calls no tool.
//
// as names the caller to list for, as a test's "as" does. If it is empty, a caller is made up.
func CheckLive(ctx context.Context, path, as string) (*Report, error) {
	secrets := &Secrets{}
	s, err := rehearse(path, secrets.watch())
	if err != nil {
		return nil, err
	}
	secrets.rememberLines(path)
	secrets.compile()
	r, err := s.check(ctx, as)
	// Once the processes have been stopped, all of their stderr is in.
	s.pool.Close()
	if err != nil {
		return nil, err
	}
	shown := map[string]bool{}
	for _, i := range slices.Sorted(maps.Keys(r.failed)) {
		name := r.failed[i]
		// A server may quote its settings, in a redirect as on its stderr.
		r.Problems[i].Message = secrets.hide(r.Problems[i].Message)
		if lines := s.stderr.end(name, secrets); lines != nil && !shown[name] {
			shown[name] = true
			r.Problems[i].Message += "; its stderr ends with:\n    " + strings.Join(lines, "\n    ")
		}
	}
	return r, nil
}

func (s *rehearsal) check(ctx context.Context, as string) (*Report, error) {
	var named config.Question
	if as != "" {
		if err := s.ReadCaller(as, &named); err != nil {
			return nil, CallerError{err}
		}
	}
	r := &Report{failed: map[int]string{}}
	for _, issuer := range s.Auth.Issuers {
		if err := checkIssuer(ctx, s.Snapshot, issuer); err != nil {
			r.errorf(s.Declared[issuer.URL], "issuer %s: %v", issuer.URL, err)
		} else {
			r.Reached = append(r.Reached, "issuer "+issuer.URL)
		}
	}
	r.checkStore(ctx, s.File)
	admitted := false
	for i := range s.Rules.Routes {
		route := &s.Rules.Routes[i]
		callers := listers(s.Snapshot, route, named)
		admitted = admitted || len(callers) > 0
		r.warnOfUnasked(route, callers, as != "")
		for _, name := range slices.Sorted(maps.Keys(callers)) {
			r.checkUpstream(ctx, s, route, name, callers[name])
		}
	}
	if as != "" && !admitted {
		r.errorf(policy.Source{}, "no route admits the caller of --as; explain, with the same --as, says why")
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

// warnOfUnasked warns of the upstreams of route that have no caller to list for.
func (r *Report) warnOfUnasked(route *policy.RouteConfig, callers map[string]*policy.Caller, named bool) {
	if !named {
		if len(callers) == 0 {
			r.warnf(route.Source, "no tenant is admitted to %s, so its upstream was not asked", route.Path)
		}
		return
	}
	for _, name := range append([]string{route.Upstream}, slices.Sorted(maps.Values(route.Dedicated))...) {
		if callers[name] == nil {
			r.warnf(route.Source, "the caller of --as does not reach upstream %s through %s, so it was not asked", name, route.Path)
		}
	}
}

func (r *Report) checkUpstream(ctx context.Context, s *rehearsal, route *policy.RouteConfig, name string, caller *policy.Caller) {
	l, err := list(ctx, s.Servers[name], caller)
	if err != nil {
		r.errorf(route.Source, "upstream %s, asked for tenant %s: %v", name, caller.Tenant, withHint(err, s.settings(name), caller))
		r.failed[len(r.Problems)-1] = name
		return
	}
	r.Reached = append(r.Reached, fmt.Sprintf("upstream %s for %s: %d tools, %d prompts", name, route.Path, len(l.tools), len(l.prompts)))
	r.checkOverlay(s.File, name, l.tools)
	f := &fit{Report: r, route: route, upstream: name, caller: caller, intents: s.Intents}
	f.check("tool", l.tools)
	f.check("prompt", l.prompts)
}

// checkOverlay holds the entries under an upstream's tools key against the tools that the server lists.
func (r *Report) checkOverlay(f *config.File, upstream string, tools []listed) {
	o := f.Overlays[upstream]
	if o == nil {
		return
	}
	var names []string
	for _, tool := range tools {
		names = append(names, tool.name)
	}
	for _, own := range slices.Sorted(maps.Keys(o.Tools)) {
		at, given := f.Declared[config.ToolKey(upstream, own)], o.Tools[own].Name
		if !slices.Contains(names, own) {
			r.warnf(at, "upstream %s has no tool %s to reword%s", upstream, own, suggest.Hint(own, names))
		}
		if _, reachable := o.Listed(given); given != "" && !reachable && slices.Contains(names, given) {
			r.warnf(at, "upstream %s has a tool %s of its own, which the new name of %s hides", upstream, given, own)
		}
	}
}

// listers returns a caller to list tools as, for each upstream of route.
//
// If named has a caller, that is the one. Without a tenant of its own, it is tried
// in each of the file's. Otherwise the caller is made up, with every role that the
// route's allow rules name, since a server may list different tools by role.
func listers(s *live.Snapshot, route *policy.RouteConfig, named config.Question) map[string]*policy.Caller {
	id, issuers := madeUpCaller(route), append([]string{authn.StaticIssuer}, slices.Sorted(maps.Values(s.IssuerURLs))...)
	callers := map[string]*policy.Caller{}
	try := func(id authn.Identity, chooses string) {
		if caller, d := s.Policy.Settle(&id, chooses); d.Allowed {
			if d := s.Routes[route.Path].Admit(caller); d.Allowed && callers[d.Upstream] == nil {
				callers[d.Upstream] = caller
			}
		}
	}
	if named.As != nil {
		id, issuers = *named.As, []string{named.As.Issuer}
		if id.Scopes == nil {
			id.Scopes = route.Scopes
		}
		try(id, named.Chooses)
		if id.Tenants != nil || named.Chooses != "" {
			return callers
		}
	}
	tenants := slices.Concat(route.Tenants, slices.Sorted(maps.Keys(route.Dedicated)))
	for _, t := range s.Rules.Tenants {
		tenants = append(tenants, t.ID)
	}
	for _, tenant := range append(tenants, policy.DefaultTenant, checkSubject) {
		for _, issuer := range issuers {
			id.Issuer, id.Tenants = issuer, []string{tenant}
			try(id, tenant)
		}
	}
	return callers
}

func madeUpCaller(route *policy.RouteConfig) authn.Identity {
	id := authn.Identity{Subject: checkSubject, Email: checkSubject + "@example.invalid", EmailVerified: true, Scopes: route.Scopes, Claims: []byte("{}")}
	for _, rule := range route.Allow {
		for _, selector := range rule.Who {
			id.Roles = append(id.Roles, selector.Roles...)
		}
	}
	return id
}
