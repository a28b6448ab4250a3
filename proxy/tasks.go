package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

const (
	metaRelatedTask = "io.modelcontextprotocol/related-task"
	tasksExtension  = "io.modelcontextprotocol/tasks"
	maxWatchedTasks = 1000
)

func unknownTask() *refusal {
	return &refusal{status: http.StatusOK, code: jsonrpc.CodeInvalidParams, reason: reasonUnknownTask, message: "Unknown task"}
}

// mayStartTask reports whether the answer may hold a new task's id. One that
// comes unasked stays unsealed, and so is of no use to anybody.
func (c *call) mayStartTask() bool {
	return rawjson.At(c.meta, mcp.MetaCapabilities, "extensions", tasksExtension) != nil || rawjson.At(c.message.Params, "task") != nil
}

func (c *call) openTask(sealed []byte) []byte {
	text, _ := rawjson.Text(sealed)
	if id, ok := c.open(c.snapshot.Keys().Tasks, text); ok {
		return rawjson.Quote(id)
	}
	return nil
}

// openTasks puts the upstream's ids in place of sealed ones, wherever a client can name a task.
func (c *call) openTasks(m jsonrpc.Message) (jsonrpc.Message, *refusal) {
	params, err := m.Params, (*refusal)(nil)
	switch {
	case m.Method == "":
		return c.openResponseTask(m)
	case m.Method == "subscriptions/listen":
		params, err = c.openWatchedTasks(params)
	case strings.HasPrefix(strings.ToLower(strings.TrimSpace(m.Method)), "tasks/"):
		sealed, ambiguous := rawjson.Get(params, "taskId")
		if ambiguous != nil {
			return m, malformed(ambiguous.Error())
		}
		if sealed != nil || m.Method != "tasks/list" {
			id := c.openTask(sealed)
			if id == nil {
				return m, unknownTask()
			}
			params = rawjson.Set(params, "taskId", id)
		}
	}
	if meta := withoutOwnMeta(c.openRelatedTask(c.meta)); !rawjson.Same(meta, c.meta) {
		params = rawjson.Set(params, "_meta", meta)
	}
	if err == nil && !rawjson.Same(params, m.Params) {
		m = m.WithParams(params)
	}
	return m, err
}

// withoutOwnMeta drops a client's copy of what the gateway says of a caller.
func withoutOwnMeta(meta []byte) []byte {
	return rawjson.MapMembers(meta, func(key, value []byte) []byte {
		if mcp.IsOwnMeta(key) {
			return nil
		}
		return value
	})
}

func (c *call) openResponseTask(m jsonrpc.Message) (jsonrpc.Message, *refusal) {
	meta, err := rawjson.Get(m.Result, "_meta")
	if err != nil {
		return m, malformed(err.Error())
	}
	if opened := c.openRelatedTask(meta); !rawjson.Same(opened, meta) {
		m.Raw = rawjson.SetAt(m.Raw, opened, "result", "_meta")
	}
	return m, nil
}

// openRelatedTask drops a reference that does not open, rather than refusing
// it: it may be to a task of the client's own, and is only ever a hint.
func (c *call) openRelatedTask(meta []byte) []byte {
	return rawjson.MapMembers(meta, func(key, value []byte) []byte {
		if !rawjson.SameKey(key, metaRelatedTask) {
			return value
		}
		if id := c.openTask(rawjson.At(value, "taskId")); id != nil {
			return rawjson.Set(nil, "taskId", id)
		}
		return nil
	})
}

func (c *call) openWatchedTasks(params []byte) ([]byte, *refusal) {
	sealed, ambiguous := rawjson.Get(rawjson.At(params, "notifications"), "taskIds")
	switch {
	case ambiguous != nil:
		return nil, malformed(ambiguous.Error())
	case rawjson.Unset(sealed):
		return params, nil
	case rawjson.KindOf(sealed) != rawjson.Array:
		return nil, malformed("taskIds must be a list")
	}
	var ids [][]byte
	for each := range rawjson.Elements(sealed) {
		if len(ids) == maxWatchedTasks {
			return nil, malformed("taskIds may have at most " + strconv.Itoa(maxWatchedTasks) + " entries")
		}
		id := c.openTask(each)
		if id == nil {
			return nil, unknownTask()
		}
		ids = append(ids, id)
	}
	c.watchedTasks = ids
	return rawjson.SetAt(params, rawjson.List(ids), "notifications", "taskIds"), nil
}

// ownsTask reports whether a task that the upstream mentions is surely the
// caller's. Sealing any other would hand it over.
func (c *call) ownsTask(id []byte) bool {
	if c.session != "" || (!c.endless() && c.message.Method != "tasks/list") {
		return true
	}
	return slices.ContainsFunc(c.watchedTasks, func(watched []byte) bool { return rawjson.Equal(watched, id) })
}

// sealTask returns nil for a task that may be somebody else's.
func (c *call) sealTask(id []byte) []byte {
	text, ok := rawjson.Text(id)
	if !ok || !c.ownsTask(id) {
		return nil
	}
	return rawjson.Quote(c.seal(c.snapshot.Keys().Tasks, text))
}

// sealTasks seals the ids in a result, or in the params of a notification. It
// returns nil if object is itself a task that may be somebody else's.
//
// A seal grants access, so it goes only where the protocol puts a task's id:
// elsewhere, the server may be repeating what the client sent.
func (c *call) sealTasks(object []byte) []byte {
	foreign := false
	object = rawjson.MapMembers(object, func(key, value []byte) []byte {
		switch string(key) {
		case "taskId":
			value = c.sealTask(value)
			foreign = value == nil
		case "task":
			return c.sealTasks(value)
		case "tasks":
			return rawjson.MapElements(value, c.sealTasks)
		case "notifications":
			if ids := rawjson.At(value, "taskIds"); ids != nil {
				return rawjson.Set(value, "taskIds", rawjson.MapElements(ids, c.sealTask))
			}
		case "_meta":
			return c.sealRelatedTask(value)
		}
		return value
	})
	if foreign {
		return nil
	}
	return object
}

func (c *call) sealRelatedTask(meta []byte) []byte {
	return rawjson.MapMembers(meta, func(key, value []byte) []byte {
		if string(key) == metaRelatedTask {
			return c.sealTasks(value)
		}
		return value
	})
}
