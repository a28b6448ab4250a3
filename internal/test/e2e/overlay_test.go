package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const passed = `url: "${UPSTREAM}"`

// handshakeOf asks what a client of version asks first, and returns the result.
func handshakeOf(t *testing.T, c gt.Client, version string) gt.JSON {
	t.Helper()
	method := "initialize"
	if version == gt.Modern {
		method = "server/discover"
	}
	return c.Speaking(version).Call(method, `{}`).OK(t).Message.At("result")
}

// asJSONAndSSE runs test in both eras, with an upstream that gives result in each form.
func asJSONAndSSE(t *testing.T, g *gt.Gateway, result string, test func(t *testing.T, version string)) {
	t.Helper()
	for form, handler := range map[string]gt.Handler{"JSON": gt.Result(result), "SSE": streaming(result)} {
		g.Upstream.Handle(handler)
		t.Run(form, func(t *testing.T) { inBothEras(t, test) })
	}
}

func TestInstructionsAreReplacedOrRemoved(t *testing.T) {
	for setting, want := range map[string]gt.JSON{
		``: `"be brief"`, `, instructions: "Say \"{tenant}\".\n"`: `"Say \"{tenant}\".\n"`, `, instructions: ""`: ``,
	} {
		t.Run("passed"+setting, func(t *testing.T) {
			g := start(t, withUpstream(passed+setting))
			asJSONAndSSE(t, g, greeting, func(t *testing.T, version string) {
				result := handshakeOf(t, g.Caller(t, "dev-1", "acme"), version)
				equal(t, "instructions", result.At("instructions"), want)
				equal(t, "server", result.Text("serverInfo", "name"), "toolbox")
			})
		})
		for kind, settings := range map[string]string{"held": held, "stdio": stdio} {
			t.Run(kind+setting, func(t *testing.T) {
				b := startBridge(t, withUpstream(settings+setting))
				inBothEras(t, func(t *testing.T, version string) {
					equal(t, "instructions", handshakeOf(t, b.Caller(t, "dev-1", "acme"), version).At("instructions"), want)
				})
			})
		}
	}
}

func TestInstructionsAreAddedToAHandshakeAndToNothingElse(t *testing.T) {
	g := start(t, withUpstream(passed+`, instructions: ours, output_schemas: false`))
	c := g.Caller(t, "dev-1", "acme")
	g.Upstream.Handle(gt.Result(`{"Instructions":"theirs"}`))
	equal(t, "the handshake", handshakeOf(t, c, gt.Legacy), `{"instructions":"ours"}`)

	const lookalike = `{"protocolVersion":"1","instructions":"data","tools":[{"name":"echo","outputSchema":{}}]}`
	g.Upstream.Handle(gt.Result(lookalike))
	for _, tool := range []string{"echo", "jobs"} { // the second has a filter
		equal(t, "the result of "+tool, c.Tool(tool, `{}`).Message.At("result"), lookalike)
	}
}

const (
	reworded = `, output_schemas: false, tools: {
    query: {name: find, description: Finds things., annotations: {readOnlyHint: true, title: Find}},
    jobs: {description: ""}, hidden_tool: {name: admin}}`
	serversTools = `{"tools":[{"name":"find","description":"shadowed"},{"name":"hidden_tool"},` +
		`{"name":"query","description":"old","annotations":{"readOnlyHint":false,"openWorldHint":false},"outputSchema":{"type":"object"},` +
		`"inputSchema":{"type":"object","properties":{"tenant_id":{},"q":{}}}},{"name":"jobs","description":"old","outputSchema":{},"x":1e400}],"nextCursor":"c"}`
	clientsTools = `[{"name":"find","description":"Finds things.","annotations":{"readOnlyHint":true,"openWorldHint":false,"title":"Find"},` +
		`"inputSchema":{"type":"object","properties":{"q":{}}}},{"name":"jobs","x":1e400}]`
)

