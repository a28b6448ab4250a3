package proxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"mcp-gateway/internal/account/portal"
	"mcp-gateway/internal/observe/telemetry"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// audit writes the request's one line, and counts it. err is why it was refused or cut short.
func (x *exchange) audit(err *refusal) {
	if x.audited {
		return
	}
	x.audited = true
	x.fillRecord(err)
	g, r := x.gateway, &x.record
	g.audit.Write(r)
	if x.snapshot.Admins != nil {
		g.recent.Add(r)
	}
	labels := x.labels()
	g.metrics.Observe(labels, r.Duration)
	g.traces.End(x.traced, labels, r.RequestID, r.Tenant)
}

func (x *exchange) fillRecord(err *refusal) {
	r, d := &x.record, &x.decision
	r.RequestID, r.ClientIP, r.Route = x.requestID, clientIP(x.r, x.snapshot), x.route.Path
	r.Method, r.Name, r.Rule, r.Upstream = x.message.Method, d.Name, d.Rule.String(), d.Upstream
	r.Duration = x.gateway.clock.Now().Sub(r.Time)
	if x.verb != http.MethodPost {
		r.Method = x.verb
	}
	if key := nameKey(r.Method); r.Name == "" && key != "" && key != "taskId" {
		r.Name, _ = rawjson.Text(rawjson.At(x.message.Params, key)) // refused before it was decided
	}
	if i := strings.IndexByte(r.Name, '?'); i >= 0 {
		r.Name = r.Name[:i] // the query of a URI is as good as an argument
	}
	if x.identity != nil {
		r.Issuer, r.Subject = x.identity.Issuer, x.identity.Subject
	}
	if x.caller != nil {
		r.Tenant = x.caller.Tenant
	}
	if d.WouldRefuse != nil {
		r.WouldDeny, r.WouldRule = string(d.WouldRefuse.Reason), d.WouldRefuse.Rule.String()
	}
	r.Allowed = err == nil || err.allowed
	if err != nil {
		r.Reason, r.Cause = err.reason, err.cause
	} else if r.Reason == "" {
		r.Reason = string(policy.ReasonAllowed)
	}
	if !r.Allowed {
		if r.Upstream = ""; d.Allowed {
			r.Rule = ""
		}
	}
}

// otherLabel stands for every value that a caller could have made up.
const otherLabel = "(other)"

func methodLabel(method string) string {
	switch method {
	case "", "GET", "DELETE", "initialize", "ping", "server/discover", "tools/call", "tools/list", "prompts/get", "prompts/list",
		"resources/read", "resources/list", "resources/templates/list", "resources/subscribe", "resources/unsubscribe",
		"completion/complete", "subscriptions/listen", "logging/setLevel", "notifications/initialized", "notifications/cancelled",
		"tasks/get", "tasks/result", "tasks/cancel", "tasks/update", "tasks/list":
		return method
	}
	return otherLabel
}

func (x *exchange) labels() telemetry.Labels {
	r := &x.record
	l := telemetry.Labels{
		Route: r.Route, Tenant: r.Tenant, Method: methodLabel(r.Method),
		Decision: r.Decision(), Reason: r.Reason, Upstream: r.Upstream, Status: r.Status,
	}
	if l.Tenant != "" && !x.snapshot.Policy.Declares(l.Tenant) {
		l.Tenant = policy.AnyTenant
	}
	if r.Method == "tools/call" && x.caller != nil {
		if l.Tool = otherLabel; x.route.Tools[r.Name] {
			l.Tool = r.Name
		}
	}
	return l
}

func (g *Gateway) state() telemetry.State {
	s, status := g.live.Load(), g.live.Status()
	state := telemetry.State{
		Calls: g.limits.calls.Total(), Streams: g.limits.streams.Total(), StoreDown: g.limits.rates.FallenBack(),
		PolicyHash: s.Hash[:12], PolicyLoaded: status.Loaded, ReloadFailed: status.Err != nil,
		AuditFailing: g.audit.Failing(), AuditDropped: g.audit.Dropped(),
	}
	state.Processes, state.HeldSessions = g.pool.Held()
	for _, name := range slices.Sorted(maps.Keys(s.Servers)) {
		for _, health := range s.Servers[name].Health() {
			state.Replicas = append(state.Replicas, telemetry.Replica{Upstream: name, Address: health.Address, Up: health.Up})
		}
	}
	return state
}

func (g *Gateway) condition() portal.Condition {
	return portal.Condition{State: g.state(), Reload: g.live.Status(), Decisions: g.recent.List()}
}

// AdminHandler serves /healthz, /readyz and /metrics, as Serve does on
// admin.listen. It asks for no credentials. Readiness does not depend on
// upstreams, providers or the store: another replica would do no better.
func (g *Gateway) AdminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", g.metrics.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeStatus(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case g.draining.Load():
			writeStatus(w, http.StatusServiceUnavailable, "draining")
		case g.live.Load().AuditRequired && g.audit.Failing():
			writeStatus(w, http.StatusServiceUnavailable, reasonAuditFailing)
		default:
			writeStatus(w, http.StatusOK, "ok")
		}
	})
	return mux
}

func writeStatus(w http.ResponseWriter, code int, status string) {
	w.Header()["Content-Type"] = typeJSON
	w.WriteHeader(code)
	_, _ = w.Write([]byte(`{"status":"` + status + `"}`))
}
