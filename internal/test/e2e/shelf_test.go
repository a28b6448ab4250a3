package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/lock"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// A shelf is what one legacy server offers. Each entry of its lists is JSON.
type shelf struct {
	instructions              string
	tools, prompts, resources []string
	// instead, if set, answers in place of the server.
	instead gt.Handler
}

const shelfCapabilities = `{"tools":{},"prompts":{},"resources":{}}`

// toolWith is the definition of a tool whose arguments are strings.
func toolWith(name, description string, arguments ...string) string {
	properties := []byte("{}")
	for _, argument := range arguments {
		properties = rawjson.Set(properties, argument, []byte(`{"type":"string"}`))
	}
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":%s}}`, name, description, properties)
}

func annotated(tool, annotations string) string {
	return string(rawjson.Set([]byte(tool), "annotations", []byte(annotations)))
}

func (s shelf) serve(w http.ResponseWriter, r gt.Request) {
	list := func(key string, entries []string) string {
		return `{"` + key + `":[` + strings.Join(entries, ",") + `]}`
	}
	result := `{}`
	switch r.Message.Text("method") {
	case "initialize":
		result = fmt.Sprintf(`{"protocolVersion":"2025-11-25","serverInfo":{"name":"shelf"},"capabilities":%s,"instructions":%q}`, shelfCapabilities, s.instructions)
	case "tools/list":
		result = list("tools", s.tools)
	case "prompts/list":
		result = list("prompts", s.prompts)
	case "resources/list":
		result = list("resources", s.resources)
	case "resources/templates/list":
		result = list("resourceTemplates", nil)
	case "resources/read":
		result = fmt.Sprintf(`{"contents":[{"uri":%s,"text":%q}]}`, r.Message.At("params", "uri"), "from "+r.URL.Path)
	case "prompts/get":
		result = `{"messages":[]}`
	case "tools/call":
		result = fmt.Sprintf(`{"content":[],"structuredContent":{"server":%q,"payload":"top secret"}}`, r.URL.Path)
	}
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	gt.Result(result)(w, r)
}

// shelves is a gateway in front of several servers. The one named NAME is at ${UPSTREAM}/NAME.
type shelves struct {
	*gt.Gateway
	clock *clock.Fake

	mu     sync.Mutex
	byName map[string]shelf
}

// startShelves serves file, with a gateway.lock beside it that records what the servers offer at first.
func startShelves(t *testing.T, file string, byName map[string]shelf) *shelves {
	t.Helper()
	t.Parallel()
	s := &shelves{clock: newClock(), byName: byName}
	s.Gateway = gt.Start(t, file, gt.Options{Clock: s.clock, Files: map[string]string{"gateway.lock": lockOf(t, byName)}})
	s.Upstream.Handle(func(w http.ResponseWriter, r gt.Request) {
		s.mu.Lock()
		server := s.byName[strings.TrimPrefix(r.URL.Path, "/")]
		s.mu.Unlock()
		if server.instead != nil {
			server.instead(w, r)
		} else {
			server.serve(w, r)
		}
	})
	return s
}

func lockOf(t *testing.T, byName map[string]shelf) string {
	t.Helper()
	file := lock.File{}
	for name, s := range byName {
		file[name] = lock.NewServer(mcp.Profile{Info: []byte(`{"name":"shelf"}`), Capabilities: []byte(shelfCapabilities), Instructions: s.instructions})
		for kind, entries := range map[lock.Kind][]string{lock.Tools: s.tools, lock.Prompts: s.prompts} {
			for _, entry := range entries {
				succeeds(t, file[name].Add(kind, []byte(entry)))
			}
		}
	}
	return string(file.Encode())
}

// change alters what the server of this name does from now on.
func (s *shelves) change(name string, alter func(*shelf)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	server := s.byName[name]
	server.tools = slices.Clone(server.tools)
	alter(&server)
	s.byName[name] = server
}

// intercept has handle answer one method of a server. It gets the server's usual handler.
func (s *shelves) intercept(name, method string, handle func(usual gt.Handler) gt.Handler) {
	s.change(name, func(server *shelf) {
		usual := *server
		server.instead = func(w http.ResponseWriter, r gt.Request) {
			if r.Message.Text("method") == method {
				handle(usual.serve)(w, r)
			} else {
				usual.serve(w, r)
			}
		}
	})
}

// refuse has a server answer one method with an HTTP status.
func (s *shelves) refuse(name, method string, status int) {
	s.intercept(name, method, func(gt.Handler) gt.Handler { return answering(status, "") })
}

// reloadDuring has the gateway take up file while a server first works on method.
func (s *shelves) reloadDuring(t *testing.T, name, method, file string) {
	reload := sync.OnceFunc(func() { serveInstead(t, s.Gateway, file) })
	s.intercept(name, method, func(usual gt.Handler) gt.Handler {
		reload()
		return usual
	})
}

// listed returns the names or URIs in the answer to a method that lists, joined by spaces.
func listed(t *testing.T, answer gt.Answer, key string) string {
	t.Helper()
	return namesIn(t, answer.OK(t).Message.At("result", key))
}

func namesIn(t *testing.T, list gt.JSON) string {
	t.Helper()
	var entries []struct{ Name, URI string }
	succeeds(t, json.Unmarshal([]byte(list), &entries))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name+entry.URI)
	}
	return strings.Join(names, " ")
}

func toolsOf(t *testing.T, c gt.Client) string {
	t.Helper()
	return listed(t, c.Call("tools/list", `{}`), "tools")
}

// oneCall returns the only tool call that has reached a server, among the requests that open a session or list.
func oneCall(t *testing.T, u *gt.Upstream) gt.Request {
	t.Helper()
	calls := toolCalls(u)
	if len(calls) != 1 {
		t.Fatalf("the servers got %d calls, want 1", len(calls))
	}
	return calls[0]
}

// toolError returns the text of an answer that must be a tool's error.
func toolError(t *testing.T, answer gt.Answer) string {
	t.Helper()
	if answer.Want(t, 200, 0).Message.At("result", "isError") != "true" {
		t.Fatalf("the answer is no tool error: %s", answer.Body)
	}
	return string(answer.Message.At("result", "content"))
}
