package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serve lists tools, given as a name and the properties of its schema, which are all required.
func serve(t *testing.T, tools map[string]string) string {
	var list []*mcp.Tool
	for name, properties := range tools {
		var keys map[string]any
		if err := json.Unmarshal([]byte("{"+properties+"}"), &keys); err != nil {
			t.Fatal(err)
		}
		required, _ := json.Marshal(slices.AppendSeq([]string{}, maps.Keys(keys)))
		list = append(list, tool(name, `"properties":{`+properties+`},"required":`+string(required)))
	}
	return serveTools(t, list...)
}

// tool returns a tool whose schema is an object with the given keywords.
func tool(name, keywords string) *mcp.Tool {
	return &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object",` + keywords + `}`)}
}

// newServer returns a server that lists tools, and fails the test if one is called.
func newServer(t *testing.T, tools ...*mcp.Tool) func(*http.Request) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	for _, tool := range tools {
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			t.Errorf("%s was called", tool.Name)
			return &mcp.CallToolResult{}, nil
		})
	}
	return func(*http.Request) *mcp.Server { return server }
}

func serveTools(t *testing.T, tools ...*mcp.Tool) string {
	return listen(t, mcp.NewStreamableHTTPHandler(newServer(t, tools...), nil))
}

func listen(t *testing.T, handler http.Handler) string {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return web.URL
}

// policyFor returns a file with the upstream app, which has the given settings, and one route with rules.
func policyFor(settings, rules string) string {
	return "version: 1\nauth: {tokens: {subject: ci, tenant: acme, token: \"${ACME_TOKEN}\"}}\ntenants: {acme: {}}\n" +
		"upstreams: {app: {" + settings + "}}\n" + route(rules)
}

func problemsOf(t *testing.T, text string) (problems string, failed bool) {
	t.Helper()
	return problemsAs(t, text, "")
}

func problemsAs(t *testing.T, text, as string) (problems string, failed bool) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("ACME_TOKEN", "a-token-of-16-characters")
	report, err := CheckLive(t.Context(), path, as)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	for _, problem := range report.Problems {
		problems += problem.Message + "\n"
	}
	return problems, report.Failed()
}

func TestCheckLiveHoldsRulesAgainstRealTools(t *testing.T) {
	var wide []string
	for i := range maxFields {
		wide = append(wide, fmt.Sprintf(`"k%d":{}`, i))
	}
	url := serve(t, map[string]string{
		"get":   `"tenant_id":{"type":"string"},"limit":{"type":"integer"}`,
		"ping":  ``,
		"send":  `"files":{"type":"array","items":{"type":"string"}}`,
		"make":  `"spec":{"type":"object","properties":{"org":{"type":"string"}}}`,
		"link":  `"sub_issue_id":{"type":"number"},"source":{"enum":["web","api"]},"owner_type":{"enum":["user","org"]},"max_files":{"type":"integer"}`,
		"read":  `"path":{"type":"string"}`,
		"act":   `"JWTPayload":{"type":"object"},"orgid":{"type":["boolean","string"]}`,
		"large": `"a":{"type":"object","properties":{` + strings.Join(wide, ",") + `}},"namespace":{"type":"string"}`,
	})
	const pin, loose = `arguments: {tenant_id: {pin: "{tenant}"}}`, "tenant_id looks like a tenant"
	for rules, want := range map[string]string{
		`allow: {tools: get}, confine: {tools: get, ` + pin + `}`:                                        "",
		`allow: {tools: get, who: {roles: a}}, confine: {tools: get, who: {roles: [a, b]}, ` + pin + `}`: "",
		`allow: {tools: read}, confine: {tools: read, arguments: {path: {match: "[a-z]+"}}}`:             "",
		`allow: {tools: gett}`: "fails: upstream app has no tool gett",
		`allow: {tools: get}, confine: {tools: get, arguments: {tenant: {pin: x}}}`: "fails: no tool of this entry has the argument tenant ",
		`allow: {tools: [get, ping]}, confine: {tools: "*", ` + pin + `}`:           "fails: tenant_id is pinned, but not declared by ping",
		`allow: {tools: get}`: loose,
		`allow: {tools: get}, confine: {tools: get, enforce: false, ` + pin + `}`:                           loose,
		`allow: {tools: get, who: {roles: a}}, confine: {tools: get, who: {roles: b}, ` + pin + `}`:         loose,
		`allow: {tools: get}, confine: {tools: get, arguments: {tenant_id: {match: "[a-z]+"}}}`:             loose,
		`allow: {tools: read}, confine: {tools: read, arguments: {path: {match: ".*"}}}`:                    "path looks like a path",
		`allow: {tools: act}, confine: {tools: act, arguments: {JWTPayload.iss: {pin: x}}}`:                 "JWTPayload looks like an identity",
		`allow: {tools: get}, confine: {tools: get, arguments: {tenant_id: {free: true}}}`:                  "",
		`allow: {tools: get}, confine: {tools: get, arguments: {tenant_id: {match: "[a-z]+", free: true}}}`: "",
		`allow: {tools: get}, confine: {tools: get, arguments: {tenant_id: {optional: true}}}`:              loose,
		`allow: {tools: get}, confine: {tools: get, who: {roles: a}, arguments: {tenant_id: {free: true}}}`: loose,
		`allow: {tools: send}, confine: {tools: send, arguments: {files: {free: true}}}`:                    "",
		`allow: {tools: make}, confine: {tools: make, arguments: {spec: {free: true}}}`:                     "spec.org looks like a tenant",
		`allow: {tools: link}`:  "",
		`allow: {tools: act}`:   "orgid looks like a tenant",
		`allow: {tools: large}`: "namespace looks like a namespace",
	} {
		got, failed := problemsOf(t, "version: 1\nauth: {tokens: {subject: ci, token: \"${ACME_TOKEN}\"}}\nupstreams: {app: {url: \""+url+"\"}}\n"+route(rules))
		if want, fails := strings.CutPrefix(want, "fails: "); failed != fails || !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s: want %q, got %q, failed: %t", rules, want, got, failed)
		}
	}
}

