package proxy

import (
	"errors"
	"sync/atomic"

	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// An answerFilter edits each message that an upstream sends for one call.
type answerFilter struct {
	call *call
	// rules is replaced when the policy changes under an open stream. It is nil
	// if there are only ids to seal.
	rules atomic.Pointer[policy.Filter]
}

// newFilter returns nil if the answer needs no edits.
func (c *call) newFilter(rules *policy.Filter) *answerFilter {
	if rules == nil && !c.mayStartTask() {
		return nil
	}
	f := &answerFilter{call: c}
	f.rules.Store(rules)
	return f
}

func (f *answerFilter) redacts() bool {
	return f != nil && f.rules.Load() != nil && f.rules.Load().Redacts()
}

var messageKeys = []string{"id", "method", "params", "result", "error"}

// message returns what to pass on, which is nil if the message is not for this caller.
func (f *answerFilter) message(data []byte) ([]byte, error) {
	var fields [5][]byte
	err := rawjson.Check(data)
	if err == nil {
		err = rawjson.Fields(data, messageKeys, fields[:])
	}
	if err == nil && fields[1] == nil && fields[3] == nil && fields[4] == nil {
		err = errors.New("the answer is not a JSON-RPC message")
	}
	if err != nil {
		return nil, unreadable{err}
	}
	id, params, result, failure := fields[0], fields[2], fields[3], fields[4]
	method, _ := rawjson.Text(fields[1])
	rules := f.rules.Load()

	if f.call.session != "" && method == "" {
		id = clientID(id)
	}
	if params != nil {
		if params = f.params(rules, method, params, id != nil); params == nil {
			return nil, nil
		}
	}
	if !rawjson.Unset(result) {
		if result, err = f.result(rules, result); err != nil {
			return nil, unreadable{err}
		}
	}
	if failure != nil && rules != nil {
		failure = rules.Error(failure)
	}
	for i, edited := range [][]byte{id, fields[1], params, result, failure} {
		if !rawjson.Same(edited, fields[i]) {
			data = rawjson.Update(data, messageKeys[i], fields[i], edited)
		}
	}
	return data, nil
}

func (f *answerFilter) params(rules *policy.Filter, method string, params []byte, isRequest bool) []byte {
	if isRequest {
		// A taskId in a server's request is one of the client's; only _meta can name the server's.
		if meta := rawjson.At(params, "_meta"); meta != nil {
			return rawjson.Set(params, "_meta", f.call.sealRelatedTask(meta))
		}
		return params
	}
	if rules != nil {
		var keep bool
		if params, keep = rules.Notification(method, params); !keep {
			return nil
		}
	}
	return f.call.sealTasks(params)
}

func (f *answerFilter) result(rules *policy.Filter, result []byte) (_ []byte, err error) {
	if rules != nil {
		if result, err = rules.Result(result); err != nil {
			return nil, err
		}
	}
	if result = f.call.sealTasks(result); result == nil {
		return nil, errors.New("the result is a task that cannot be tied to this caller")
	}
	return result, nil
}
