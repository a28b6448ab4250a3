package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// This file has the quirks of servers that the official clients put up with.

// harmless are events that are no message, or a notification that cannot be read. None may reach a filtered stream.
var harmless = map[string]string{
	"a ping event":             "event: ping\ndata: ping private\n\n",
	"a keep-alive with JSON":   "event: keepalive\ndata: {\"id\":99,\"note\":\"private\"}\n\n",
	"an endpoint event":        "event: endpoint\ndata: /private\n\n",
	"a keep-alive as data":     "data: private\n\n",
	"an empty object":          "data: {}\n\n",
	"a cut notification":       gt.Event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"private`),
	"NaN in a notification":    gt.Event(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":NaN,"error":"private"}}`),
	"a notification's two ids": gt.Event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"id":1,"id":"private"}}`),
}

func TestAHarmlessEventDoesNotEndACall(t *testing.T) {
	for name, settings := range map[string]string{"pass": `url: "${UPSTREAM}"`, "held": held} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(settings))
			c := b.Caller(t, "dev-1", "acme")
			for name, event := range harmless {
				t.Run(name, func(t *testing.T) {
					b.onCalls(func(w http.ResponseWriter, r gt.Request) { gt.Emit(w, event+gt.Event(r.Reply(`{"content":[]}`))) })
					c.Tool("echo", `{}`).OK(t)
					lacks(t, c.Tool("jobs", `{}`).OK(t).Body, "private")
				})
			}
		})
	}
}

func TestAListInAnotherKindOfEventIsNotPassedOn(t *testing.T) {
	g := start(t, standard)
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		gt.Emit(w, "id: 4\nevent: result\ndata: "+r.Reply(toolList)+"\n\n")
	})
	equal(t, "the stream", g.Caller(t, "dev-1", "acme").Call("tools/list", `{}`).Body, "id: 4\nevent: result\n\n")
}

func TestAnUnreadableResponseEndsTheCallThoughTheStreamStaysOpen(t *testing.T) {
	g := start(t, standard)
	for _, data := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"payload":NaN}}`,
		`{"result":{"payload":"a "quote""},"jsonrpc":"2.0","id":1}`,
		`{"jsonrpc":"2.0","id":5,"method":"sampling/createMessage","params":{"payload":NaN}}`,
	} {
		feedOnce(g.Upstream).text <- gt.Event(data)
		answer := g.Caller(t, "dev-1", "acme").Tool("jobs", `{}`).Want(t, 200, -31502)
		lacks(t, answer.Body, "payload")
		holds(t, g.AwaitLog("request_id="+answer.RequestID()), "not valid JSON")
	}
	g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) { gt.Emit(w, "data: <html>\n\n") })
	g.Caller(t, "dev-1", "acme").Tool("jobs", `{}`).Want(t, 200, -31502)
}

func TestTextThatIsNotUnicodeIsMendedAndStillFiltered(t *testing.T) {
	g := start(t, standard)
	const result = "{\"structuredContent\":{\"payload\":\"top secret\",\"name\":\"caf\xe9 \\ud83d\",\"n\":12345678901234567890}}"
	for _, handler := range []gt.Handler{gt.Result(result), streaming(result)} {
		g.Upstream.Handle(handler)
		answer := g.Caller(t, "dev-1", "acme").Tool("jobs", `{}`).OK(t)
		holds(t, answer.Body, "caf\ufffd \ufffd", "12345678901234567890")
		lacks(t, answer.Body, "top secret")
	}
	// Mending makes these two keys one, which parsers would read differently.
	g.Upstream.Handle(gt.Result("{\"a\xe9\":1,\"a\xe8\":2}"))
	g.Caller(t, "dev-1", "acme").Tool("jobs", `{}`).Want(t, 502, -31502)
}