func TestToolsAreListedAsTheFileWordsThem(t *testing.T) {
	g := start(t, withUpstream(passed+reworded))
	asJSONAndSSE(t, g, serversTools, func(t *testing.T, version string) {
		result := g.Caller(t, "dev-1", "acme").Speaking(version).Call("tools/list", `{}`).OK(t).Message.At("result")
		equal(t, "tools", result.At("tools"), clientsTools)
		equal(t, "cursor", result.Text("nextCursor"), "c")
	})
}

func TestOutputSchemasAreListedByDefault(t *testing.T) {
	g := start(t, withUpstream(passed+", instructions: ours, output_schemas: true"))
	g.Upstream.Handle(gt.Result(serversTools))
	holds(t, g.Caller(t, "dev-1", "acme").Call("tools/list", `{}`).Body, `"outputSchema":{"type":"object"}`)
}

func TestAResumedStreamIsRewordedUnderTheCurrentFile(t *testing.T) {
	g := start(t, withUpstream(passed+reworded+", instructions: first"))
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "s1")
	replay := feedOnce(g.Upstream)
	stream := c.With("Last-Event-Id", "3").Open(http.MethodGet, "")
	replayed := func(result string) string {
		replay.text <- "id: 4\n" + gt.Event(`{"jsonrpc":"2.0","id":1,"result":`+result+`}`)
		return stream.Until("\n\n")
	}
	holds(t, replayed(serversTools), clientsTools, "id: 4")
	holds(t, replayed(greeting), `"instructions":"first"`)
	holds(t, replayed(`{"content":[]}`), `"result":{"content":[]}`)

	replaceSettings(t, g, passed+", instructions: second")
	holds(t, replayed(greeting), `"instructions":"second"`)
	close(replay.text)
}

func replaceSettings(t *testing.T, g *gt.Gateway, settings string) {
	t.Helper()
	if err := os.WriteFile(g.File, []byte(withUpstream(settings)), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := g.Proxy.Reload(); err != nil {
		t.Fatal(err)
	}
}

func TestARenamedToolMeetsTheRulesOfItsOwnName(t *testing.T) {
	g := start(t, withUpstream(passed+reworded))
	inBothEras(t, func(t *testing.T, version string) {
		c := g.Caller(t, "dev-1", "acme").Speaking(version)
		g.Upstream.Handle(gt.Result(`{"tools":[]}`))
		answer := c.Tool("find", `{"q":1e400}`).OK(t)
		requests := g.Upstream.Take() // a modern call is preceded by a listing
		sent := requests[len(requests)-1]
		equal(t, "name", sent.Message.Text("params", "name"), "query")
		equal(t, "arguments", sent.Message.At("params", "arguments"), `{"q":1e400,"tenant_id":"acme"}`)
		equal(t, "Mcp-Name", sent.Header.Get("Mcp-Name"), map[string]string{gt.Modern: "query"}[version])
		equal(t, "audited name", g.Audit(answer.RequestID()).Name, "query")

		answer = c.Tool("find", `{"tenant_id":"globex"}`)
		denied(t, g, answer, "argument_pinned")
		lacks(t, answer.Body, "query")

		answer = c.With("Mcp-Name", "query").Tool("find", `{}`)
		denied(t, g, answer, "header_mismatch")
		equal(t, "audited name", g.Audit(answer.RequestID()).Name, "query")

		answer = c.Tool("admin", `{}`)
		denied(t, g, answer, "not_allowed")
		equal(t, "refusal", answer.Message.Text("error", "message"), "Unknown tool: admin")
		equal(t, "audited name", g.Audit(answer.RequestID()).Name, "hidden_tool")
	})
}

func TestTheOwnNameOfARenamedToolIsLikeNoToolAtAll(t *testing.T) {
	g := start(t, gt.Base+`
upstreams:
  main: {url: "${UPSTREAM}", tools: {wipe: {name: clear}}}
  plain: {url: "${UPSTREAM}"}
routes:
  - {path: /mcp, upstream: main, allow: {tools: "*", prompts: "*"}}
  - {path: /none, upstream: plain, allow: {tools: other}}
`)
	inBothEras(t, func(t *testing.T, version string) {
		c := g.Caller(t, "dev-1", "acme").Speaking(version)
		for _, name := range []string{"wipe", "WIPE", " wipe\n", "wıpe", "wipe\x00" + strings.Repeat("x", 300)} {
			got, want := c.Tool(name, `{}`), c.At("/none").Tool(name, `{}`)
			denied(t, g, got, "not_allowed")
			equal(t, "status", got.Status, want.Status)
			equal(t, "answer", got.Body, want.Body)
		}
		c.Call("prompts/get", `{"name":"wipe"}`).OK(t)
		equal(t, "a prompt of that name", g.Upstream.One(t).Message.Text("params", "name"), "wipe")
	})
	c := g.Caller(t, "dev-1", "acme")
	for body, reason := range map[string]string{
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"wipe"}}`:                       "not_allowed",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"n\u0061me":"w\u0069pe"}}`:      "not_allowed",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe","task":{}}}`:      "not_allowed",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"clear","Name":"wipe"}}`: "malformed",
		`[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe"}}]`:              "malformed",
	} {
		denied(t, g, c.Post(body), reason)
	}
}

