package e2e

import (
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const guarded = standard + `
  - {path: /ops, upstream: main, tenants: ops, allow: [{tools: echo}]}
  - {path: /scoped, upstream: main, scopes: [mcp:read, mcp:write], allow: [{tools: echo}]}
blocked: {subjects: banned}
limits: {body: 8KiB}
`

func TestEachRefusalHasItsAnswerAndStopsAtTheGateway(t *testing.T) {
	g := start(t, guarded)
	inBothEras(t, func(t *testing.T, version string) {
		c := g.Caller(t, "dev-1", "acme").Speaking(version)
		with := func(claims provider.Claims) gt.Client {
			return g.Bearer(t, g.Provider.Token(claims)).Speaking(version)
		}
		unauthorized, noMethod := -32001, 200
		if version == gt.Modern {
			unauthorized, noMethod = -31401, 404
		}
		const echo = `"method":"tools/call","params":{"name":"echo"}`
		for _, row := range []struct {
			name         string
			client       gt.Client
			rest         string // of the message, after its id
			status, code int
			reason       string
		}{
			{"no credentials", c.With("Authorization"), echo, 401, unauthorized, "token_missing"},
			{"a bad token", c.With("Authorization", "Bearer nonsense"), echo, 401, unauthorized, "token_invalid"},
			{"an expired token", with(provider.Claims{"sub": "dev-1", "tenant": "acme", "exp": 1000}), echo, 401, unauthorized, "token_expired"},
			{"no tenant", with(provider.Claims{"sub": "dev-1"}), echo, 403, -31403, "no_tenant"},
			{"blocked", with(provider.Claims{"sub": "banned", "tenant": "acme"}), echo, 403, -31403, "blocked"},
			{"a tenant that is not admitted", c.At("/ops"), echo, 403, -31403, "tenant_not_admitted"},
			{"a foreign origin", c.With("Origin", "https://elsewhere.example"), echo, 403, -31403, "origin_not_allowed"},
			{"a missing scope", c.At("/scoped"), echo, 403, -31403, "scope_missing"},
			{"a tool", c, `"method":"tools/call","params":{"name":"hidden_tool"}`, 200, -32602, "not_allowed"},
			{"a prompt", c, `"method":"prompts/get","params":{"name":"other"}`, 200, -32602, "not_allowed"},
			{"a resource", c, `"method":"resources/read","params":{"uri":"docs://globex/a"}`, 200, -32602, "not_allowed"},
			{"a climbing URI", c, `"method":"resources/read","params":{"uri":"docs://acme/../globex/a"}`, 200, -32602, "unsafe_uri"},
			{"a subscription", c, `"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["docs://globex/a"]}}`, 200, -32602, "not_allowed"},
			{"a completion", c, `"method":"completion/complete","params":{"ref":{"type":"ref/prompt","name":"other"},"argument":{"name":"a","value":""}}`, 200, -32602, "not_allowed"},
			{"a tool's argument", c, `"method":"tools/call","params":{"name":"query","arguments":{"tenant_id":"globex"}}`, 200, 0, "argument_pinned"},
			{"a prompt's argument", c, `"method":"prompts/get","params":{"name":"review","arguments":{"tenant_id":"globex"}}`, 200, -32602, "argument_pinned"},
			{"an unknown method", c, `"method":"admin/reset"`, noMethod, -32601, "method_not_allowed"},
			{"a method in other case", c, `"method":"Tools/Call","params":{"name":"echo"}`, noMethod, -32601, "method_not_allowed"},
			{"name twice", c, `"method":"tools/call","params":{"name":"echo","name":"hidden_tool"}`, 400, -32600, "malformed"},
			{"name twice by an escape", c, `"method":"tools/call","params":{"name":"echo","n\u0061me":"hidden_tool"}`, 400, -32600, "malformed"},
			{"name and Name", c, `"method":"tools/call","params":{"name":"echo","Name":"hidden_tool"}`, 400, -32600, "malformed"},
			{"params and paramſ", c, echo + `,"paramſ":{"name":"hidden_tool"}`, 400, -32600, "malformed"},
			{"a pinned argument in other case", c, `"method":"tools/call","params":{"name":"query","Arguments":{"tenant_id":"globex"}}`, 400, -32600, "malformed"},
			{"Mcp-Name against the body", c.With("Mcp-Name", "hidden_tool"), echo, 400, -32020, "header_mismatch"},
			{"Mcp-Name twice", c.With("Mcp-Name", "echo", "hidden_tool"), echo, 400, -32020, "header_mismatch"},
			{"Mcp-Method against the body", c.With("Mcp-Method", "ping"), echo, 400, -32020, "header_mismatch"},
			{"the version against the body", c, `"method":"ping","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2025-06-18"}}`, 400, -32020, "header_mismatch"},
			{"not JSON", c.With("Content-Type", "text/plain"), echo, 415, -32600, "unsupported_media_type"},
			{"not UTF-8", c.With("Content-Type", "application/json; charset=utf-16"), echo, 415, -32600, "unsupported_media_type"},
			{"compressed", c.With("Content-Encoding", "gzip"), echo, 415, -32600, "unsupported_media_type"},
		} {
			t.Run(row.name, func(t *testing.T) {
				var answer gt.Answer
				for _, id := range []string{`9007199254740993`, `0`, `"1"`} {
					answer = row.client.Post(`{"jsonrpc":"2.0","id":`+id+`,`+row.rest+`}`).Want(t, row.status, row.code)
					equal(t, "the id", string(answer.Message.At("id")), id)
				}
				denied(t, g, answer, row.reason)
			})
		}
	})
}

func TestWhatIsNotOneMessageIsRefused(t *testing.T) {
	g := start(t, guarded)
	inBothEras(t, func(t *testing.T, version string) {
		c := g.Caller(t, "dev-1", "acme").Speaking(version)
		for name, row := range map[string]struct {
			body         string
			status, code int
		}{
			"a batch after whitespace": {" \r\n\t[" + echoCall + "]", 400, -32600},
			"nothing":                  {"", 400, -32700},
			"half a message":           {echoCall[:30], 400, -32700},
			"two messages":             {ping + echoCall, 400, -32700},
			"invalid UTF-8":            {strings.Replace(echoCall, "{}", "{\"a\":\"\xff\"}", 1), 400, -32700},
			"an id that is an object":  {`{"jsonrpc":"2.0","id":{},"method":"ping"}`, 400, -32600},
			"deep nesting":             {strings.Replace(echoCall, "{}", strings.Repeat(`{"a":`, 1000)+"1"+strings.Repeat("}", 1000), 1), 400, -32600},
			"a call without an id":     {`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"hidden_tool"}}`, 200, -32602},
			"one byte too large":       {ping + strings.Repeat(" ", 8<<10+1-len(ping)), 413, -32600},
		} {
			t.Run(name, func(t *testing.T) {
				c.Post(row.body).Want(t, row.status, row.code)
				g.Upstream.None(t)
			})
		}
		c.With("Content-Type", "Application/JSON; charset=UTF-8").Post(ping + strings.Repeat(" ", 8<<10-len(ping))).OK(t)
		g.Upstream.One(t)
	})
}

func TestAHiddenToolLooksLikeOneThatDoesNotExist(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme")
	equal(t, "the answer", strings.ReplaceAll(c.Tool("hidden_tool", `{}`).Body, "hidden_tool", "absent"), c.Tool("absent", `{}`).Body)
}

func TestARefusedArgumentIsAResultThatTheModelCanRead(t *testing.T) {
	g := start(t, standard)
	inBothEras(t, func(t *testing.T, version string) {
		result := g.Caller(t, "dev-1", "acme").Speaking(version).Tool("query", `{"tenant_id":"globex"}`).Message.At("result")
		equal(t, "isError", result.At("isError"), "true")
		equal(t, "has resultType", result.Text("resultType") == "complete", version == gt.Modern)
		holds(t, result.At("content"), "tenant_id")
		lacks(t, result, "globex")
		g.Upstream.None(t)
	})
}

func TestAnEmptyAllowListAllowsNothing(t *testing.T) {
	g := start(t, standard+"  - {path: /closed, upstream: main, allow: []}\n")
	c := g.Caller(t, "dev-1", "acme", "admin").At("/closed")
	denied(t, g, c.Tool("echo", `{}`).Want(t, 200, -32602), "not_allowed")
	g.Upstream.Handle(gt.Result(toolList))
	equal(t, "the list", c.Call("tools/list", `{}`).Message.At("result", "tools"), "[]")
}

func TestAFailingUpstreamIsABadGatewayThatNamesNoAddress(t *testing.T) {
	g := start(t, standard)
	elsewhere := gt.StartUpstream(t)
	failures := map[string]gt.Handler{
		"a redirect":    answering(307, "", "Location", elsewhere.URL),
		"a 401":         answering(401, `{}`, "WWW-Authenticate", `Bearer realm="`+g.Upstream.URL+`"`),
		"an error page": answering(500, "cannot reach "+elsewhere.URL, "Content-Type", "text/html"),
		"a page":        answering(200, "<p>"+elsewhere.URL, "Content-Type", "text/html"),
		"a hang-up":     func(http.ResponseWriter, gt.Request) { panic(http.ErrAbortHandler) },
	}
	check := func(t *testing.T, version string) {
		answer := g.Caller(t, "dev-1", "acme").Speaking(version).Tool("echo", `{}`).Want(t, 502, -31502)
		equal(t, "the id", answer.Message.At("id"), "1")
		lacks(t, answer.Body+answer.Header.Get("Location")+answer.Header.Get("WWW-Authenticate"), "127.0.0.1")
		equal(t, "the audited status", g.Audit(answer.RequestID()).Status, 502)
	}
	for name, handler := range failures {
		g.Upstream.Handle(handler)
		t.Run(name, func(t *testing.T) { inBothEras(t, check) })
		equal(t, name+": calls that arrived", len(g.Upstream.Take()), 2)
	}
	elsewhere.None(t)
	g.Upstream.Close()
	t.Run("down", func(t *testing.T) { inBothEras(t, check) })
}

func TestAnUpstreamsOwnErrorIsRelayedWhole(t *testing.T) {
	g := start(t, standard)
	const body = `{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"unsupported","data":{"supported":["2025-11-25"]}}}`
	for _, status := range []int{400, 429, 500} {
		g.Upstream.Handle(answering(status, body, "Retry-After", "7"))
		answer := g.Caller(t, "dev-1", "acme").Speaking(gt.Modern).Call("server/discover", `{}`).Want(t, status, -32022)
		equal(t, "the body", answer.Body, body)
		equal(t, "Retry-After", answer.Header.Get("Retry-After"), "7")
	}
}
