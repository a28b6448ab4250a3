package sample

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// GraphOptions configure the graph server.
type GraphOptions struct {
	Taint      bool                  // adds taint_analysis
	Links      map[string]string     // symbolic links on the simulated disk, from file to file
	Rebuilding func(context.Context) // runs as each rebuild starts; a slow rebuild blocks in it
}

// Graph indexes source code and answers queries about it. It learns the tenant
// from arguments alone. Over HTTP it insists on sessions and answers with SSE.
type Graph struct {
	opts    GraphOptions
	server  *mcp.Server
	handler http.Handler
	index   *index
}

// NewGraph returns the server with its sample repositories indexed.
func NewGraph(opts GraphOptions) *Graph {
	g := &Graph{opts: opts, server: newServer("graph"), index: sampleIndex(opts.Links)}
	g.addTools()
	beforeCalls(g.server, unquoteChangedFiles)
	g.handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return g.server },
		&mcp.StreamableHTTPOptions{SessionTimeout: sessionIdle, DisableLocalhostProtection: true})
	return g
}

func (g *Graph) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if loopback, port := loopbackHost(r.Host); !loopback || !port {
		http.Error(w, "Host must be loopback with a port", http.StatusMisdirectedRequest)
		return
	}
	body, ok := readLegacy(w, r)
	switch {
	case !ok:
	case isBatch(body):
		badRequest(w, "batches are not supported")
	case r.Header.Get(sessionHeader) == "" && !isInitialize(body):
		badRequest(w, "a session id is required")
	default:
		g.handler.ServeHTTP(crlfWriter{w}, r)
	}
}

// ServeStdio serves one client until its input or ctx ends.
func (g *Graph) ServeStdio(ctx context.Context, in io.ReadCloser, out io.WriteCloser) error {
	return g.server.Run(ctx, &mcp.IOTransport{Reader: in, Writer: out})
}

// Close ends all sessions, as a restart would. New ones may follow.
func (g *Graph) Close() { closeSessions(g.server) }

func closeSessions(server *mcp.Server) {
	for session := range server.Sessions() {
		_ = session.Close() // it is gone either way
	}
}

func isInitialize(body []byte) bool {
	var message struct {
		Method string `json:"method"`
	}
	return json.Unmarshal(body, &message) == nil && message.Method == "initialize"
}

// unquoteChangedFiles has a weak spot: a string that holds a JSON list is taken
// for the list, so a check of list entries alone would miss it.
func unquoteChangedFiles(call *mcp.CallToolParamsRaw) (err error) {
	var (
		arguments map[string]json.RawMessage
		quoted    string
	)
	if json.Unmarshal(call.Arguments, &arguments) == nil &&
		json.Unmarshal(arguments["changed_files"], &quoted) == nil && json.Valid([]byte(quoted)) {
		arguments["changed_files"] = json.RawMessage(quoted)
		call.Arguments, err = json.Marshal(arguments)
	}
	return err
}
