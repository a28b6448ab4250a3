package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/broker"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/account/portal"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/observe/audit"
	"mcp-gateway/internal/store"
	"mcp-gateway/policy"
)

const (
	reasonSessionEnded = "session_ended"
	reasonCrossSite    = "cross_site"
)

// signIn is the pages and endpoints of auth.login, and the store behind them.
type signIn struct {
	service *login.Service
	broker  *broker.Broker
	paths   map[string]endpoint

	// warnOfNoRefresh logs only the first time.
	warnOfNoRefresh func()

	mu    sync.Mutex
	store store.Store // nil until it is needed
}

type endpoint struct {
	verb   string
	handle login.Handler
	// brokers marks what exists only with the broker on, and api what programs call, from any origin.
	brokers, api bool
}

func (g *Gateway) setUpSignIn() {
	in := &g.signIn
	in.service = login.New(g.openStore, g.clock)
	in.broker = broker.New(in.service)
	in.warnOfNoRefresh = sync.OnceFunc(func() {
		g.logger.Warn("the provider gave no refresh token, so sign-ins end with their ID token",
			"hint", "allow offline_access for the gateway's client; some providers also need auth.login.authorize_params, such as prompt: consent")
	})
	pages := &portal.Portal{Login: in.service, Condition: g.condition}
	in.paths = map[string]endpoint{
		"":                   {verb: http.MethodGet, handle: pages.Home},
		login.LoginPath:      {verb: http.MethodGet, handle: in.service.Login},
		login.CallbackPath:   {verb: http.MethodGet, handle: in.callback},
		login.LogoutPath:     {verb: http.MethodPost, handle: in.service.Logout},
		portal.AdminPath:     {verb: http.MethodGet, handle: pages.Admin},
		portal.RevokePath:    {verb: http.MethodPost, handle: pages.Revoke, brokers: true},
		broker.AuthorizePath: {verb: http.MethodGet, handle: in.broker.Authorize, brokers: true},
		broker.ConsentPath:   {verb: http.MethodPost, handle: in.broker.Consent, brokers: true},
		broker.TokenPath:     {verb: http.MethodPost, handle: in.broker.Token, brokers: true, api: true},
		broker.RegisterPath:  {verb: http.MethodPost, handle: in.broker.Register, brokers: true, api: true},
		broker.RevokePath:    {verb: http.MethodPost, handle: in.broker.Revoke, brokers: true, api: true},
	}
}

func (g *Gateway) openStore(s *live.Snapshot) (_ store.Store, err error) {
	in := &g.signIn
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.store == nil && s.Store == "" {
		in.store, err = store.OpenEmbedded(s.StateDir, g.clock.Now)
	} else if in.store == nil {
		in.store, err = store.OpenShared(s.Store) // config has checked the URL
	}
	return in.store, err
}

func (in *signIn) close() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.store == nil {
		return nil
	}
	return in.store.Close()
}

func (in *signIn) callback(r *login.Request) error {
	r.Audit.Method = "login"
	session, intent, err := in.service.Finish(r)
	if err == nil && session.RefreshToken == "" {
		in.warnOfNoRefresh()
	}
	switch {
	case intent.Broker != nil && r.Snapshot.Login.Broker:
		return in.broker.Resume(r, intent, session, err)
	case err != nil:
		return err
	}
	return in.service.StartBrowser(r, session, intent)
}

// serveSignIn answers the paths of auth.login, and reports whether path is one.
func (g *Gateway) serveSignIn(w http.ResponseWriter, r *http.Request, s *live.Snapshot, path, requestID string) bool {
	e, ok := g.signIn.paths[path]
	if !ok || s.Login == nil || (e.brokers && !s.Brokers()) {
		return false
	}
	w.Header().Set("Cache-Control", "no-store")
	if e.api {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}
	switch {
	case e.api && isPreflight(r):
		answerPreflight(w, r, e.verb)
	case r.Method != e.verb && (r.Method != http.MethodHead || path != ""):
		w.Header().Set("Allow", e.verb)
		http.Error(w, "use "+e.verb, http.StatusMethodNotAllowed)
	default:
		status := &statusWriter{ResponseWriter: w}
		record := &audit.Record{Time: g.clock.Now(), RequestID: requestID, ClientIP: clientIP(r, s), Route: cmp.Or(path, "/")}
		g.runEndpoint(e, &login.Request{Request: r, W: status, Snapshot: s, Audit: record})
		record.Status = status.code
		g.auditSignIn(record)
	}
	return true
}

func (g *Gateway) runEndpoint(e endpoint, r *login.Request) {
	err := e.handle(r)
	if err == nil {
		return
	}
	var cause error
	if e.api {
		failure := broker.AsError(err)
		r.Audit.Reason, cause = failure.Code, cmp.Or(failure.Cause, error(failure))
		failure.Write(r.W)
	} else {
		problem := r.ProblemOf(err)
		r.Audit.Reason, cause, problem.RequestID = problem.Reason, problem.Cause, r.Audit.RequestID
		if err := problem.Write(r.W); err != nil {
			g.logger.Error("cannot render a page", "error", err)
		}
	}
	// The page gives out the request id, so there must be a line to find by it.
	if r.Audit.Method = cmp.Or(r.Audit.Method, r.Method); cause != nil {
		r.Audit.Cause = cause.Error()
	}
}

func (g *Gateway) auditSignIn(r *audit.Record) {
	if r.Method == "" {
		return
	}
	r.Allowed, r.Duration = r.Reason == "", g.clock.Now().Sub(r.Time)
	r.Reason = cmp.Or(r.Reason, string(policy.ReasonAllowed))
	g.audit.Write(r)
	if r.Subject != "" && (r.Method == "logout" || r.Method == "revoke" || !r.Allowed) {
		for _, s := range g.streams.list() {
			if s.caller.Subject == r.Subject {
				s.check()
			}
		}
	}
}

type statusWriter struct {
	http.ResponseWriter
	code int
}

func (w *statusWriter) WriteHeader(code int) {
	w.code = code
	w.ResponseWriter.WriteHeader(code)
}

// offerCookie takes the session cookie as the credential of a POST that has no
// Authorization header, and that no other site has sent.
func (x *exchange) offerCookie(ctx context.Context) *refusal {
	if x.snapshot.Login != nil && x.verb == http.MethodPost {
		x.credential.cookie = login.CookieValue(x.r, x.snapshot, login.SessionCookie)
	}
	switch {
	case x.credential.cookie == "":
		return x.unauthorized(reasonTokenMissing, "")
	case !login.SameOrigin(x.r, x.snapshot.Origin):
		return forbidden(reasonCrossSite, "the session cookie counts only on the gateway's own pages; send a bearer token")
	}
	return x.verify(ctx)
}

// identify checks a credential of any kind.
func (c *call) identify(ctx context.Context) (id *authn.Identity, err error) {
	switch in := &c.gateway.signIn; {
	case c.credential.cookie != "":
		var session *login.Session
		if session, err = in.service.Browser(ctx, c.snapshot, c.credential.cookie); err == nil {
			id, err = session.Identity(c.snapshot)
		}
	case broker.IsToken(c.credential.bearer):
		id, err = in.broker.Verify(ctx, c.snapshot, c.credential.bearer, c.route.Path)
	default:
		return c.snapshot.Verifier.Verify(ctx, c.credential.bearer, c.route.URL)
	}
	if errors.Is(err, login.ErrEnded) {
		return nil, &authn.Error{Reason: reasonSessionEnded, Err: err}
	}
	return id, err
}
