package sample

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// DiagnosticsOptions configure the diagnostics server.
type DiagnosticsOptions struct {
	Token         string // the shared bearer token; empty asks for none
	AllowPayloads bool   // any caller may then ask for include_payloads
	WritingTool   bool   // adds pgbus_dlq_purge, a stand-in for later versions' tools that write
}

// Diagnostics reports on a job queue that holds every tenant's jobs. It keeps
// no sessions and answers with JSON.
type Diagnostics struct {
	opts     DiagnosticsOptions
	server   *mcp.Server
	handler  http.Handler
	declared map[string]*jsonschema.Schema // by tool
	queues   *queues
}

// NewDiagnostics returns the server with its sample jobs.
func NewDiagnostics(opts DiagnosticsOptions) *Diagnostics {
	d := &Diagnostics{opts: opts, server: newServer("diagnostics"), declared: map[string]*jsonschema.Schema{}, queues: sampleQueues()}
	d.addTools()
	beforeCalls(d.server, d.refuseUndeclared)
	d.handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return d.server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true})
	return d
}

func (d *Diagnostics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if d.opts.Token != "" && r.Header.Get("Authorization") != "Bearer "+d.opts.Token {
		http.Error(w, "wrong or missing token", http.StatusUnauthorized)
		return
	}
	if loopback, _ := loopbackHost(r.Host); !loopback {
		http.Error(w, "Host must be loopback", http.StatusForbidden)
		return
	}
	body, ok := readLegacy(w, r)
	if !ok {
		return
	}
	if isBatch(body) {
		badRequest(w, "batches are not supported")
		return
	}
	if accept := r.Header.Get("Accept"); strings.Contains(accept, "application/json") {
		r = r.Clone(r.Context())
		r.Header.Set("Accept", accept+", text/event-stream") // the SDK wants both
	}
	d.handler.ServeHTTP(w, r)
}

func (d *Diagnostics) refuseUndeclared(call *mcp.CallToolParamsRaw) error {
	schema, known := d.declared[call.Name]
	var arguments map[string]json.RawMessage
	if !known || json.Unmarshal(call.Arguments, &arguments) != nil {
		return nil // the SDK judges these
	}
	for name := range arguments {
		if schema.Properties[name] == nil {
			return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "unknown keyword: " + name}
		}
	}
	return nil
}

func addDiagnostic[In any](d *Diagnostics, name, description string, run func(In) (any, error)) {
	d.declared[name] = schemaFor[In]()
	tool := &mcp.Tool{
		Name: name, Description: description, InputSchema: d.declared[name],
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name != purgeTool},
	}
	mcp.AddTool(d.server, tool, func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		d.queues.mu.Lock()
		defer d.queues.mu.Unlock()
		report, err := run(in)
		if err != nil {
			return nil, nil, err
		}
		return textResult(json.Marshal, report)
	})
}
