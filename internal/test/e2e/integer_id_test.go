package e2e

import (
	"net/http"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// integersOnly answers a request whose id is a string with refuse, and any other with result.
func integersOnly(refuse gt.Handler, result string) gt.Handler {
	return func(w http.ResponseWriter, r gt.Request) {
		if strings.HasPrefix(string(r.Message.At("id")), `"`) {
			refuse(w, r)
		} else {
			gt.Result(result)(w, r)
		}
	}
}

const (
	invalidRequest = `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"id must be an integer"}}`
	seventhList    = `{"jsonrpc":"2.0","id":7,"method":"tools/list"}`
	seventhAnswer  = `{"jsonrpc":"2.0","id":7,"result":` + shownList + `}`
)

func TestASessionServerThatTakesOnlyIntegerIDsWorks(t *testing.T) {
	for name, test := range map[string]struct {
		refuse gt.Handler
		// mayHaveRun says that a tool call which is refused so must not be sent again.
		mayHaveRun bool
	}{
		"a 400":       {answering(400, "cannot read id"), false},
		"an error":    {answering(200, invalidRequest), false},
		"a crash":     {answering(500, "TypeError"), true},
		"a cast to 0": {answering(200, `{"jsonrpc":"2.0","id":0,"result":{}}`), true},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, standard)
			lister, caller := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1"), inSession(t, g, g.Caller(t, "dev-2", "acme"), "session-2")
			g.Upstream.Handle(integersOnly(test.refuse, toolList))
			equal(t, "the first list", lister.Post(seventhList).Body, seventhAnswer)
			g.Upstream.Take()
			equal(t, "the second list", lister.Post(seventhList).Body, seventhAnswer)
			g.Upstream.One(t)

			if first := caller.Tool("jobs", `{}`); test.mayHaveRun {
				first.Want(t, 502, -31502)
				equal(t, "calls", countCalls(g.Upstream), 1)
			} else {
				first.OK(t)
			}
			caller.Tool("jobs", `{}`).OK(t)
		})
	}
}

func TestACallThatFailsForAnotherReasonIsNotSentAgain(t *testing.T) {
	g := start(t, standard)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1")
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		if r.Message.Text("method") == "ping" {
			gt.Result(`{}`)(w, r)
		} else {
			answering(400, invalidRequest)(w, r)
		}
	})
	c.Tool("jobs", `{}`).Want(t, 400, -32600)
	equal(t, "calls", countCalls(g.Upstream), 1)
	c.Tool("jobs", `{}`).Want(t, 400, -32600)
	g.Upstream.One(t) // the server is probed only once
}

func TestNoClientCanSendAnIntegerAlias(t *testing.T) {
	g := start(t, standard)
	c := inSession(t, g, g.Caller(t, "dev-1", "acme"), "session-1")
	g.Upstream.Handle(integersOnly(answering(400, invalidRequest), toolList))
	c.Post(seventhList).OK(t)
	earlier := g.Upstream.Take()
	c.Post(seventhList).OK(t)
	list := g.Upstream.One(t)
	alias := string(list.Message.At("id"))
	lacks(t, earlier[len(earlier)-1].Message, alias)

	g.Upstream.Handle(gt.Result(`{}`))
	for _, id := range []string{alias, `"` + alias + `"`, `" +0` + alias + `.0"`} {
		equal(t, "the client's id", c.Post(`{"jsonrpc":"2.0","id":`+id+`,"method":"ping"}`).OK(t).Message.At("id"), gt.JSON(id))
		holds(t, g.Upstream.One(t).Message.At("id"), `"mcp-gateway/`)
	}
	g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) { gt.Emit(w, gt.Event(list.Reply(toolList))) })
	equal(t, "a replay", string(c.With("Last-Event-Id", "1").Do(http.MethodGet, "").Message), seventhAnswer)
}
