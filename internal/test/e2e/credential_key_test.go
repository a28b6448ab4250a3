package e2e

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/account/login/logintest"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const byKey = `credential: {key: {label: Tracker <b>token</b>}}`

func TestAKeyServesOnlyItsUserInItsTenant(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]way{"held": {"", "/tracker", ""}, "passed": {", sessions: pass", "/tracker", ""}, "combined": {"", "/mcp", "tracker_"}} {
		t.Run(name, func(t *testing.T) {
			s := startTrackerSite(t, byKey+w.settings)
			tool := w.prefix + "whoami"
			s.wantLink(s.as("both", "acme").At(w.path), tool, "acme")

			b := s.SignIn("both")
			b.Get("/?tenant=globex").Want(t, 200, "Not connected", connectPage+"?tenant=globex")
			b.Get(connectPage+"?tenant=acme").Want(t, 200, "Connect tracker", "Tracker &lt;b&gt;token")
			s.saveKey(b, "acme", " key-first\r\n").Want(t, http.StatusSeeOther)
			lacks(t, b.Get(connectPage+"?tenant=acme").Want(t, 200, "tracker is connected").Body, "key-first")
			equal(t, "the account", s.accountOf(s.as("both", "acme").At(w.path), tool), "first")
			s.wantLink(s.as("both", "globex").At(w.path), tool, "globex")
			s.wantLink(s.as("dev-1", "acme").At(w.path), tool, "acme")

			s.saveKey(s.SignIn("dev-1"), "acme", "key-second").Want(t, http.StatusSeeOther)
			equal(t, "the other user's account", s.accountOf(s.as("dev-1", "acme").At(w.path), tool), "second")
			equal(t, "the first user's account", s.accountOf(s.as("both", "acme").At(w.path), tool), "first")

			b.Post(connectPage+"/remove", "tenant=acme").Want(t, http.StatusSeeOther)
			s.wantLink(s.as("both", "acme").At(w.path), tool, "acme")
			s.g.Stop()
			holds(t, s.g.AuditText(), `"subject":"both","tenant":"acme","route":"/auth/connect/tracker/save","method":"connect","name":"tracker","decision":"allow"`, `"method":"disconnect"`)
		})
	}
}

func TestAnUnconnectedServerListsOnlyConnect(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]way{"held": {"", "/tracker", ""}, "passed": {", sessions: pass", "/tracker", ""}, "combined": {"", "/mcp", "tracker_"}} {
		t.Run(name, func(t *testing.T) {
			s := startTrackerSite(t, byKey+w.settings)
			for _, version := range []string{gt.Legacy, gt.Modern} {
				c := s.as("dev-1", "acme").At(w.path).Speaking(version)
				holds(t, handshakeOf(t, c, version), `"tools"`)
				equal(t, "tools", toolsOf(t, c), w.prefix+"connect")
				equal(t, "prompts", listed(t, c.Call("prompts/list", `{}`), "prompts"), "")
				answer := c.Tool(w.prefix+"connect", `{}`).OK(t)
				holds(t, answer.Body, connectPage+"?tenant=acme")
				lacks(t, answer.Body, "isError")
				holds(t, c.Call("prompts/get", `{"name":"`+w.prefix+`any"}`).Want(t, 200, -31502).Body, connectPage)
			}
			equal(t, "requests with a credential", len(s.tracker.take()), 0)

			c, b := s.as("dev-1", "acme").At(w.path), s.SignIn("dev-1")
			s.saveKey(b, "acme", "key-first")
			equal(t, "tools once connected", toolsOf(t, c), w.prefix+"whoami")
			b.Post(connectPage+"/remove", "tenant=acme")
			equal(t, "tools after disconnecting", toolsOf(t, c), w.prefix+"connect")
		})
	}
}

func TestConnectingTellsTheUsersClientsToListAgain(t *testing.T) {
	s := startTrackerSite(t, byKey)
	stream := s.as("dev-1", "acme").At("/mcp").Open(http.MethodGet, "")
	s.saveKey(s.SignIn("dev-1"), "acme", "key-first")
	stream.Until(toolsChanged)
}

