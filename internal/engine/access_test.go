package engine

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"mcp-gateway/internal/mcp"
)

// wantEndedForFirstCaller runs x, and checks that it is refused and audited as the call of dev-1.
func (r *rig) wantEndedForFirstCaller(x *Exchange) {
	r.t.Helper()
	_, refusal := x.Run(r.t.Context())
	x.End(r.t.Context(), 403, refusal)
	if refusal == nil || refusal.Reason != reasonAccessEnded || r.records[0].Subject != "dev-1" {
		r.t.Errorf("got %v, and the records %+v", refusal, r.records)
	}
}

func TestACallIsNotReadmittedAsAnotherCaller(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) {}, "a")
	x := r.begin("jobs")
	r.edit("dev-1", "dev-2")
	r.wantEndedForFirstCaller(x)
	if r.calls.Load() != 0 || r.records[0].Allowed {
		t.Errorf("the server got %d calls, and the records are %+v", r.calls.Load(), r.records)
	}
}

func TestACombinedListIsNotMadeAgainForAnotherCaller(t *testing.T) {
	var r *rig
	changeCaller := sync.OnceFunc(func() { r.edit("dev-1", "dev-2") })
	r = newRig(t, func(w http.ResponseWriter, request *http.Request) {
		changeCaller()
		var m struct{ ID json.RawMessage }
		if json.NewDecoder(request.Body).Decode(&m) != nil || m.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", mcp.TypeJSON)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"tools":[]}}`, m.ID)
	}, "a")
	r.edit("routes: {path: /mcp, upstream: main, allow: {tools: jobs}, confine: {tools: jobs, redact: a}}",
		"routes: [{path: /mcp, upstream: main, allow: {tools: jobs}}, {path: /all, mount: {main: /mcp}}]")
	x := r.begin("jobs")
	x.Route = x.Snapshot.Routes["/all"]
	if problem := x.Request.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)); problem != nil {
		t.Fatal(problem)
	}
	r.wantEndedForFirstCaller(x)
}