func TestAStarterPassesTheLiveCheckWhateverTheServerCallsThings(t *testing.T) {
	const text = `{"type":"string"}`
	tools := map[string]string{
		"search": `"tenant_id":` + text + `,"files":{"type":"array","items":` + text + `},"spec":{"type":"object","properties":{"namespace":` + text + `,"userId":{"type":"integer"}}}`,
		"twin":   `"path":` + text, "Twin": `"org":` + text,
		"cases":  `"tenant_id":` + text + `,"Tenant_ID":` + text,
		"nested": `"a.b":{"type":"object","properties":{"path":` + text + `}}`,
	}
	for i, name := range []string{"*", "a: b", "x\n    deny: []", "${HOME}", "{tenant}", `"`, "#", "007", "null", "-", "\x1b[2J", "a[]"} {
		key, _ := json.Marshal(name + " tenant")
		tools[name], tools[fmt.Sprint("odd", i)] = `"repo":`+text, string(key)+":"+text
	}
	for _, tools := range []map[string]string{tools, {"ping": ""}, {}} {
		var out strings.Builder
		if err := Init(t.Context(), &out, serve(t, tools), nil); err != nil {
			t.Fatal(err)
		}
		file := out.String()
		if problems, _ := problemsOf(t, file); problems != "" || strings.Contains(file, "HOME") || (len(tools) > 1) != strings.Contains(file, `- "search"`) {
			t.Errorf("%s in:\n%s", problems, file)
		}
	}
}

// Some servers offer a tool only to clients that have roots, and some ask the client something before they answer.
func TestAListingClaimsRootsAndAnswersTheServer(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "get_roots", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if session := request.GetSession().(*mcp.ServerSession); method == "tools/list" {
				if session.InitializeParams().Capabilities.RootsV2 == nil { //nolint:staticcheck // legacy servers still look at it
					return &mcp.ListToolsResult{}, nil
				}
				if err := session.Ping(ctx, nil); err != nil {
					return nil, err
				}
			}
			return next(ctx, method, request)
		}
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer web.Close()
	var out strings.Builder
	if err := Init(t.Context(), &out, web.URL, nil); err != nil || !strings.Contains(out.String(), "get_roots") {
		t.Errorf("%v in:\n%s", err, &out)
	}
}