func TestALockedServerIsListedBeforeItIsConnectedAndComparedWithEachKey(t *testing.T) {
	s := startTrackerSite(t, byKey)
	rewrite(t, beside(s.g, "gateway.lock"), lockOf(t, map[string]shelf{"tracker": {tools: []string{toolWith("whoami", "Says who you are.")}}}))
	serveInstead(t, s.g, s.tracker.file(byKey)+"lock: gateway.lock\n")
	c, b := s.as("dev-1", "acme"), s.SignIn("dev-1")
	equal(t, "tools", toolsOf(t, c), "whoami")
	c.Tool("connect", `{}`).Want(t, 200, -32602)
	s.wantLink(c, "whoami", "acme")
	for _, key := range []string{"key-first", "key-second"} {
		s.saveKey(b, "acme", key)
		c.Tool("whoami", `{}`).OK(t)
		var listedWith string
		for _, r := range s.tracker.take() {
			if r.Message.Text("method") == "tools/list" {
				listedWith += r.Header.Get("Authorization")
			}
		}
		equal(t, "the key of the comparison", listedWith, "Bearer "+key)
	}
}

func TestAClientThatTakesALinkIsAskedToOpenIt(t *testing.T) {
	s := startTrackerSite(t, byKey)
	call := func(more string) gt.JSON {
		c := s.as("dev-1", "acme").Speaking(gt.Modern).With("Mcp-Method", "tools/call").With("Mcp-Name", "whoami")
		return c.Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami",`+more+`"_meta":{"io.modelcontextprotocol/protocolVersion":"`+
			gt.Modern+`","io.modelcontextprotocol/clientCapabilities":{"elicitation":{"url":{}}}}}}`).Want(t, 200, 0).Message.At("result")
	}
	asked := call("")
	equal(t, "the type", asked.Text("resultType"), "input_required")
	equal(t, "the link", asked.Text("inputRequests", "mcp-gateway/connect", "params", "url"), s.URL+connectPage+"?tenant=acme")

	const accepted = `"inputResponses":{"mcp-gateway/connect":{"action":"accept"}},`
	equal(t, "accepting without connecting", call(accepted).At("isError"), "true")
	equal(t, "requests with a credential", len(s.tracker.take()), 0)
	s.saveKey(s.SignIn("dev-1"), "acme", "key-first")
	equal(t, "the account", call(accepted).Text("structuredContent", "account"), "first")
	for _, r := range s.tracker.take() {
		lacks(t, r.Message, "inputResponses")
	}
}

func TestAKeyThatCannotBeOneIsRefusedOnThePage(t *testing.T) {
	s := startTrackerSite(t, byKey)
	b := s.SignIn("dev-1")
	for key, reason := range map[string]string{
		"key-a\r\nX-Auth-Tenant: globex": "control character", "key-\x00": "control character", "key-\u200bb": "invisible character",
		"key-\xff": "not valid text", " ": "it is empty", "key-" + strings.Repeat("a", 8<<10): "longer than 8192 bytes",
	} {
		lacks(t, s.saveKey(b, "acme", key).Want(t, 400, reason).Body, "key-")
		s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
	}
}

func TestOnlyItsUsersOwnBrowserChangesACredential(t *testing.T) {
	s := startTrackerSite(t, byKey)
	b, form := s.SignIn("dev-1"), logintest.Form("tenant", "acme", "key", "key-first")
	b.Post(connectPage+"/save", form, "Origin", "https://evil.example").Want(t, 403, "another site")
	s.Browser().Post(connectPage+"/save", form, "Authorization", "Bearer "+s.sso.Token(claims{"sub": "dev-1", "tenant": "acme"})).Want(t, 403, "signed out")
	s.saveKey(s.SignIn("dev-2"), "acme", "key-first").Want(t, 403, "cannot act")
	s.saveKey(s.SignIn("outsider"), "initech", "key-first").Want(t, 404, "no such server")
	b.Post("/auth/connect/other/save", form).Want(t, 404, "no such server")
	s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
	s.wantLink(s.as("dev-2", "acme"), "whoami", "acme")

	// Somebody who is signed out cannot tell a real upstream from none, and comes back to the page.
	for _, page := range []string{connectPage, "/auth/connect/other"} {
		equal(t, "the way back", s.Browser().Get(page+"?tenant=acme").Want(t, http.StatusSeeOther).Param("return"), page+"?tenant=acme")
	}
}

