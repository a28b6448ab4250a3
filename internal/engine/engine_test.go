package engine

import (
	"context"
	"go/build"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mcp-gateway/authn"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/observe/audit"
	"mcp-gateway/internal/observe/telemetry"
	"mcp-gateway/upstream"
)

func TestTheEngineDoesNotImportHTTP(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil || len(pkg.Imports) == 0 {
		t.Fatal(pkg.Imports, err)
	}
	if slices.ContainsFunc(pkg.Imports, func(path string) bool { return strings.HasPrefix(path, "net/http") }) {
		t.Errorf("it imports %v", pkg.Imports)
	}
}

// A rig is an engine with no front. It is its own Authenticator and Recorder.
type rig struct {
	*Engine
	t      *testing.T
	holder *live.Holder
	file   string
	url    string
	calls  atomic.Int32 // that reached the server
	// duringIdentify, unless nil, runs in each check of a credential.
	duringIdentify atomic.Pointer[func(*live.Snapshot)]
	records        []audit.Record
}

func newRig(t *testing.T, server http.HandlerFunc, redact string) *rig {
	r := &rig{t: t, file: filepath.Join(t.TempDir(), "gateway.yaml")}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.calls.Add(1)
		server(w, request)
	}))
	t.Cleanup(web.Close)
	r.url = web.URL
	r.write(redact)
	logger := slog.New(slog.DiscardHandler)
	pool := upstream.NewPool(upstream.Options{Logger: logger})
	t.Cleanup(pool.Close)
	var err error
	if r.holder, err = live.Open(live.Options{Path: r.file, Pool: pool, Clock: clock.System{}, Logger: logger}); err != nil {
		t.Fatal(err)
	}
	r.Engine = New(Options{Current: r.holder.Load, Authenticator: r, Recorder: r, Clock: clock.System{}, Logger: logger})
	return r
}

func (r *rig) write(redact string) {
	file := `{version: 1, auth: {tokens: {subject: dev-1, token: a-token-of-16-characters}}, upstreams: {main: {url: "` + r.url + `"}},
routes: {path: /mcp, upstream: main, allow: {tools: jobs}, confine: {tools: jobs, redact: ` + redact + `}}}`
	if err := os.WriteFile(r.file, []byte(file), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) reload(redact string) {
	r.write(redact)
	if err := r.holder.Reload(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) Identify(ctx context.Context, s *live.Snapshot, route *live.Route, c *Credential) (*authn.Identity, error) {
	if during := r.duringIdentify.Load(); during != nil {
		(*during)(s)
	}
	return s.Verifier.Verify(ctx, c.Bearer, route.URL)
}

func (*rig) IsStored(*Credential) bool { return false }
func (*rig) Failing() bool             { return false }

func (r *rig) Record(_ context.Context, _ *live.Snapshot, record *audit.Record, _ telemetry.Labels) {
	r.records = append(r.records, *record)
}

func (r *rig) begin(tool string) *Exchange {
	s, request := r.Current(), mcp.Request{Verb: mcp.Post}
	if problem := request.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `"}}`)); problem != nil {
		r.t.Fatal(problem)
	}
	return r.Begin(Call{ID: "r", Snapshot: s, Route: s.Routes["/mcp"], Credential: Credential{Bearer: "a-token-of-16-characters"}, Request: request})
}

const response = `{"jsonrpc":"2.0","id":1,"result":{"structuredContent":{"a":"first","b":"second"}}}`

func TestACallIsAValueAndItsAnswerIsMessages(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mcp.TypeJSON)
		io.WriteString(w, response)
	}, "a")
	refused := r.begin("other")
	_, refusal := refused.Run(t.Context())
	refused.End(t.Context(), 200, refusal)
	if refusal == nil || refusal.Kind != InvalidParams || r.calls.Load() != 0 {
		t.Fatalf("got %v and %d calls", refusal, r.calls.Load())
	}

	allowed := r.begin("jobs")
	answer, refusal := allowed.Run(t.Context())
	allowed.End(t.Context(), 200, refusal)
	if want := `{"structuredContent":{"a":"[redacted]","b":"second"}}`; refusal != nil || string(answer.Message.Result) != want {
		t.Fatalf("got %+v, %v", answer, refusal)
	}
	if len(r.records) != 2 || r.records[0].Reason != "not_allowed" || !r.records[1].Allowed || r.Load().Calls != 0 {
		t.Errorf("the records are %+v, and the load %+v", r.records, r.Load())
	}
}

func TestTheNewestReloadsFilterWinsOverASlowRecheck(t *testing.T) {
	send := make(chan struct{})
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mcp.TypeEvents)
		w.(http.Flusher).Flush()
		<-send
		io.WriteString(w, "data: "+response+"\n\n")
	}, "a")
	x := r.begin("jobs")
	answer, refusal := x.Run(t.Context())
	if refusal != nil {
		t.Fatal(refusal)
	}
	defer x.End(t.Context(), 200, nil)

	// The first reload's recheck stops in each check of the credential, until it is told to go on.
	stopped, goOn := make(chan struct{}), make(chan struct{})
	stop := func(*live.Snapshot) {
		stopped <- struct{}{}
		<-goOn
	}
	var slow sync.WaitGroup
	r.reload("a")
	r.duringIdentify.Store(&stop)
	slow.Go(func() { r.Recheck(t.Context()) })
	<-stopped

	r.duringIdentify.Store(nil)
	r.reload("[a, b]")
	r.Recheck(t.Context())

	// It finishes under the older policy, finds that replaced, and stops again.
	r.duringIdentify.Store(&stop)
	goOn <- struct{}{}
	<-stopped
	close(send)
	event, err := answer.Stream.Next()
	if err != nil || strings.Contains(string(event.Bytes()), "second") {
		t.Errorf("got %s, %v", event.Bytes(), err)
	}
	close(goOn)
	slow.Wait()
}
