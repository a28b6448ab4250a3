package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const cancelFirst = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`

func TestABareCallNeedsNoHandshake(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme").With("Mcp-Protocol-Version").With("Accept")
		for _, id := range []string{`9007199254740993`, `0`, `"1"`} {
			answer := c.Post(strings.Replace(echoCall, `"id":1`, "\n\"id\":\r\n"+id, 1)).OK(t)
			equal(t, "id", answer.Message.At("id"), gt.JSON(id))
			equal(t, "session", answer.Session(), "")
			equal(t, "resultType", answer.Message.At("result", "resultType"), "")
		}
		holds(t, report(t, c, "{\n\"n\":\r\n12345678901234567890}").At("got"), "12345678901234567890")
		seen := seenBy(t, c)
		equal(t, "handshakes", strings.Count(seen, `"initialize"`), 1)
		holds(t, seen, `"capabilities":{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}},`, "notifications/initialized")
	})
}

func TestTheBridgeAdvertisesOnlyWhatCrosses(t *testing.T) {
	const capabilities = `{"tools":{"listChanged":true},"resources":{"listChanged":true}}`
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		for asked, given := range map[string]string{"2025-06-18": "2025-06-18", "2031-01-01": gt.Legacy} {
			answer := c.Call("initialize", `{"protocolVersion":"`+asked+`","capabilities":{"sampling":{}}}`).OK(t)
			equal(t, "session", answer.Session(), "")
			equal(t, "result", answer.Message.At("result"), gt.JSON(`{"capabilities":`+capabilities+`,"instructions":"be brief",`+
				`"protocolVersion":"`+given+`","serverInfo":{"name":"toolbox","version":"1"}}`))
		}
		c.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).Want(t, 202, 0)
		c.Post(`{"jsonrpc":"2.0","id":2,"result":{"forged":true}}`).Want(t, 202, 0)
		c.Post(ping).OK(t)
		c.With("Accept", "application/json").Do(http.MethodGet, "").Want(t, 405, 0)
		c.Do(http.MethodDelete, "").Want(t, 405, 0)
		c.Call("logging/setLevel", `{"level":"debug"}`).Want(t, 200, -32601)
		c.Call("resources/subscribe", `{"uri":"docs://acme/a"}`).Want(t, 200, -32601)
		c.Call("tools/call", `{"name":"echo","task":{"ttl":1}}`).OK(t)

		modern := c.Speaking(gt.Modern)
		result := modern.Call("server/discover", `{}`).OK(t).Message.At("result")
		equal(t, "capabilities", result.At("capabilities"), capabilities)
		holds(t, result.At("supportedVersions"), gt.Modern, gt.Legacy)

		seen := seenBy(t, c)
		lacks(t, seen, "sampling", "forged", "setLevel", "subscri", "discover", "ttl")
		equal(t, "initialized", strings.Count(seen, "notifications/initialized"), 1)
	})
}

func TestModernClientsGetResultsOfTheirEra(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme").Speaking(gt.Modern)
		result := c.Tool("echo", `{}`).OK(t).Message.At("result")
		equal(t, "resultType", result.Text("resultType"), "complete")
		equal(t, "server", result.Text("_meta", "io.modelcontextprotocol/serverInfo", "name"), "toolbox")
		lacks(t, result.At("structuredContent", "got"), gt.Modern)
		holds(t, c.Call("tools/list", `{}`).OK(t).Message, `"resultType":"complete"`, `"cacheScope":"private"`, `"ttlMs":0`)
		c.Call("resources/read", `{"uri":"docs://acme/a"}`).Want(t, 200, -32602)
		c.Speaking(gt.Legacy).Call("resources/read", `{"uri":"docs://acme/a"}`).Want(t, 200, -32002)
		c.Call("prompts/list", `{}`).Want(t, 404, -32601)
		for code, status := range map[int]int{-32021: 400, -32601: 200} {
			failure := fmt.Sprintf(`{"jsonrpc":"2.0","id":$ID,"error":{"code":%d,"message":"no sampling"}}`, code)
			c.Tool("echo", printing(failure, `,"mute":true`)).Want(t, status, code)
		}
		c.Speaking("2031-01-01").Tool("echo", `{}`).Want(t, 400, -32022)
		c.Post(echoCall).Want(t, 400, -32020)
	})
}

func TestPolicyFiltersAndAuditHoldThroughTheBridge(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		inBothEras(t, func(t *testing.T, version string) {
			c := b.Caller(t, "dev-1", "acme").Speaking(version)
			equal(t, "tools", c.Call("tools/list", `{}`).OK(t).Message.At("result", "tools"), gt.JSON(shownList).At("tools"))
			refused := c.Tool("hidden_tool", `{}`).Want(t, 200, -32602)
			equal(t, "decision", b.Audit(refused.RequestID()).Decision, "deny")
			equal(t, "isError", c.Tool("query", `{"tenant_id":"globex"}`).Message.At("result", "isError"), "true")
			lacks(t, seenBy(t, c), "hidden_tool", "globex")

			pinned := c.Tool("query", `{}`).OK(t)
			equal(t, "pin", pinned.Message.Text("result", "structuredContent", "got", "params", "arguments", "tenant_id"), "acme")
			line := b.Audit(pinned.RequestID())
			equal(t, "audit", fmt.Sprintf("%s %s %s %s %s %d", line.Subject, line.Tenant, line.Name, line.Decision, line.Upstream, line.Status),
				"dev-1 acme query allow main 200")

			for _, meta := range []string{`{}`, `{"progressToken":1}`} { // as JSON, and as a stream
				redacted := c.Call("tools/call", `{"name":"jobs","_meta":`+meta+`}`).OK(t)
				equal(t, "payload", redacted.Message.Text("result", "structuredContent", "payload"), "[redacted]")
				lacks(t, redacted.Body, "top secret")
			}
		})
	})
}

func TestFiftyCallersWithOneIDEachGetTheirOwnAnswer(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		var callers []gt.Client
		var streams []*gt.Stream
		for i := range 50 {
			c := b.Caller(t, fmt.Sprint("dev-", i), "acme").Speaking([]string{gt.Legacy, gt.Modern}[i%2])
			callers, streams = append(callers, c), append(streams, begin(c, fmt.Sprint("job-", i)))
		}
		for i := range callers {
			finish(t, callers[i*7%50], fmt.Sprint("job-", i*7%50))
		}
		pids := map[gt.JSON]bool{}
		for i, stream := range streams {
			answer := stream.Finish().OK(t)
			result := answer.Message.At("result", "structuredContent")
			equal(t, "id", answer.Message.At("id"), "1")
			equal(t, "whose", result.Text("got", "params", "arguments", "until"), fmt.Sprint("job-", i))
			lacks(t, answer.Body, "notifications/progress")
			pids[result.At("pid")] = true
		}
		equal(t, "processes", len(pids), 1)
	})
}

func TestProgressComesUnderTheClientsOwnToken(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		call := func(c gt.Client, token, arguments string) string {
			return c.Call("tools/call", `{"name":"echo","arguments":`+arguments+`,"_meta":{"progressToken":`+token+`}}`).OK(t).Body
		}
		holds(t, call(c, `"mine"`, `{}`), `"params":{"progressToken":"mine","progress":1`)
		lacks(t, call(c.With("Accept", "application/json"), `"mine"`, `{}`), "notifications/progress")
		lacks(t, call(c, `"`+strings.Repeat("x", 2000)+`"`, `{}`), "notifications/progress")
		large := `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$ID,"message":"` + strings.Repeat("x", 20_000) + `"}}`
		lacks(t, call(c, `"mine"`, printing(large, "")), `"message":"xxx`)
	})
}