func TestAManagedKeyIsItsTenantsAndOnlyManagersSetIt(t *testing.T) {
	s := startTrackerSite(t, `credential: {key: {}, managed_by: {roles: admin}}`)
	member := s.SignIn("dev-1")
	s.saveKey(member, "acme", "key-members").Want(t, 403, "Others manage")
	s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")

	s.saveKey(s.SignIn("op-1"), "acme", "key-team").Want(t, http.StatusSeeOther)
	member.Post(connectPage+"/remove", "tenant=acme").Want(t, 403, "Others manage")
	lacks(t, member.Get(connectPage).Want(t, 200, "op-1").Body, "<form")
	equal(t, "a member's account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "team")
	s.wantLink(s.as("op-1", "globex"), "whoami", "globex")
}

func TestACallerWhoCannotSignInGetsNoLinkAndNobodysKey(t *testing.T) {
	s := startTrackerSite(t, byKey)
	serveInstead(t, s.g, changed(t, s.tracker.file(byKey), "auth:\n", "auth:\n  tokens: {subject: dev-1, tenant: acme, token: a-token-of-16-characters}\n"))
	s.saveKey(s.SignIn("dev-1"), "acme", "key-first")
	c := s.g.Bearer(t, "a-token-of-16-characters").At("/tracker")
	answer := c.Tool("whoami", `{}`)
	lacks(t, toolError(t, answer), connectPage)
	equal(t, "the reason", s.g.Audit(answer.RequestID()).Reason, "no_credential")
	equal(t, "tools", toolsOf(t, c), "")
	equal(t, "requests with a credential", len(s.tracker.take()), 0)
}

func TestAKeyIsSentVerbatimWhereItIsPlacedAndOnItsUsersOwnConnections(t *testing.T) {
	s := startTrackerSite(t, byKey+`, sessions: pass, headers: {X-Key: "{credential}"}`)
	peers := map[string]bool{}
	for _, subject := range []string{"dev-1", "dev-3"} {
		key := "key-" + subject + ",100% {tenant} é"
		s.saveKey(s.SignIn(subject), "acme", key)
		s.as(subject, "acme").Tool("whoami", `{}`).OK(t)
		r := s.tracker.take()[0]
		equal(t, "the headers", r.Header.Get("X-Key")+r.Header.Get("Authorization"), key)
		peers[r.RemoteAddr] = true
	}
	equal(t, "connections", len(peers), 2)
}

func TestAKeyThatTheServerRefusesGivesTheLinkUntilItIsTakenAgain(t *testing.T) {
	s := startTrackerSite(t, byKey)
	b := s.SignIn("dev-1")
	s.saveKey(b, "acme", "secret-unknown")
	holds(t, toolError(t, s.as("dev-1", "acme").Tool("whoami", `{}`)), connectPage)
	equal(t, "requests", len(s.tracker.take()), 1)
	b.Get(connectPage).Want(t, 200, "The server refuses it")
	s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")

	s.tracker.with(func() { s.tracker.accounts["secret-unknown"] = "first" })
	s.now.Advance(10 * time.Second)
	equal(t, "the account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
	b.Get(connectPage).Want(t, 200, "tracker is connected")
}

func TestAServerThatRepeatsATenantsKeyShowsItToNobody(t *testing.T) {
	key := "key-" + strings.Repeat("0123456789abcdef", 20)
	failure := func(r gt.Request) string {
		return `{"jsonrpc":"2.0","id":` + string(r.Message.At("id")) + `,"error":{"code":-32000,"message":"no quota for ` + key + `"}}`
	}
	s := startTrackerSite(t, `sessions: pass, credential: {key: {}, managed_by: {roles: admin}}`)
	s.saveKey(s.SignIn("op-1"), "acme", key)
	for _, method := range []string{"initialize", "tools/"} {
		for _, repeat := range []gt.Handler{
			gt.Result(`{"content":[{"type":"text","text":"` + key + `"}]}`),
			func(w http.ResponseWriter, r gt.Request) { gt.Emit(w, gt.Event(failure(r))) },
			func(w http.ResponseWriter, r gt.Request) { answering(400, failure(r))(w, r) },
			func(w http.ResponseWriter, _ gt.Request) {
				http.Error(w, "no quota for "+key, http.StatusTooManyRequests)
			},
		} {
			s.tracker.answer("/mcp", func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				request := gt.Request{Request: r, Message: gt.JSON(body)}
				if strings.HasPrefix(request.Message.Text("method"), method) {
					repeat(w, request)
				} else {
					shelf{}.serve(w, request)
				}
			})
			c := s.as("dev-1", "acme")
			lacks(t, c.Tool("whoami", `{}`).Body+c.At("/mcp").Tool("tracker_whoami", `{}`).Body+c.At("/mcp").Call("tools/list", `{}`).Body, "key-")
		}
	}
	s.g.Stop()
	holds(t, s.g.AuditText(), "no quota for [credential]")
}

func TestOneAccountsLastListDoesNotStandInForAnothers(t *testing.T) {
	s := startTrackerSite(t, byKey)
	c, b := s.as("dev-1", "acme").At("/mcp"), s.SignIn("dev-1")
	s.saveKey(b, "acme", "key-first")
	toolsOf(t, c)
	s.tracker.answer("/mcp", replying(500, nil))
	equal(t, "tools of the same account", toolsOf(t, c), "tracker_whoami")
	s.saveKey(b, "acme", "key-second")
	equal(t, "tools of another account", toolsOf(t, c), "")
}

func TestAnEditedAddressGetsNoStoredCredential(t *testing.T) {
	s := startTrackerSite(t, byKey)
	b := s.SignIn("dev-1")
	s.saveKey(b, "acme", "key-first")
	for _, edit := range [][]string{{`/mcp", `, `/moved", `}, {`/mcp", `, `/mcp", host: other.example, `}} {
		serveInstead(t, s.g, changed(t, s.tracker.file(byKey), edit...))
		s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
		b.Get(connectPage).Want(t, 200, "no longer works")
	}
	serveInstead(t, s.g, s.tracker.file(byKey+", timeout: 1m"))
	equal(t, "the account at the old address", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
}

func TestAnUnusedCredentialSurvivesARotationOfTheSecret(t *testing.T) {
	s := startTrackerSite(t, byKey)
	s.saveKey(s.SignIn("dev-1"), "acme", "key-first")
	serveInstead(t, s.g, changed(t, s.tracker.file(byKey), firstSecret, secondSecret+", "+firstSecret))
	holds(t, s.g.AwaitLog("the stored credentials are encrypted with the first secret"), "changed=1")
	s.restart(changed(t, s.tracker.file(byKey), firstSecret, secondSecret))
	equal(t, "the account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
	stored, err := os.ReadFile(s.state + "/store.db")
	succeeds(t, err)
	lacks(t, string(stored), "key-first")
}

func TestACredentialLastsAYearFromItsLastUse(t *testing.T) {
	s := startTrackerSite(t, byKey)
	s.saveKey(s.SignIn("dev-1"), "acme", "key-first")
	for range 2 {
		s.now.Advance(300 * 24 * time.Hour)
		equal(t, "the account", s.accountOf(s.as("dev-1", "acme"), "whoami"), "first")
	}
	s.now.Advance(367 * 24 * time.Hour)
	s.wantLink(s.as("dev-1", "acme"), "whoami", "acme")
}

func TestAProcessGetsItsCallersKeyAndIsRestartedWhenThatChanges(t *testing.T) {
	self, err := os.Executable()
	succeeds(t, err)
	s := startTrackerSite(t, byKey)
	process := strings.ReplaceAll(stdio, "${TOOLBOX}", self) + `, per: caller, env: {API_KEY: "{credential}"}`
	serveInstead(t, s.g, changed(t, s.tracker.file(byKey), `url: "`+s.tracker.URL+`/mcp"`, process, "tools: whoami", "tools: echo"))
	c, b := s.as("dev-1", "acme"), s.SignIn("dev-1")
	s.wantLink(c, "echo", "acme")
	lacks(t, s.g.Log(), "started a process")

	pids := map[int]bool{}
	for _, key := range []string{"key-first/..", "key-second"} {
		s.saveKey(b, "acme", key)
		// The process prints its key, and the check at the end of the test finds none in the log.
		// Only its own key is replaced in its answer.
		holds(t, report(t, c, `{"tell":true,"stderr":"refused `+key+`"}`).At("env"), "API_KEY=[credential]")
		pids[pidOf(t, c)] = true
	}
	equal(t, "processes", len(pids), 2)
	s.g.AwaitLog("refused [credential]")
}
