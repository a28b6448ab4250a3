package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

const (
	listTimeout = time.Minute
	maxListed   = 10_000
	maxListing  = 32 << 20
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

func list(ctx context.Context, server *upstream.Upstream, caller *policy.Caller) (*listing, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	way := &through{server: server, caller: caller}
	client := mcp.NewClient(&mcp.Implementation{Name: "mcp-gateway", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: "http://upstream/", HTTPClient: &http.Client{Transport: way}, DisableStandaloneSSE: true, MaxRetries: -1,
	}, nil)
	if err != nil {
		return nil, way.explain(err)
	}
	defer func() { _ = session.Close() }()
	l := &listing{}
	capabilities := session.InitializeResult().Capabilities
	if capabilities == nil || capabilities.Tools != nil {
		err = l.addTools(ctx, session)
	}
	if err == nil && capabilities != nil && capabilities.Prompts != nil {
		err = l.addPrompts(ctx, session)
	}
	return l, way.explain(err)
}

var errTooMany = fmt.Errorf("it lists more than %d entries", maxListed)

func (l *listing) addTools(ctx context.Context, session *mcp.ClientSession) error {
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		} else if len(l.tools) == maxListed {
			return errTooMany
		}
		schema, _ := json.Marshal(tool.InputSchema) // it came from JSON
		l.tools = append(l.tools, listed{tool.Name, schema})
	}
	return nil
}

func (l *listing) addPrompts(ctx context.Context, session *mcp.ClientSession) error {
	for prompt, err := range session.Prompts(ctx, nil) {
		if err != nil {
			return err
		} else if len(l.prompts) == maxListed {
			return errTooMany
		}
		properties := map[string]json.RawMessage{}
		for _, argument := range prompt.Arguments {
			properties[argument.Name] = []byte(`{"type":"string"}`)
		}
		schema, _ := json.Marshal(map[string]any{"properties": properties})
		l.prompts = append(l.prompts, listed{prompt.Name, schema})
	}
	return nil
}

// through lets the SDK's client speak by way of an upstream, with its headers,
// assertion or process.
type through struct {
	server *upstream.Upstream
	caller *policy.Caller

	mu      sync.Mutex
	replica string
	failure error
}

func (t *through) RoundTrip(r *http.Request) (*http.Response, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	request := &upstream.Request{Method: r.Method, RequestID: "check", Session: r.Header.Get("Mcp-Session-Id"), Replica: t.replica}
	if r.Body != nil {
		defer func() { _ = r.Body.Close() }()
		var err error
		if request.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	for name, values := range r.Header {
		if name == "Accept" || (strings.HasPrefix(name, "Mcp-") && name != "Mcp-Session-Id") {
			request.Header = append(request.Header, upstream.Header{Name: name, Value: values[0]})
		}
	}
	response, err := t.server.Do(policy.NewContext(r.Context(), t.caller), request)
	if t.failure = err; err != nil {
		return nil, err
	}
	if response.Status >= http.StatusMultipleChoices && r.Method == http.MethodPost {
		t.failure = fmt.Errorf("it answered %d %s%s", response.Status, http.StatusText(response.Status), statusHints[response.Status])
	}
	header := http.Header{"Content-Type": {response.ContentType}}
	if response.Session != "" {
		header.Set("Mcp-Session-Id", response.Session)
		t.replica = response.Replica
	}
	return &http.Response{
		StatusCode: response.Status, Status: http.StatusText(response.Status), Header: header, Request: r,
		Body: http.MaxBytesReader(nil, response.Body, maxListing), ContentLength: -1,
	}, nil
}

var statusHints = map[int]string{
	http.StatusUnauthorized:       "; it wants a credential in headers, or cannot verify the assertion",
	http.StatusNotFound:           "; check the path of its URL",
	http.StatusMisdirectedRequest: "; it checks Host, so set host",
}

// explain prefers what went wrong on the way to the SDK's wording of it.
func (t *through) explain(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && t.failure != nil && !errors.Is(err, errTooMany) {
		return t.failure
	}
	return err
}
