package policy

import (
	"encoding/json"
	"errors"
	"fmt"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// A Filter makes what an upstream sends fit for one caller. Its methods take
// JSON that is valid and has no repeated keys.
type Filter struct {
	route  *Route
	caller *Caller
	// lists has results recognised by their shape, not by what was asked, so
	// that a replayed list is filtered too.
	lists    bool
	redact   []string
	suggests func(value []byte) bool
}

// StreamFilter is for messages whose request is not known, as on a resumed
// stream. All of the caller's redactions on the route apply.
func (r *Route) StreamFilter(c *Caller) *Filter {
	f := &Filter{route: r, caller: c, lists: true, suggests: func([]byte) bool { return false }}
	for _, e := range r.confine {
		if e.redact != nil && !e.auditOnly && e.covers(c) != no {
			f.redact = append(f.redact, e.redact...)
		}
	}
	return f
}

// Redacts reports whether f hides keys, so that text which it cannot read must be withheld.
func (f *Filter) Redacts() bool { return f.redact != nil }

var resultKeys = []string{"tools", "prompts", "resources", "resourceTemplates", "contents", "completion", "cacheScope"}

// Result filters the result of a response. With an error, nothing may be passed on.
func (f *Filter) Result(result json.RawMessage) (json.RawMessage, error) {
	if rawjson.KindOf(result) != rawjson.Object {
		return nil, errors.New("the result is not an object")
	}
	var fields [7][]byte
	if err := rawjson.Fields(result, resultKeys, fields[:]); err != nil {
		return nil, err
	}
	listed := false
	for i, keep := range []func([]byte) []byte{f.tool, f.prompt, f.resource, f.resourceTemplate, f.content} {
		if !f.lists || rawjson.Unset(fields[i]) {
			continue
		}
		if rawjson.KindOf(fields[i]) != rawjson.Array {
			return nil, fmt.Errorf("%s is not a list", resultKeys[i])
		}
		if kept := rawjson.MapElements(fields[i], keep); !rawjson.Same(kept, fields[i]) {
			result = rawjson.Update(result, resultKeys[i], fields[i], kept)
		}
		listed = true
	}
	if completion := fields[5]; completion != nil && f.suggests != nil {
		result = rawjson.Set(result, "completion", f.completion(completion))
	}
	// What one caller may see must not be cached for another.
	if fields[6] != nil {
		result = rawjson.Set(result, "cacheScope", []byte(`"private"`))
	}
	if f.redact != nil {
		result = redactor{keys: f.redact}.result(result, listed)
	}
	return result, nil
}

// Error filters the error of a response.
func (f *Filter) Error(object json.RawMessage) json.RawMessage {
	if f.redact == nil {
		return object
	}
	return redactor{keys: f.redact}.failure(object)
}

// Notification filters the params of a notification, and says whether to pass it on.
func (f *Filter) Notification(method string, params json.RawMessage) (filtered json.RawMessage, keep bool) {
	if method == mcp.ResourceUpdated && !f.readable(params, "uri") {
		return nil, false
	}
	if f.redact == nil {
		return params, true
	}
	return redactor{keys: f.redact}.notification(method, params), true
}

func (f *Filter) readable(object []byte, key string) bool {
	uri, problem := text(object, key)
	return problem == "" && f.route.permitURI(f.caller, uri).Allowed
}

func (f *Filter) resource(item []byte) []byte { return keepIf(f.readable(item, "uri"), item) }

func (f *Filter) resourceTemplate(item []byte) []byte {
	return keepIf(f.readable(item, "uriTemplate"), item)
}

// content drops a denied resource that came back as part of an allowed one.
func (f *Filter) content(item []byte) []byte {
	uri, _ := text(item, "uri")
	t, _ := newURITarget(uri)
	return keepIf(f.route.denied(f.caller, t).Allowed, item)
}

func keepIf(keep bool, item []byte) []byte {
	if !keep {
		return nil
	}
	return item
}

func (f *Filter) tool(item []byte) []byte { return f.named(tool, item, confineTool) }

func (f *Filter) prompt(item []byte) []byte { return f.named(prompt, item, confinePrompt) }

func (f *Filter) named(k kind, item []byte, rewrite func(*Caller, []*confinement, []byte) []byte) []byte {
	name, problem := text(item, "name")
	t := newTarget(k, name)
	if problem != "" || !f.route.permit(f.caller, t).Allowed {
		return nil
	}
	if entries := f.route.confinements(f.caller, t, false); entries != nil {
		return rewrite(f.caller, entries, item)
	}
	return item
}

// completion also drops the total, which counts what the caller may not see.
func (f *Filter) completion(completion []byte) []byte {
	values, err := rawjson.Get(completion, "values")
	if err != nil || rawjson.KindOf(values) != rawjson.Array {
		return []byte(`{"values":[]}`)
	}
	kept := rawjson.MapElements(values, func(value []byte) []byte { return keepIf(f.suggests(value), value) })
	if rawjson.Same(kept, values) {
		return completion
	}
	return rawjson.Set(rawjson.Delete(completion, "total"), "values", kept)
}
