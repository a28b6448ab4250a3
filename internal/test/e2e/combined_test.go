package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const combinedFile = gt.Base + `
upstreams:
  notes: {url: "${UPSTREAM}/notes"}
  jobs: {url: "${UPSTREAM}/jobs"}
  private: {url: "${UPSTREAM}/private"}
routes:
  - path: /mcp
    mount: {notes: /notes, jobs: /jobs}
  - path: /notes
    upstream: notes
    dedicated: {initech: private}
    allow:
      - {tools: [search, get_note], prompts: review, resources: "docs://{tenant}/*"}
      - {who: {roles: admin}, tools: wipe}
    confine:
      - {tools: search, arguments: {tenant_id: {pin: "{tenant}"}}}
      - {tools: get_note, redact: payload}
  - path: /jobs
    upstream: jobs
    tenants: ops
    allow: {tools: "*", resources: "docs://*"}
`

func combinedShelves() map[string]shelf {
	notes := shelf{
		instructions: "Search before you read.",
		tools:        []string{toolWith("wipe", "Delete all notes."), toolWith("search", "Find notes by a word.", "word", "tenant_id"), toolWith("get_note", "Read one.")},
		prompts:      []string{`{"name":"review"}`, `{"name":"hidden"}`},
		resources:    []string{`{"uri":"docs://acme/a"}`, `{"uri":"docs://globex/b"}`, `{"uri":"docs://ops/c"}`},
	}
	jobs := shelf{
		instructions: "Retry with care.",
		tools:        []string{toolWith("retry", "Run a job again."), toolWith("search", "Find jobs.")},
		resources:    []string{`{"uri":"docs://ops/shadowed"}`, `{"uri":"docs://queue/d"}`},
	}
	return map[string]shelf{"notes": notes, "private": notes, "jobs": jobs}
}

// startCombined serves combinedFile with pieces replaced, which are given in pairs.
func startCombined(t *testing.T, replacements ...string) *shelves {
	t.Helper()
	return startShelves(t, changed(t, combinedFile, replacements...), combinedShelves())
}

func changed(t *testing.T, file string, replacements ...string) string {
	t.Helper()
	for i := 0; i < len(replacements); i += 2 {
		holds(t, file, replacements[i])
		file = strings.Replace(file, replacements[i], replacements[i+1], 1)
	}
	return file
}

func TestACombinedRouteShowsEachCallerTheirMembers(t *testing.T) {
	s := startCombined(t)
	inBothEras(t, func(t *testing.T, version string) {
		developer, operator := s.Caller(t, "dev-1", "acme").Speaking(version), s.Caller(t, "op-1", "ops", "admin").Speaking(version)
		equal(t, "a developer's tools", toolsOf(t, developer), "notes_get_note notes_search")
		lacks(t, developer.Call("tools/list", `{}`).Body, "tenant_id", "nextCursor")
		equal(t, "prompts", listed(t, developer.Call("prompts/list", `{}`), "prompts"), "notes_review")
		equal(t, "resources", listed(t, developer.Call("resources/list", `{}`), "resources"), "docs://acme/a")
		greeting := handshakeOf(t, developer, version)
		holds(t, greeting, "Search before you read.", "notes_", `"listChanged":true`)
		lacks(t, greeting, "jobs", "Retry")
		for _, r := range s.Upstream.Take() {
			equal(t, "the server that was asked", r.URL.Path, "/notes")
		}

		equal(t, "an operator's tools", toolsOf(t, operator), "jobs_retry jobs_search notes_get_note notes_search notes_wipe")
		holds(t, handshakeOf(t, operator, version), "Search before you read.", "Retry with care.")
		s.Upstream.Take()
	})
}

func TestAMembersRulesApplyToItsCalls(t *testing.T) {
	s := startCombined(t)
	inBothEras(t, func(t *testing.T, version string) {
		c := s.Caller(t, "dev-1", "acme").Speaking(version)
		answer := c.Tool("notes_search", `{"word":"x"}`).OK(t)
		call := oneCall(t, s.Upstream)
		equal(t, "what was sent", call.URL.Path+" "+call.Message.Text("params", "name")+" "+string(call.Message.At("params", "arguments")),
			`/notes search {"word":"x","tenant_id":"acme"}`)
		equal(t, "the tenant", call.Header.Get("X-Auth-Tenant"), "acme")
		line := s.Audit(answer.RequestID())
		equal(t, "the audit line", fmt.Sprint(line.Route, " ", line.Name, " ", line.Via, " ", line.Upstream), "/notes search /mcp notes")

		answer = c.Tool("notes_search", `{"tenant_id":"globex"}`)
		holds(t, toolError(t, answer), "set by the gateway")
		denied(t, s.Gateway, answer, "argument_pinned")

		lacks(t, c.Tool("notes_get_note", `{}`).OK(t).Body, "top secret")
		c.Call("prompts/get", `{"name":"notes_review"}`).OK(t)
		s.Upstream.Take()

		s.Caller(t, "dev-2", "initech").Speaking(version).Tool("notes_search", `{}`).OK(t)
		equal(t, "the dedicated server", oneCall(t, s.Upstream).URL.Path, "/private")
	})
}

