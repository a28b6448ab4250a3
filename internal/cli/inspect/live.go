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

// blame notes that the last problem is a failed listing of upstream.
func (r *Report) blame(upstream string) {
	if r.failed == nil {
		r.failed = map[int]string{}
	}
	r.failed[len(r.Problems)-1] = upstream
}

// Failed reports whether any problem is more than a warning.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Problems, func(p policy.Problem) bool { return !p.Warning })
}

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
	secrets.rememberCredentials(s.File)
	secrets.rememberLines(path)
	secrets.compile()
	r, err := s.check(ctx, as)
	s.closeAndExplain(r, secrets)
	return r, err
}

// closeAndExplain closes the pool, and adds to each failed listing in r what its process wrote to stderr.
func (s *rehearsal) closeAndExplain(r *Report, secrets *Secrets) {
	// Once the processes have been stopped, all of their stderr is in.
	s.pool.Close()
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
}

// CheckLock compares each route's rules with what the lock says of its upstreams. It asks no server.
func CheckLock(f *config.File) *Report {
	r := &Report{}
	for i := range f.Rules.Routes {
		route := &f.Rules.Routes[i]
		if !slices.ContainsFunc(config.UpstreamsOf(route), f.Locks) {
			continue
		}
		callers := listers(f, route, config.Question{})
		for _, name := range slices.Sorted(maps.Keys(callers)) {
			if locked := f.Lock[name]; locked != nil {
				r.checkListing(f, route, name, callers[name], listingOf(locked))
			}
		}
	}
	return r
}

func (s *rehearsal) check(ctx context.Context, as string) (*Report, error) {
	r := &Report{}
	named, err := readLister(s.File, as)
	if err != nil {
		return r, err
	}
	for _, issuer := range s.Auth.Issuers {
		if err := checkIssuer(ctx, s.Snapshot, issuer); err != nil {
			r.errorf(s.Declared[issuer.URL], "issuer %s: %v", issuer.URL, err)
		} else {
			r.Reached = append(r.Reached, "issuer "+issuer.URL)
		}
	}
	r.checkDelegate(ctx, s.Snapshot)
	r.checkStore(ctx, s.File)
	admitted := false
	for i := range s.Rules.Routes {
		route := &s.Rules.Routes[i]
		if s.Combined[route.Path] != nil {
			continue // its members are routes of their own
		}
		callers := listers(s.File, route, named)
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
	provider := s.Login.Provider(issuer.URL)
	if provider == nil {
		return nil
	}
	metadata, err := source.Discover(ctx)
	if err != nil {
		return fmt.Errorf("auth.login needs discovery: %w", err)
	}
	if provider.UserInfo {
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
	l, err := s.list(ctx, name, caller)
	if err != nil {
		r.errorf(route.Source, "upstream %s, asked for tenant %s: %v", name, caller.Tenant, withHint(err, s.settings(name), caller))
		r.blame(name)
		return
	}
	r.Reached = append(r.Reached, fmt.Sprintf("upstream %s for %s: %d tools, %d prompts", name, route.Path, len(l.tools), len(l.prompts)))
	r.checkListing(s.File, route, name, caller, l)
}

func (r *Report) checkListing(file *config.File, route *policy.RouteConfig, upstream string, caller *policy.Caller, l *listing) {
	r.checkOverlay(file, upstream, l.tools)
	f := &fit{Report: r, route: route, upstream: upstream, caller: caller, intents: file.Intents, hints: file.Rules.Offers[upstream].Tools}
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
