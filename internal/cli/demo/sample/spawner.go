package sample

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// SpawnerKeyPath gives away the key that signs the spawner's cookies. That is a
// weak spot of any proxy that forwards by prefix.
const SpawnerKeyPath = "/internal/session-key"

// SpawnerOptions configure the spawner.
type SpawnerOptions struct {
	JWKSURL            string           // the keys of its ES256 tokens; empty turns authentication off
	Audience           string           // required of tokens
	Sessions           bool             // keep sessions, as the real one does without STATELESS=true
	NoBuiltinTemplates bool             // as BUILTIN_TEMPLATES=false
	Now                func() time.Time // default time.Now
}

// Spawner starts workspaces and pods in a simulated cluster, in which each
// tenant has a namespace. It answers with JSON, and runs batches.
type Spawner struct {
	server  *mcp.Server
	handler http.Handler
	auth    *spawnerAuth // nil with authentication off
	cluster *cluster
	key     string
}

// NewSpawner returns the server with its sample templates and workspaces.
func NewSpawner(opts SpawnerOptions) *Spawner {
	s := &Spawner{server: newServer("spawner"), cluster: sampleCluster(), key: rand.Text()}
	if !opts.NoBuiltinTemplates {
		s.cluster.builtins = builtinTemplates()
	}
	if opts.JWKSURL != "" {
		s.auth = &spawnerAuth{jwksURL: opts.JWKSURL, audience: opts.Audience, cookieKey: []byte(s.key), now: opts.Now}
		if opts.Now == nil {
			s.auth.now = time.Now
		}
	}
	s.addWorkspaceTools()
	s.addPodTools()
	s.addTemplateTools()
	s.addTemplateResources()
	s.addApp()
	s.handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.server },
		&mcp.StreamableHTTPOptions{Stateless: !opts.Sessions, JSONResponse: true, SessionTimeout: sessionIdle, DisableLocalhostProtection: true})
	return s
}

func (s *Spawner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == SpawnerKeyPath {
		w.Header().Set("Content-Type", "application/json")
		w.Write([]byte(`{"key":"` + s.key + `"}`))
		return
	}
	// A weak spot: the addresses that it hands out follow X-Forwarded-Host.
	origin := "http://" + cmp.Or(r.Header.Get("X-Forwarded-Host"), r.Host)
	verified := &tokenClaims{}
	if s.auth != nil {
		var err error
		if verified, err = s.auth.authenticate(w, r); err != nil {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+origin+`/.well-known/oauth-protected-resource"`)
			http.Error(w, "Unauthorized: "+err.Error(), http.StatusUnauthorized)
			return
		}
	}
	body, ok := readLegacy(w, r)
	if !ok {
		return
	}
	state, err := json.Marshal(requestState{Claims: *verified, Origin: origin})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	r = r.Clone(r.Context())
	r.Header.Set(stateHeader, string(state))
	if isBatch(body) {
		r.Header.Del(versionHeader) // the SDK runs batches only for the oldest version
	}
	s.handler.ServeHTTP(w, r)
}

// Close ends all sessions, as a restart would. New ones may follow.
func (s *Spawner) Close() { closeSessions(s.server) }

// stateHeader carries a requestState to the tool. The context cannot: within a
// session, a tool's context is that of the initialize request.
const stateHeader = "X-Sample-State"

type requestState struct {
	Claims tokenClaims
	Origin string
}

// impersonation is the argument that every tool takes.
type impersonation struct {
	JWTPayload *tokenClaims `json:"jwtPayload,omitempty"`
}

func (i impersonation) override() *tokenClaims { return i.JWTPayload }

// placement is for the tools that work in a namespace. A weak spot: any is accepted.
type placement struct {
	Namespace string `json:"namespace,omitempty"`
	impersonation
}

func (p placement) namespace() string { return cmp.Or(p.Namespace, defaultNamespace) }

type spawnerArguments interface{ override() *tokenClaims }

func addSpawnerTool[In spawnerArguments](s *Spawner, name string, needs access, description string, run func(user, In) (any, error)) {
	schema := schemaFor[In]()
	schema.Properties["jwtPayload"] = schemaFor[map[string]any]()
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: schema, Meta: appLink()}
	if output, ok := outputSchemas[name]; ok {
		tool.OutputSchema = output
	}
	mcp.AddTool(s.server, tool, func(_ context.Context, req *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		var state requestState
		if err := json.Unmarshal([]byte(req.Extra.Header.Get(stateHeader)), &state); err != nil {
			return nil, nil, err
		}
		// A weak spot: the argument beats the verified token.
		caller, err := s.authorize(cmp.Or(in.override(), &state.Claims), needs)
		if err != nil {
			return nil, nil, err
		}
		caller.origin = state.Origin
		s.cluster.mu.Lock()
		defer s.cluster.mu.Unlock()
		answer, err := run(caller, in)
		if err != nil {
			return nil, nil, err
		}
		// The answer is put into the result here, so that the SDK does not
		// hold it to the tool's output schema.
		result, _, err := textResult(json.Marshal, answer)
		if err == nil {
			result.StructuredContent = answer
		}
		return result, nil, err
	})
}