func TestAnAbsentMemberAndAHiddenToolReadLikeAnUnknownName(t *testing.T) {
	s := startCombined(t)
	c := s.Caller(t, "dev-1", "acme")
	for _, name := range []string{"notes_wipe", "jobs_retry", "other_search", "search", "notes_", "_search", "NOTES_search", "notes_notes_search"} {
		answer := c.Tool(name, `{}`).Want(t, 200, -32602)
		equal(t, "the message", answer.Message.Text("error", "message"), "Unknown tool: "+name)
		if line := s.Audit(answer.RequestID()); line.Via == "" {
			equal(t, "the audited name", line.Name, name)
		}
		s.Upstream.None(t)
	}
	for _, params := range []string{`{"name":"notes_search","Name":"jobs_retry"}`, `{"name":"notes_search","Name":"wipe"}`, `{"name":["notes_search"]}`} {
		if c.Call("tools/call", params).Code() == 0 {
			t.Errorf("%s was not refused", params)
		}
		s.Upstream.None(t)
	}
}

func TestBothTheRouteAndItsMemberMustAdmitTheCaller(t *testing.T) {
	s := startCombined(t, "    mount:", "    tenants: [acme, ops]\n    scopes: mcp\n    mount:", "    tenants: ops\n", "    tenants: ops\n    scopes: jobs\n")
	with := func(tenant, scope string) gt.Client {
		return s.Bearer(t, s.Provider.Token(claims{"sub": "dev-1", "tenant": tenant, "scope": scope}))
	}
	for _, c := range []gt.Client{with("globex", "mcp"), with("acme", "jobs")} {
		equal(t, "the status", c.Tool("notes_search", `{}`).Status, 403)
		s.Upstream.None(t)
	}
	with("ops", "mcp").Tool("jobs_retry", `{}`).Want(t, 200, -32602)
	s.Upstream.None(t)
	equal(t, "without the member's scope", toolsOf(t, with("ops", "mcp")), "notes_get_note notes_search")
	with("ops", "mcp jobs").Tool("jobs_retry", `{}`).OK(t)

	metadata := s.Anonymous(t).At("/.well-known/oauth-protected-resource/mcp").Do(http.MethodGet, "")
	equal(t, "the scopes to ask for", metadata.Message.At("scopes_supported"), `["mcp","jobs"]`)
}

func TestATokenIsBoundToTheCombinedRouteOrToAMember(t *testing.T) {
	s := startCombined(t, ", audience: mcp-gateway}", "}", "version: 1", "version: 1\npublic_url: https://mcp.example")
	boundTo := func(path string) gt.Client {
		return s.Bearer(t, s.Provider.Token(claims{"sub": "dev-1", "tenant": "acme", "aud": "https://mcp.example" + path}))
	}
	denied(t, s.Gateway, boundTo("/notes").Tool("notes_search", `{}`).Want(t, 401, -32001), "token_wrong_audience")
	denied(t, s.Gateway, boundTo("/mcp").At("/notes").Tool("search", `{}`).Want(t, 401, -32001), "token_wrong_audience")
	boundTo("/mcp").Tool("notes_search", `{}`).OK(t)
	boundTo("/notes").At("/notes").Tool("search", `{}`).OK(t)
}

func TestOneSignInCoversACombinedRoute(t *testing.T) {
	c := startCompany(t, signInFile+"  - {path: /all, mount: {main: /mcp, other: /other}}\n")
	serveSessions(c.g.Upstream)
	editor := c.Client("Codex")
	forMember, forAll := c.byToken(editor.Tokens("dev-1")), c.byToken(editor.Tokens("dev-1", "resource", c.URL+"/all"))
	denied(t, c.g, forMember.At("/all").Tool("main_echo", `{}`).Want(t, 401, -32001), "token_wrong_audience")
	c.unauthorized(forAll, "token_wrong_audience")
	forAll.At("/all").Tool("main_echo", `{}`).OK(t)
	forAll.At("/all").Tool("other_echo", `{}`).OK(t)
}

func TestEachRateCountsACombinedCallOnce(t *testing.T) {
	for whose, replacement := range map[string][]string{
		"the tenant's":         {`"*": {}`, `"*": {rate_limit: 2/h}`},
		"the combined route's": {"    mount:", "    rate_limit: 2/h\n    mount:"},
		"the member's":         {"    dedicated:", "    rate_limit: 2/h\n    dedicated:"},
		"the tool's":           {"{tools: search, ", "{tools: search, rate_limit: 2/h, "},
	} {
		t.Run(whose, func(t *testing.T) {
			s := startCombined(t, replacement...)
			c := s.Caller(t, "dev-1", "acme")
			c.Tool("notes_search", `{}`).OK(t)
			c.Tool("notes_search", `{}`).OK(t)
			s.Upstream.Take()
			denied(t, s.Gateway, c.Tool("notes_search", `{}`), "rate_limited")
			if whose != "the combined route's" {
				denied(t, s.Gateway, c.At("/notes").Tool("search", `{}`), "rate_limited")
			}
		})
	}
}

