package e2e

import (
	"net/http"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

const (
	relatedTask     = "io.modelcontextprotocol/related-task"
	modernTaskMeta  = `"_meta":{"io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`
	legacyTaskStart = `{"name":"echo","task":{}}`
)

func taskParams(id string) string { return `{"taskId":"` + id + `"}` }

// newTask has the upstream start the task id, and returns the id that the client gets.
func newTask(t *testing.T, u *gt.Upstream, c gt.Client, version, id string) (sealed string) {
	t.Helper()
	if version == gt.Modern {
		u.Handle(gt.Result(`{"resultType":"task","taskId":"` + id + `"}`))
		sealed = c.Call("tools/call", `{"name":"echo",`+modernTaskMeta+`}`).OK(t).Message.Text("result", "taskId")
	} else {
		u.Handle(gt.Result(`{"task":` + taskParams(id) + `}`))
		sealed = c.Call("tools/call", legacyTaskStart).OK(t).Message.Text("result", "task", "taskId")
	}
	u.One(t)
	if sealed == "" || sealed == id {
		t.Fatalf("the task id %q came back as %q", id, sealed)
	}
	return sealed
}

func TestATaskOpensOnlyForItsOwner(t *testing.T) {
	g := start(t, standard)
	for version, methods := range map[string][]string{
		gt.Legacy: {"tasks/get", "tasks/result", "tasks/cancel"},
		gt.Modern: {"tasks/get", "tasks/update", "tasks/cancel"},
	} {
		owner := g.Caller(t, "dev-1", "acme").Speaking(version)
		session := newSession(t, g.Upstream, owner.Speaking(gt.Legacy), "task-1")
		sealed := newTask(t, g.Upstream, owner, version, "task-1")
		for _, method := range methods {
			for _, attempt := range []gt.Answer{
				g.Caller(t, "dev-2", "acme").Speaking(version).Call(method, taskParams(sealed)),
				g.Caller(t, "dev-1", "globex").Speaking(version).Call(method, taskParams(sealed)),
				owner.Call(method, taskParams("task-1")),
				owner.Call(method, taskParams(session)),
				owner.Call(method, `{}`),
			} {
				denied(t, g, attempt.Want(t, 200, -32602), "unknown_task")
			}
			owner.Call(method, `{"taskId":"`+sealed+`","TaskId":"task-2"}`).Want(t, 400, -32600)
			g.Upstream.None(t)

			g.Upstream.Handle(gt.Result(taskParams("task-1")))
			answer := owner.Call(method, taskParams(sealed)).OK(t)
			r := g.Upstream.One(t)
			equal(t, method+" upstream", r.Message.Text("params", "taskId"), "task-1")
			equal(t, method+" answer", answer.Message.Text("result", "taskId"), sealed)
			if version == gt.Modern {
				equal(t, "Mcp-Name", r.Header.Get("Mcp-Name"), "task-1")
			}
		}
	}
}

func TestListeningToTasksIsForTheirOwner(t *testing.T) {
	g := start(t, standard)
	owner := g.Caller(t, "dev-1", "acme").Speaking(gt.Modern)
	sealed := newTask(t, g.Upstream, owner, gt.Modern, "task-1")
	listen := func(ids string) string { return `{"notifications":{"taskIds":[` + ids + `]}}` }

	stranger := g.Caller(t, "dev-2", "globex").Speaking(gt.Modern)
	denied(t, g, stranger.Call("subscriptions/listen", listen(`"`+sealed+`"`)).Want(t, 200, -32602), "unknown_task")
	denied(t, g, owner.Call("subscriptions/listen", listen(`"`+sealed+`","task-2"`)).Want(t, 200, -32602), "unknown_task")

	g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) {
		gt.Emit(w, gt.Event(`{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":`+listen(`"task-1","task-2"`)+`}`)+
			gt.Event(`{"jsonrpc":"2.0","method":"notifications/tasks","params":{"taskId":"task-1","status":"working"}}`)+
			gt.Event(`{"jsonrpc":"2.0","method":"notifications/tasks","params":{"taskId":"task-2","status":"foreign"}}`))
	})
	answer := owner.Call("subscriptions/listen", listen(`"`+sealed+`"`))
	equal(t, "the ids upstream", g.Upstream.One(t).Message.At("params", "notifications", "taskIds"), `["task-1"]`)
	holds(t, answer.Body, listen(`"`+sealed+`"`), `{"taskId":"`+sealed+`","status":"working"}`)
	lacks(t, answer.Body, "task-1", "task-2", "foreign")
}

