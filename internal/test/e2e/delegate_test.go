package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestTheDelegateGetsOnlyTheNamedHeaders(t *testing.T) {
	l := startLobby(t)
	caller := l.with("Cookie", "mcp-gateway-consent=c; "+annCookie+"; __Host-mcp-gateway-login-x=p", `mcp-gateway-session=s;prefs={"a": 1}`).
		With("X-Api-Key", "ann-key").With("X-Secret", "other").With("Proxy-Authorization", "Basic YTpi").At("/mcp?tenant=acme")
	answer := caller.Tool("echo", `{}`).OK(t)
	asked := l.app.One(t)
	equal(t, "the request", asked.Method+" "+asked.RequestURI+string(asked.Message), "GET /me?key=url-secret")
	equal(t, "the headers", fmt.Sprint(slices.Sorted(maps.Keys(asked.Header))), "[Accept Accept-Encoding Cookie User-Agent X-Api-Key]")
	equal(t, "the cookies", asked.Header.Get("Cookie"), annCookie+`; prefs={"a": 1}`)
	equal(t, "Set-Cookie", answer.Header.Get("Set-Cookie"), "")
	line := l.g.Audit(answer.RequestID())
	equal(t, "the caller", line.Issuer+" "+line.Subject+" "+line.Tenant, "delegate:app ann acme")
	l.g.Upstream.One(t)

	// The cookie that the application set in its answer is not kept for the next caller.
	l.unauthorized(l.with("X-Api-Key", "wrong"), "delegate_refused")
	equal(t, "the cookies", l.app.One(t).Header.Get("Cookie"), "")

	l.unauthorized(l.g.Anonymous(t), "token_missing")
	l.unauthorized(l.with("Cookie", "__Host-mcp-gateway-consent=c"), "token_missing")
	l.unauthorized(l.with("X-Api-Key", "ann-key", "other"), "token_invalid")
	l.unauthorized(l.with("Cookie", annCookie+"; big="+strings.Repeat("x", 32<<10)), "token_too_large")
	l.app.None(t)
}

func TestOnlyA200WithClaimsAdmitsAndOnlyARefusalGives401(t *testing.T) {
	l := startLobby(t)
	elsewhere := gt.StartUpstream(t)
	elsewhere.Handle(knowingAnn)
	callers := 0
	after := func(handler gt.Handler) gt.Client {
		l.app.Handle(handler)
		callers++
		return l.with("Cookie", fmt.Sprint(annCookie, callers))
	}
	l.unauthorized(after(answering(401, annClaims)), "delegate_refused")
	l.unauthorized(after(answering(403, annClaims)), "delegate_refused")
	l.unauthorized(after(answering(200, `{"user":null}`)), "token_bad_claims")
	l.unauthorized(after(answering(200, `{"user":{"id":"ann","org":true}}`)), "token_bad_claims")
	l.unauthorized(after(answering(200, `{"user":{"id":"ann"},"exp":1}`)), "token_expired")

	quoting := func(w http.ResponseWriter, r gt.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.Header.Get("Cookie"))
		conn.Close()
	}
	for _, fault := range []gt.Handler{
		answering(201, annClaims), answering(204, ""), answering(404, annClaims), answering(429, annClaims), answering(500, annCookie),
		answering(302, annClaims, "Location", elsewhere.URL), answering(307, annClaims, "Location", elsewhere.URL),
		answering(200, "<html>"+annCookie), answering(200, `[]`), answering(200, `{"user":{"id":"ann","id":"bob"}}`),
		answering(200, annClaims+strings.Repeat(" ", 64<<10)), answering(200, annClaims, "Content-Length", "1000"), quoting,
	} {
		caller := after(fault)
		l.unavailable(caller)
		l.app.Handle(knowingAnn)
		l.works(caller) // an outage is not cached
	}
	elsewhere.None(t)
	l.app.Close()
	l.unavailable(after(knowingAnn))
	l.works(l.g.Bearer(t, "eyes.static.token-of-ci"))
	l.g.Stop()
	holds(t, l.g.AuditText(), "delegate_unavailable")
	lacks(t, l.g.AuditText()+l.g.Log(), "ann-secret", "url-secret")
}