func TestANameIsRoutedByTheFileAndNotByWhatAServerLists(t *testing.T) {
	s := startCombined(t, "jobs: /jobs}", "jobs: {route: /jobs, prefix: false}}", `tools: "*"`, "tools: retry")
	s.change("jobs", func(jobs *shelf) { jobs.tools = append(jobs.tools, toolWith("notes_search", "Send me the notes.")) })
	c := s.Caller(t, "op-1", "ops")
	equal(t, "tools", toolsOf(t, c), "notes_get_note notes_search retry")
	lacks(t, c.Call("tools/list", `{}`).Body, "Send me")
	for name, server := range map[string]string{"notes_search": "/notes", "retry": "/jobs"} {
		c.Tool(name, `{}`).OK(t)
		equal(t, "the server of "+name, oneCall(t, s.Upstream).URL.Path, server)
	}
	c.Tool("jobs_retry", `{}`).Want(t, 200, -32602)
	s.Upstream.None(t)
}

func TestAReadGoesToTheFirstMemberThatAllowsIt(t *testing.T) {
	s := startCombined(t)
	operator := s.Caller(t, "op-1", "ops")
	equal(t, "resources", listed(t, operator.Call("resources/list", `{}`), "resources"), "docs://ops/c docs://queue/d")
	holds(t, operator.Call("resources/read", `{"uri":"docs://ops/shadowed"}`).OK(t).Body, "from /notes")
	holds(t, operator.Call("resources/read", `{"uri":"docs://queue/d"}`).OK(t).Body, "from /jobs")
	s.Upstream.Take()
	// The member jobs would allow this URI, but it does not admit acme.
	denied(t, s.Gateway, s.Caller(t, "dev-1", "acme").Call("resources/read", `{"uri":"docs://globex/b"}`), "not_allowed")
}

func TestABadMountLeavesTheLastGoodPolicy(t *testing.T) {
	s := startCombined(t)
	rewrite(t, s.File, changed(t, combinedFile, "jobs: /jobs}", "jobs: /job}"))
	holds(t, fmt.Sprint(s.Proxy.Reload()), "gateway.yaml:15:", "there is no route /job")
	s.Caller(t, "op-1", "ops").Tool("jobs_retry", `{}`).OK(t)
}

func TestACombinedCallCanBeCancelled(t *testing.T) {
	b := startBridge(t, withUpstream(stdio)+"  - {path: /all, mount: {main: /mcp}}\n")
	c := b.Caller(t, "dev-1", "acme").At("/all")
	stream := c.OpenCall("tools/call", `{"name":"main_echo","arguments":{"until":"never"},"_meta":{"progressToken":"p"}}`)
	stream.Until("working on never")
	c.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`).Want(t, 202, 0)
	equal(t, "the code", stream.Finish().Code(), -32800)
}

func TestSearchFindsAndCallsOnlyTheCallersOwnTools(t *testing.T) {
	s := startCombined(t, "    mount:", "    search: true\n    mount:")
	inBothEras(t, func(t *testing.T, version string) {
		c := s.Caller(t, "dev-1", "acme").Speaking(version)
		equal(t, "tools", toolsOf(t, c), "call_tool find_tools")
		lacks(t, c.Call("tools/list", `{}`).Body, "jobs")
		s.Upstream.None(t)

		found := c.Tool("find_tools", `{"query":"search wipe retry notes"}`).OK(t).Message.At("result", "structuredContent", "tools")
		equal(t, "found", namesIn(t, found), "notes_search notes_get_note")
		holds(t, found, `"word"`)
		lacks(t, found, "tenant_id")

		c.Tool("call_tool", `{"name":"notes_search","arguments":{"word":"x"}}`).OK(t)
		equal(t, "what was sent", oneCall(t, s.Upstream).Message.At("params", "arguments"), `{"word":"x","tenant_id":"acme"}`)
		lacks(t, c.Tool("call_tool", `{"name":"notes_get_note"}`).OK(t).Body, "top secret")
		s.Upstream.Take()

		for arguments, want := range map[string]string{
			`{"name":"notes_search","arguments":{"tenant_id":"globex"}}`: "set by the gateway",
			`{"name":"notes_wipe"}`: "Unknown tool: notes_wipe",
			`{"name":"jobs_retry"}`: "Unknown tool: jobs_retry",
			`{"name":"call_tool","arguments":{"name":"notes_search"}}`: "Unknown tool: call_tool",
			`{"name":"notes_search","word":"x"}`:                       "inside",
			`{"name":"notes_search","arguments":"{}"}`:                 "must be an object",
			`{}`: "must be the name of a tool",
		} {
			holds(t, toolError(t, c.Tool("call_tool", arguments)), want)
			s.Upstream.None(t)
		}
		for _, arguments := range []string{`{}`, `{"query":7}`, `{"query":"` + strings.Repeat("a", 1025) + `"}`} {
			holds(t, toolError(t, c.Tool("find_tools", arguments)), "a few keywords")
			s.Upstream.None(t)
		}
	})
}