func TestAResponseIsMatchedInAnySpelling(t *testing.T) {
	onEveryBridge(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		for line, want := range map[string]string{
			`{"jsonrpc":"2.0","id":"$ID","result":{"text":"a"}}`:            "a",
			`{"jsonrpc":"2.0","id":$ID.0,"result":{"text":"b"}}`:            "b",
			`{"jsonrpc":"2.0","id":$ID,"result":{"text":"c"},"error":null}`: "c",
			"\ufeff" + `{"jsonrpc":"2.0","id":$ID,"result":{"text":"d"}}`:   "d",
			`{"result":{"text":"caf$LATIN1"},"jsonrpc":"2.0","id":$ID}`:     "caf\ufffd",
			`{"jsonrpc":"2.0","id":$ID,"result":{"text":"half \ud83d"}}`:    "half \ufffd",
		} {
			equal(t, line, c.Tool("echo", printing(line, `,"mute":true`)).OK(t).Message.Text("result", "text"), want)
		}
		const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"$ID","progress":1,"message":"quoted"}}`
		holds(t, c.Call("tools/call", `{"name":"echo","arguments":`+printing(progress, "")+`,"_meta":{"progressToken":"p"}}`).OK(t).Body, "quoted")
	})
}

func TestABrokenResponseIsAQuickBadGateway(t *testing.T) {
	onEveryBridge(t, func(t *testing.T, b bridge) {
		for _, line := range []string{`{"jsonrpc":"2.0","id":$ID,"result":{"private":NaN}}`, `{"result":{"private":1,},"jsonrpc":"2.0","id":"$ID"}`} {
			answer := b.Caller(t, "dev-1", "acme").Tool("echo", printing(line, `,"mute":true`)).Want(t, 502, -31502)
			holds(t, b.AwaitLog("request_id="+answer.RequestID()), "not valid JSON")
		}
		lacks(t, b.Log(), "private")
	})
}

func TestJunkThatSeemsToBeAResponseEndsItsCallAfterAGrace(t *testing.T) {
	for name, line := range map[string]string{
		"after other text":       `loading...{"jsonrpc":"2.0","id":$ID,"result":{}}`,
		"a raw quote":            `{"result":{"text":"5" disk"},"jsonrpc":"2.0","id":$ID}`,
		"Python's repr":          `{'jsonrpc': '2.0', 'id': $ID, 'result': {}}`,
		"no envelope":            `{"id":$ID,"result":{}}`,
		"after text, id last":    `done.{"result":{"text":"` + strings.Repeat("long ", 200) + `"},"id":$ID}`,
		"a raw newline, id last": `second line"}]},"id":$ID}`,
		"cut after the id":       `{"jsonrpc":"2.0","id":$ID`,
		"an indented id":         `  "id": $ID,`,
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(stdio))
			c := b.Caller(t, "dev-1", "acme")
			wait := inBackground(t, c, printing(line, `,"mute":true`))
			b.awaitJunk(t, c, 2) // the first is the toolbox's banner
			b.clock.Advance(2 * time.Second)
			wait().Want(t, 502, -31502)
			report(t, c, printing(line, "")) // as a debug print, the line does no harm
		})
	}
}

func TestAParseErrorWithoutAnIDEndsTheOnlyCall(t *testing.T) {
	b := startBridge(t, withUpstream(stdio))
	c := b.Caller(t, "dev-1", "acme")
	wait := inBackground(t, c, printing(`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"private"}}`, `,"mute":true`))
	holds(t, b.AwaitLog("names no request"), "-32700")
	b.clock.Advance(2 * time.Second)
	lacks(t, wait().Want(t, 502, -31502).Body+b.Log(), "private")
	report(t, c, `{"await":"notifications/cancelled"}`)
}

// awaitJunk returns once the gateway has logged so many lines of junk.
func (b bridge) awaitJunk(t *testing.T, c gt.Client, lines int) {
	t.Helper()
	for deadline := time.Now().Add(gt.Patience); strings.Count(b.Log(), "not JSON-RPC") < lines; report(t, c, `{}`) {
		if time.Now().After(deadline) {
			t.Fatalf("the log has fewer than %d lines about junk", lines)
		}
	}
}

func TestJunkThatOnlyMentionsAnIDDoesNotEndACall(t *testing.T) {
	b := startBridge(t, withUpstream(stdio))
	c := b.Caller(t, "dev-1", "acme")
	lines := []string{
		`got {"jsonrpc":"2.0","id":$ID,"method":"tools/call"}`,
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"unknown notification"}}`,
		`{"id":$ID,"level":"info"}`,
	}
	wait := inBackground(t, c, printing(strings.Join(lines, "\n"), `,"until":"job"`))
	b.awaitJunk(t, c, 3)
	b.clock.Advance(time.Minute)
	finish(t, c, "job")
	wait().OK(t)
}

func TestANotificationIsAcceptedWithAnyEmptyOrIdleBody(t *testing.T) {
	_, server, c := startOnWire(t)
	const chunked = "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
	for answer, kept := range map[string]bool{
		"HTTP/1.1 200 OK\r\n" + chunked:                                   true,
		"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n" + chunked: true,
		wireAnswer("text/plain", 2, "OK"):                                 false,
	} {
		server.answerWith(answer, false)
		equal(t, "the body", c.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).Want(t, 202, 0).Body, "")
		equal(t, "the connection is kept", server.keepsConnection(t, c), kept)
	}
}

func TestAToolThatRunsOnlyAsATaskIsNotListedThroughTheBridge(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.on("tools/list", gt.Result(`{"tools":[{"name":"jobs","execution":{"taskSupport":"required"}},{"name":"echo","execution":{"taskSupport":"optional"}}]}`))
	equal(t, "tools", b.Caller(t, "dev-1", "acme").Call("tools/list", `{}`).OK(t).Message.At("result", "tools"),
		`[{"name":"echo","execution":{"taskSupport":"optional"}}]`)
}

func TestAHeldSessionCarriesMCPApps(t *testing.T) {
	b := startBridge(t, withUpstream(held))
	b.Upstream.Handle(gt.Result(`{"protocolVersion":"2025-11-25","capabilities":{"extensions":{"io.modelcontextprotocol/ui":{},"io.modelcontextprotocol/tasks":{}}}}`))
	answer := b.Caller(t, "dev-1", "acme").Call("initialize", `{}`).OK(t)
	equal(t, "capabilities", answer.Message.At("result", "capabilities"), `{"extensions":{"io.modelcontextprotocol/ui":{}}}`)
}