func TestNotificationsAndRequestsOfTheServerReachNoClient(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		stream := begin(c, "job")
		for _, line := range []string{
			`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"private"}}`,
			`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p","message":"private"}}`,
			`{"jsonrpc":"2.0","id":2,"method":"sampling/createMessage","params":{"data":"private"}}`,
		} {
			equal(t, "type", c.Tool("echo", printing(line, "")).OK(t).Header.Get("Content-Type"), "application/json")
		}
		report(t, c, `{"await":"no client can be asked"}`)
		finish(t, c, "job")
		lacks(t, stream.Finish().OK(t).Body, "private")
	})
}

func TestACallerCancelsOnlyTheirOwnCall(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c, colleague := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-2", "acme")
		theirs := begin(colleague, "theirs")
		for _, other := range []gt.Client{c, b.Caller(t, "dev-2", "globex")} {
			for _, id := range []string{"1", "2"} { // the client's id, and the session's
				other.Post(strings.Replace(cancelFirst, ":1", ":"+id, 1)).Want(t, 202, 0)
			}
		}
		mine := begin(c, "mine")
		c.Post(cancelFirst).Want(t, 202, 0)
		mine.Finish().Want(t, 200, -32800)
		report(t, c, `{"await":"notifications/cancelled"}`)
		finish(t, colleague, "theirs")
		theirs.Finish().OK(t)

		seen := seenBy(t, c)
		equal(t, "cancellations", strings.Count(seen, `"requestId"`), 1)
		for line := range strings.Lines(seen) {
			if strings.Contains(line, `"until":"mine"`) {
				holds(t, seen, `"requestId":`+string(gt.JSON(line).At("id"))+`}`)
			}
		}
	})
}

func TestACancellationThatFitsTwoCallsEndsNeither(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		first, second := begin(c, "job"), begin(c, "job")
		c.Post(cancelFirst).Want(t, 202, 0)
		finish(t, c, "job")
		first.Finish().OK(t)
		second.Finish().OK(t)
	})
}

func TestHangingUpCancelsOnlyInTheModernEra(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		for _, version := range []string{gt.Legacy, gt.Modern} {
			stream := begin(c.Speaking(version), "job")
			stream.Close()
			b.Audit(stream.Header.Get("X-Request-Id"))
		}
		report(t, c, `{"await":"\"requestId\":3}"}`) // after the handshake and the legacy call
		equal(t, "cancellations", strings.Count(seenBy(t, c), "notifications/cancelled"), 1)
		finish(t, c, "job")
	})
}

func TestHangingUpIsNoWayAroundATenantsCap(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		c := b.Caller(t, "dev-1", "acme")
		for range 32 + 1 {
			stream := begin(c, "job")
			stream.Close()
			b.Audit(stream.Header.Get("X-Request-Id"))
		}
		report(t, c, `{"await":"notifications/cancelled"}`)
		equal(t, "cancellations", strings.Count(seenBy(t, c), `"method":"notifications/cancelled"`), 1)
		finish(t, c, "job")
	})
}

func TestAResponseThatIsNoResultIsABadGateway(t *testing.T) {
	onBothBridges(t, func(t *testing.T, b bridge) {
		inBothEras(t, func(t *testing.T, version string) {
			c := b.Caller(t, "dev-1", "acme").Speaking(version)
			for _, rest := range []string{`"result":"junk"`, `"error":"junk"`, `"result":{},"result":{}`, `"junk":1`} {
				c.Tool("echo", printing(`{"jsonrpc":"2.0","id":$ID,`+rest+`}`, `,"mute":true`)).Want(t, 502, -31502)
			}
			report(t, c, `{}`)
		})
	})
}
