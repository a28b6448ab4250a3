package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// reworked runs handler, and lets send pass on the body that it made.
func reworked(handler gt.Handler, send func(http.ResponseWriter, []byte)) gt.Handler {
	return func(w http.ResponseWriter, r gt.Request) {
		made := httptest.NewRecorder()
		handler(made, r)
		w.Header().Set("Content-Type", made.Header().Get("Content-Type"))
		send(w, made.Body.Bytes())
	}
}

func gzipped(handler gt.Handler) gt.Handler {
	return reworked(handler, func(w http.ResponseWriter, body []byte) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		io.Copy(packer, bytes.NewReader(body))
		packer.Close()
	})
}

func dribbled(handler gt.Handler) gt.Handler {
	return reworked(handler, func(w http.ResponseWriter, body []byte) {
		for piece := range slices.Chunk(body, 7) {
			w.Write(piece)
			w.(http.Flusher).Flush()
		}
	})
}

// deliveries are the ways in which an upstream may send a result.
func deliveries(result string) map[string]gt.Handler {
	return map[string]gt.Handler{
		"JSON": gt.Result(result), "JSON in pieces": dribbled(gt.Result(result)), "JSON by gzip": gzipped(gt.Result(result)),
		"SSE": streaming(result), "SSE in pieces": dribbled(streaming(result)), "SSE by gzip": gzipped(streaming(result)),
		"SSE after other events": func(w http.ResponseWriter, r gt.Request) {
			gt.Emit(w, "id: 1\ndata:\n\n"+gt.Event(progress)+gt.Event(r.Reply(result)))
		},
		"SSE with a BOM, CRLF and two lines": func(w http.ResponseWriter, r gt.Request) {
			gt.Emit(w, "\ufeffdata: "+strings.Replace(r.Reply(result), ",", ",\r\ndata:", 1)+"\r\n\r\n")
		},
		"SSE with CR":            func(w http.ResponseWriter, r gt.Request) { gt.Emit(w, "data:"+r.Reply(result)+"\r\r") },
		"SSE with no blank line": func(w http.ResponseWriter, r gt.Request) { gt.Emit(w, "data: "+r.Reply(result)) },
		"a type in other case": func(w http.ResponseWriter, r gt.Request) {
			answering(200, r.Reply(result), "Content-Type", "Application/JSON; charset=utf-8")(w, r)
		},
	}
}

func TestAListIsFilteredHoweverItIsDelivered(t *testing.T) {
	g := start(t, standard)
	long := strings.Replace(toolList, `"hidden_tool"`, `"hidden_tool","description":"`+strings.Repeat("x", 80<<10)+`"`, 1)
	inBothEras(t, func(t *testing.T, version string) {
		c := g.Caller(t, "dev-1", "acme").Speaking(version)
		for name, handler := range deliveries(long) {
			g.Upstream.Handle(handler)
			answer := c.Call("tools/list", `{}`)
			lacks(t, answer.Body, "hidden_tool")
			equal(t, name, answer.Message.At("result"), shownList)
		}
	})
	g.Upstream.Handle(gt.Result(toolList))
	equal(t, "an admin's list", g.Caller(t, "dev-1", "acme", "admin").Call("tools/list", `{}`).Message.At("result"), toolList)
}

func TestEveryKindOfListIsFilteredAlsoWhenReplayed(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme")
	for method, row := range map[string]struct{ sent, shown string }{
		"tools/list": {
			`{"tools":[{"name":"hidden_tool"}],"nextCursor":"2","cacheScope":"public","x":1.0}`,
			`{"tools":[],"nextCursor":"2","cacheScope":"private","x":1.0}`,
		},
		"prompts/list":   {`{"prompts":[{"name":"other"},{"name":"review"}]}`, `{"prompts":[{"name":"review"}]}`},
		"resources/list": {`{"resources":[{"uri":"docs://acme/a"},{"uri":"docs://globex/a"}]}`, `{"resources":[{"uri":"docs://acme/a"}]}`},
		"resources/templates/list": {
			`{"resourceTemplates":[{"uriTemplate":"docs://globex/{a}"},{"uriTemplate":"docs://acme/{a}"}]}`,
			`{"resourceTemplates":[{"uriTemplate":"docs://acme/{a}"}]}`,
		},
		"server/discover": {`{"cacheScope":"public"}`, `{"cacheScope":"private"}`},
		"resources/read":  {`{"contents":[],"cacheScope":"public"}`, `{"contents":[],"cacheScope":"private"}`},
	} {
		g.Upstream.Handle(gt.Result(row.sent))
		equal(t, method, string(c.Call(method, `{"uri":"docs://acme/a"}`).Message.At("result")), row.shown)
		g.Upstream.Handle(replaying(row.sent))
		equal(t, method+" replayed", string(c.Do(http.MethodGet, "").Message.At("result")), row.shown)
	}
}

func replaying(result string) gt.Handler {
	return func(w http.ResponseWriter, _ gt.Request) {
		gt.Emit(w, gt.Event(`{"jsonrpc":"2.0","id":5,"result":`+result+`}`))
	}
}