func TestARelatedTaskCrossesOnlyForItsOwner(t *testing.T) {
	g := start(t, standard)
	owner, stranger := g.Caller(t, "dev-1", "acme"), g.Caller(t, "dev-2", "globex")
	sealed := newTask(t, g.Upstream, owner, gt.Legacy, "task-1")
	meta := func(id string) string { return `{"_meta":{"` + relatedTask + `":` + taskParams(id) + `}}` }
	for place, envelope := range map[string]string{"params": `"method":"ping","params":`, "result": `"result":`} {
		sent := func(c gt.Client, id string) string {
			c.Post(`{"jsonrpc":"2.0","id":1,` + envelope + meta(id) + `}`)
			return g.Upstream.One(t).Message.Text(place, "_meta", relatedTask, "taskId")
		}
		equal(t, "the owner's "+place, sent(owner, sealed), "task-1")
		equal(t, "a stranger's "+place, sent(stranger, sealed), "")
		equal(t, "an unsealed id in "+place, sent(stranger, "task-1"), "")
	}

	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		gt.Emit(w, gt.Event(`{"jsonrpc":"2.0","id":9,"method":"elicitation/create","params":`+meta("task-1")+`}`)+gt.Event(r.Reply(meta("task-1"))))
	})
	answer := owner.Call("tasks/result", taskParams(sealed))
	equal(t, "sealed references", strings.Count(answer.Body, meta(sealed)), 2)
}

// A server that repeats a request's _meta must not get a stranger's id sealed for the caller.
func TestAnEchoedTaskIdIsNotSealed(t *testing.T) {
	g := start(t, standard)
	g.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		gt.Result(`{"_meta":`+string(r.Message.At("params", "_meta"))+`}`)(w, r)
	})
	c := g.Caller(t, "dev-2", "globex")
	for _, meta := range []string{
		`{"taskId":"task-1"}`, `{"task":{"taskId":"task-1"}}`, `{"taskIds":["task-1"]}`,
		`{"_meta":{"` + relatedTask + `":{"taskId":"task-1"}}}`,
	} {
		answer := c.Call("tools/call", `{"name":"echo","task":{},"_meta":`+meta+`}`).OK(t)
		equal(t, "the echo", string(answer.Message.At("result", "_meta")), meta)
	}
}

func TestTasksOfUnknownOwnersAreNotHandedOut(t *testing.T) {
	g := start(t, standard)
	c := g.Caller(t, "dev-1", "acme")
	denied(t, g, c.Call("tasks/list", `{}`).Want(t, 200, -32601), "method_not_allowed")
	g.Upstream.Handle(func(w http.ResponseWriter, _ gt.Request) {
		gt.Emit(w, gt.Event(`{"jsonrpc":"2.0","method":"notifications/tasks/status","params":{"taskId":"task-2"}}`))
	})
	lacks(t, c.Do(http.MethodGet, "").Body, "taskId")

	listing := gt.Start(t, strings.Replace(standard, "prompts: review", "methods: tasks/list", 1), gt.Options{Provider: g.Provider})
	listing.Upstream.Handle(gt.Result(`{"tasks":[{"taskId":"task-2"}]}`))
	equal(t, "the list", listing.Caller(t, "dev-1", "acme").Call("tasks/list", `{}`).Message.At("result", "tasks"), "[]")
}

// Replicas number their tasks on their own, so the same id on another is somebody else's.
func TestATaskIdNeverGoesToAnotherReplica(t *testing.T) {
	g, replicas := startReplicas(t)
	for _, replica := range replicas {
		replica.Handle(answering(200, `{"jsonrpc":"2.0","id":1,"result":{"task":{"taskId":"1"}}}`, "Mcp-Session-Id", "1"))
	}
	c := g.Caller(t, "dev-1", "acme")
	first, second := c.Call("tools/call", legacyTaskStart), c.Call("tools/call", legacyTaskStart)
	replicas[0].One(t)
	replicas[1].One(t)
	here, there := first.Message.Text("result", "task", "taskId"), second.Message.Text("result", "task", "taskId")

	c.With("Mcp-Session-Id", first.Session()).Call("tasks/get", taskParams(there)).Want(t, 200, -32602)
	c.Speaking(gt.Modern).Call("subscriptions/listen", `{"notifications":{"taskIds":["`+here+`","`+there+`"]}}`).Want(t, 200, -32602)
	replicas[0].None(t)
	replicas[1].None(t)
}
