package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

const (
	listTimeout = time.Minute
	maxListed   = 10_000
)

// open builds what a gateway would serve, to reach upstreams just as it does.
func open(path string, content []byte) (s *live.Snapshot, closeAll func(), err error) {
	logger := slog.New(slog.DiscardHandler)
	pool := upstream.NewPool(upstream.Options{Logger: logger})
	holder, err := live.Open(live.Options{Path: path, Config: config.Options{Content: content}, Pool: pool, Clock: clock.System{}, Logger: logger})
	if err != nil {
		pool.Close()
		return nil, nil, err
	}
	return holder.Load(), pool.Close, nil
}

// A listing is what a server says that it has.
type listing struct {
	tools   []listed
	prompts []listed
}

// A listed is a tool or a prompt. A prompt's arguments are put as a schema too.
type listed struct {
	name   string
	schema []byte
}

// list asks a server for its tools and prompts, with the headers, assertion or process that the gateway would use.
func list(ctx context.Context, server *upstream.Upstream, caller *policy.Caller) (l *listing, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	client := &catalog.Client{Backend: backend.Of(server), Caller: caller, RequestID: "check", Roots: true}
	defer client.Close(ctx)
	capabilities, err := client.Connect(ctx)
	if err != nil {
		return nil, withHint(err)
	}
	l = &listing{}
	if rawjson.Unset(capabilities) || !rawjson.Unset(rawjson.At(capabilities, "tools")) {
		l.tools, err = listAll(ctx, client, mcp.ListTools, func(tool []byte) []byte { return rawjson.At(tool, "inputSchema") })
	}
	if err == nil && !rawjson.Unset(rawjson.At(capabilities, "prompts")) {
		l.prompts, err = listAll(ctx, client, mcp.ListPrompts, promptSchema)
	}
	return l, withHint(err)
}

func listAll(ctx context.Context, client *catalog.Client, method string, schemaOf func(entry []byte) []byte) (all []listed, _ error) {
	for entry, err := range client.List(ctx, method, maxListed) {
		if err != nil {
			return nil, err
		} else if len(all) == maxListed {
			return nil, fmt.Errorf("it lists more than %d entries", maxListed)
		}
		name, _ := rawjson.Text(rawjson.At(entry, "name"))
		all = append(all, listed{name, sortKeys(schemaOf(entry))})
	}
	return all, nil
}

// sortKeys makes reports and starter files come out the same, whatever order a server writes its schemas in.
func sortKeys(schema []byte) []byte {
	var value any
	_ = json.Unmarshal(schema, &value) // a missing schema becomes null
	sorted, _ := json.Marshal(value)   // it came from JSON
	return sorted
}

func promptSchema(prompt []byte) []byte {
	properties := map[string]json.RawMessage{}
	for argument := range rawjson.Elements(rawjson.At(prompt, "arguments")) {
		name, _ := rawjson.Text(rawjson.At(argument, "name"))
		properties[name] = []byte(`{"type":"string"}`)
	}
	schema, _ := json.Marshal(map[string]any{"properties": properties}) // all of it is valid JSON
	return schema
}

var statusHints = map[int]string{
	http.StatusUnauthorized:       "; it wants a credential in headers, or cannot verify the assertion",
	http.StatusNotFound:           "; check the path of its URL",
	http.StatusMisdirectedRequest: "; it checks Host, so set host",
}

// withHint words an HTTP status for the operator, with its usual cause.
func withHint(err error) error {
	status, failed := errors.AsType[backend.StatusError](err)
	if refusal, ok := errors.AsType[*catalog.RefusedError](err); ok && refusal.Status.Rejected() {
		status, failed = backend.StatusError(refusal.Status), true
	}
	if !failed {
		return err
	}
	return fmt.Errorf("it answered %d %s%s", int(status), http.StatusText(int(status)), statusHints[int(status)])
}