func TestARenamedToolCanRunAsATask(t *testing.T) {
	g := start(t, withUpstream(passed+", tools: {echo: {name: say}}"))
	c := g.Caller(t, "dev-1", "acme")
	g.Upstream.Handle(gt.Result(`{"task":{"taskId":"t1"}}`))
	sealed := c.Call("tools/call", `{"name":"say","task":{}}`).OK(t).Message.At("result", "task", "taskId")
	equal(t, "params", g.Upstream.One(t).Message.At("params"), `{"name":"echo","task":{}}`)
	c.Call("tasks/get", `{"taskId":`+string(sealed)+`}`).OK(t)
	equal(t, "task", g.Upstream.One(t).Message.Text("params", "taskId"), "t1")
}

const swapped = gt.Base + `
upstreams:
  main: {url: "${UPSTREAM}", tools: {a: {name: b}, b: {name: a}}}
  own: {url: "${UPSTREAM}/own"}
routes:
  - {path: /mcp, upstream: main, dedicated: {globex: own}, allow: {tools: "*"}, confine: {tools: a, rate_limit: 1/h}}
`

func TestNamesCanBeSwappedAndRatesFollowTheTool(t *testing.T) {
	g := start(t, swapped)
	reached := func(c gt.Client, name string) string {
		c.Tool(name, `{}`).OK(t)
		return g.Upstream.One(t).Message.Text("params", "name")
	}
	c := g.Caller(t, "dev-1", "acme")
	equal(t, "b reaches", reached(c, "b"), "a")
	answer := c.Tool("b", `{}`)
	denied(t, g, answer, "rate_limited")
	equal(t, "audited name", g.Audit(answer.RequestID()).Name, "a")
	equal(t, "a reaches", reached(c, "a"), "b")
	equal(t, "on a dedicated upstream, b reaches", reached(g.Caller(t, "dev-1", "globex"), "b"), "b")
}

func TestRenamingWorksThroughABridgeAndRestartsNothing(t *testing.T) {
	for kind, settings := range map[string]string{"held": held, "stdio": stdio} {
		t.Run(kind, func(t *testing.T) {
			b := startBridge(t, withUpstream(settings))
			c := b.Caller(t, "dev-1", "acme")
			running := begin(c, "job")
			replaceSettings(t, b.Gateway, settings+", tools: {echo: {name: say, description: Says it.}}")
			c.Tool("say", `{"say":"job"}`).OK(t) // only the session that has the job can end it
			running.Finish().OK(t)
			inBothEras(t, func(t *testing.T, version string) {
				c := b.Caller(t, "dev-1", "acme").Speaking(version)
				equal(t, "tools", c.Call("tools/list", `{}`).Message.At("result", "tools"), `[{"name":"say","inputSchema":{},"description":"Says it."}]`)
				c.Tool("echo", `{"mark":"unsent"}`).Want(t, 200, -32602)
				told := c.Tool("say", `{"tell":true}`).OK(t).Message.At("result", "structuredContent")
				equal(t, "name", told.Text("got", "params", "name"), "echo")
				lacks(t, told.Text("seen"), "unsent")
			})
		})
	}
}