func TestAFilteredStreamKeepsItsFraming(t *testing.T) {
	g := start(t, standard)
	const before = ": hello\n\nid: 1\r\nretry: 500\r\ndata:\r\n\r\n"
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		gt.Emit(w, before+"id: 2\nevent: message\ndata: "+r.Reply(toolList)+"\n\n")
	})
	equal(t, "the stream", g.Caller(t, "dev-1", "acme").Call("tools/list", `{}`).Body,
		before+"id: 2\nevent: message\ndata: "+`{"jsonrpc":"2.0","id":1,"result":`+shownList+"}\n\n")
}

func TestAListThatCannotBeFilteredIsNotReturned(t *testing.T) {
	g := start(t, standard+"limits: {answer: 64KiB}\n")
	c := g.Caller(t, "dev-1", "acme")
	whole := `{"jsonrpc":"2.0","id":1,"result":` + toolList + `}`
	huge := strings.Replace(toolList, "{", `{"x":"`+strings.Repeat("x", 64<<10)+`",`, 1)
	for name, handler := range map[string]gt.Handler{
		"another encoding": answering(200, whole, "Content-Encoding", "br"),
		"broken gzip":      answering(200, whole, "Content-Encoding", "gzip"),
		"another type":     answering(200, whole, "Content-Type", "text/plain"),
		"a batch":          answering(200, "["+whole+"]"),
		"two messages":     answering(200, done+whole),
		"no envelope":      answering(200, toolList),
		"tools twice":      gt.Result(`{"tools":[],` + toolList[1:]),
		"Tools":            gt.Result(strings.Replace(toolList, "tools", "Tools", 1)),
		"not a list":       streaming(`{"tools":{"name":"hidden_tool"}}`),
		"too large":        gt.Result(huge),
		"too large by SSE": streaming(huge),
		"too large inside": gzipped(gt.Result(huge)),
	} {
		g.Upstream.Handle(handler)
		answer := c.Call("tools/list", `{}`)
		lacks(t, answer.Body, "hidden_tool")
		equal(t, name, answer.Code(), -31502)
	}
	for _, body := range []string{whole, gt.Event(whole)} {
		g.Upstream.Handle(answering(400, body))
		lacks(t, c.Call("tools/list", `{}`).Want(t, 400, 0).Body, "hidden_tool")
	}
}

func TestAnUntouchedAnswerIsUnpackedAndBounded(t *testing.T) {
	g := start(t, standard+"limits: {result: 1KiB}\n")
	c := g.Caller(t, "dev-1", "acme")
	g.Upstream.Handle(gzipped(gt.Result(`{"content":[]}`)))
	answer := c.Post(echoCall)
	equal(t, "the body", answer.Body, done)
	equal(t, "Content-Encoding", answer.Header.Get("Content-Encoding"), "")

	large := `{"x":"` + strings.Repeat("x", 1<<10) + `"}`
	for _, handler := range []gt.Handler{gt.Result(large), gzipped(gt.Result(large)), streaming(large)} {
		g.Upstream.Handle(handler)
		equal(t, "the code", c.Post(echoCall).Code(), -31502)
	}
}

func TestRedactionHoldsOnEveryWayBack(t *testing.T) {
	g := start(t, standard)
	const data = `{"job":[{"payload":"card-4111","queue":"mail"}]}`
	result := fmt.Sprintf(`{"content":[{"type":"text","text":%q},{"type":"text","text":"payload: card-4111"}],"structuredContent":%s}`, data, data)
	check := func(t *testing.T, answer gt.Answer) {
		t.Helper()
		lacks(t, answer.Body, "card-4111")
		holds(t, answer.Body, `{"payload":"[redacted]","queue":"mail"}`)
	}
	inBothEras(t, func(t *testing.T, version string) {
		c := g.Caller(t, "dev-1", "acme").Speaking(version)
		for name, handler := range deliveries(result) {
			g.Upstream.Handle(handler)
			t.Run(name, func(t *testing.T) { check(t, c.Tool("jobs", `{}`)) })
		}
		for _, status := range []int{200, 400, 500} {
			g.Upstream.Handle(answering(status, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"failed","data":`+data+`}}`))
			check(t, c.Tool("jobs", `{}`))
		}
		g.Upstream.Handle(answering(400, "payload: card-4111", "Content-Type", "text/plain"))
		lacks(t, c.Tool("jobs", `{}`).Body, "card-4111")
		g.Upstream.Take()
	})

	c := g.Caller(t, "dev-1", "acme")
	task := newTask(t, g.Upstream, c, gt.Legacy, "task-1")
	g.Upstream.Handle(gt.Result(result))
	check(t, c.Call("tasks/result", taskParams(task)))
	holds(t, c.Tool("echo", `{}`).Body, "card-4111")
	g.Upstream.Handle(gt.Result(`{"taskId":"task-1","result":` + result + `}`))
	check(t, c.Speaking(gt.Modern).Call("tasks/get", taskParams(task)))
	g.Upstream.Handle(replaying(result))
	check(t, c.Do(http.MethodGet, ""))
}