func TestTheDelegateVouchesOnlyForItsTenantsAndRoles(t *testing.T) {
	l := startLobby(t)
	ann := l.with("Cookie", annCookie)
	equal(t, "the roles", l.works(ann).Get("X-Auth-Roles"), "viewer")
	ann.Tool("hidden_tool", `{}`).Want(t, 200, -32602)
	l.app.Handle(answering(200, `{"user":{"id":"bob","org":"globex"},"iss":"`+l.Issuer+`"}`))
	denied(t, l.g, l.with("Cookie", "app=bob").Tool("echo", `{}`).Want(t, 403, -31403), "no_tenant")

	l.edit("blocked: {groups: suspended}", `blocked: {issuers: "delegate:app", subjects: ann}`)
	denied(t, l.g, ann.Tool("echo", `{}`).Want(t, 403, -31403), "blocked")
}

func TestTheDelegatesAnswerIsCachedUnderAllThatWasSent(t *testing.T) {
	l := startLobby(t)
	ann := l.with("Cookie", annCookie)
	l.works(ann)
	l.app.One(t)
	l.app.Handle(answering(401, ""))
	l.unauthorized(ann.With("X-Api-Key", "another"), "delegate_refused")
	l.unauthorized(l.with("X-Api-Key", annCookie), "delegate_refused")
	equal(t, "requests", len(l.app.Take()), 2)

	l.now.Advance(29 * time.Second)
	l.edit("groups: suspended", "groups: fired") // this reload leaves the delegate as it was
	l.works(ann.With("X-Unnamed", "1"))
	l.app.None(t)
	l.now.Advance(time.Second)
	l.unauthorized(ann, "delegate_refused")
	l.unauthorized(ann, "delegate_refused")
	l.app.One(t)

	// New settings start with an empty cache. A refusal and an exp both cut a long cache short.
	l.edit("name: app,", "name: app, cache: 10m,")
	l.unauthorized(ann, "delegate_refused")
	l.app.One(t)
	l.app.Handle(answering(200, fmt.Sprintf(`{"user":{"id":"ann"},"exp":%d}`, l.now.Now().Unix()+120)))
	l.now.Advance(30 * time.Second)
	l.works(ann)
	l.now.Advance(89 * time.Second)
	l.works(ann)
	l.app.One(t)
	l.now.Advance(time.Second)
	l.unauthorized(ann, "token_expired")
}

func TestAnOpenStreamEndsWhenTheDelegateNoLongerVouchesForItsCaller(t *testing.T) {
	says := func(status int, body string) func(*lobby) {
		return func(l *lobby) {
			l.app.Handle(answering(status, body))
			l.now.Advance(45 * time.Second)
		}
	}
	for name, withdraw := range map[string]func(*lobby){
		"signed out":     says(401, ""),
		"another user":   says(200, strings.Replace(annClaims, "ann", "bob", 1)),
		"another tenant": says(200, strings.Replace(annClaims, "acme", "globex", 1)),
		"role lost":      says(200, `{"user":{"id":"ann"}}`),
		"removed":        func(l *lobby) { l.edit("  delegate:", "  # delegate:") },
		"renamed":        func(l *lobby) { l.edit("name: app", "name: shop") },
		"header dropped": func(l *lobby) { l.edit("[Cookie, X-Api-Key]", "X-Api-Key") },
		"blocked during an outage": func(l *lobby) {
			says(500, "")(l)
			l.edit("groups: suspended", "subjects: ann")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLobby(t)
			f := feedOnce(l.g.Upstream)
			call := streamKinds["pinned"](l.with("Cookie", annCookie))
			withdraw(l)
			gt.Await(t, "the upstream's stream to end", f.hungUp)
			if code := call.Finish().Code(); code != -31403 && code != -32001 {
				t.Errorf("the last message has the code %d, want a refusal", code)
			}
		})
	}
}

func TestAnOutageOfTheDelegateEndsOnlyEndlessStreams(t *testing.T) {
	l := startLobby(t)
	ann := l.with("Cookie", annCookie)
	news := feedOnce(l.g.Upstream)
	streamKinds["GET"](ann)
	work := feedOnce(l.g.Upstream)
	call := streamKinds["pinned"](ann)
	l.app.Handle(answering(500, ""))
	l.now.Advance(45 * time.Second)
	gt.Await(t, "the endless stream to end", news.hungUp)
	work.text <- gt.Event(done)
	close(work.text)
	call.Finish().OK(t)
}
