package proxy

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/observe/audit"
	"mcp-gateway/policy"
)

// A call is one message on its way through the gateway. It knows nothing of
// the connection that it came by.
type call struct {
	gateway   *Gateway
	snapshot  *live.Snapshot
	route     *live.Route
	requestID string

	credential credential
	identity   *authn.Identity
	caller     *policy.Caller

	verb     string // the HTTP method
	headers  protocolHeaders
	message  jsonrpc.Message // as the client sent it; zero for GET and DELETE
	meta     []byte          // its params._meta
	modern   bool
	decision policy.Decision
	// session is the upstream's own id, and replica where it or a task lives.
	session, replica string
	// watchedTasks is the opened ids that subscriptions/listen names.
	watchedTasks [][]byte
	// filter is nil if the answer passes untouched.
	filter *answerFilter
	// slot is where the call counts against its tenant, if it does yet.
	slot *limit.Slots
}

// An exchange is a call and its HTTP request and response.
type exchange struct {
	call
	w        http.ResponseWriter
	r        *http.Request
	traced   context.Context // the request's, with its span
	record   audit.Record
	bodyRead bool
	audited  bool
}

// pipeline is the way of a request. It returns nil once it has relayed an answer.
func (x *exchange) pipeline() *refusal {
	ctx := x.traced
	if preflight, err := x.checkOrigin(); preflight || err != nil {
		return err
	}
	if err := x.authenticate(ctx); err != nil {
		return x.countFailure(ctx, err)
	}
	if err := x.admit(chosenTenant(x.r)); err != nil {
		return err
	}
	defer x.vacate()
	if err := x.parse(); err != nil {
		return err
	}
	if err := x.readmit(ctx); err != nil {
		return err
	}
	ctx = policy.NewContext(ctx, x.caller)
	if err := x.decide(); err != nil {
		return err
	}
	if err := x.limit(ctx); err != nil {
		return err
	}
	request, err := x.prepare(ctx)
	if err != nil {
		return err
	}
	x.gateway.batch.letOthersCatchUp()
	response, err := x.forward(ctx, request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return x.relay(ctx, response)
}

func (g *Gateway) serveRoute(w http.ResponseWriter, r *http.Request, s *live.Snapshot, route *live.Route, requestID string) {
	x := &exchange{call: call{gateway: g, snapshot: s, route: route, requestID: requestID, verb: r.Method}, w: w, r: r}
	x.traced, x.record.Time = g.traces.Start(r), g.clock.Now()
	x.modern = mcp.Modern(first(r.Header["Mcp-Protocol-Version"]))

	g.batch.letOthersCatchUp()
	err := x.pipeline()
	started := x.record.Status != 0
	if err != nil && !started {
		x.refuse(err)
	}
	x.audit(err)
	if err != nil && started && !err.reported {
		panic(http.ErrAbortHandler) // or the client would take half an answer for a whole one
	}
	g.batch.letOthersCatchUp() // net/http writes a small answer when the handler returns
}

// chosenTenant returns the tenant that a request asks for. Choices that
// disagree are joined, which names no tenant.
func chosenTenant(r *http.Request) string {
	choices := r.Header["X-Tenant"]
	if r.URL.RawQuery != "" {
		choices = append(r.URL.Query()["tenant"], choices...)
	}
	for _, choice := range choices {
		if choice != choices[0] {
			return strings.Join(choices, ",")
		}
	}
	return first(choices)
}

func (c *call) admit(chosen string) *refusal {
	if c.caller, c.decision = c.snapshot.Policy.Settle(c.identity, chosen); c.decision.Allowed {
		c.decision = c.route.Admit(c.caller)
	}
	return c.refusalOf(&c.decision)
}

// staleAfter is how long a body may take before its credential is checked again.
const staleAfter = time.Second

// readmit goes through the gate again if the body came late or the policy has
// changed meanwhile. Else a caller could send the headers while they had
// access, and choose the call after losing it.
func (x *exchange) readmit(ctx context.Context) *refusal {
	current := x.gateway.live.Load()
	if current == x.snapshot && x.gateway.clock.Now().Sub(x.record.Time) < staleAfter {
		return nil
	}
	route := current.Routes[x.route.Path]
	if route == nil {
		return forbidden(reasonAccessEnded, "this route has been removed")
	}
	x.vacate()
	tenant := x.caller.Tenant
	x.snapshot, x.route = current, route
	if err := x.verify(ctx); err != nil {
		return err
	}
	return x.admit(tenant)
}

func (c *call) decide() *refusal {
	switch {
	case c.verb != http.MethodPost:
		c.decision.Filter = c.route.StreamFilter(c.caller)
	case c.modern && mcp.Lookup(c.message.Method).Retired,
		c.message.ID != nil && strings.HasPrefix(c.message.Method, "notifications/"): // these are open only as notifications
		c.decision = policy.Decision{Reason: policy.ReasonMethodNotAllowed, Refusal: policy.RefusedMethod, Message: "Method not found"}
	default:
		c.decision = c.route.Decide(c.caller, c.message.Method, c.message.Params)
	}
	return c.refusalOf(&c.decision)
}

// newRequestID is unique, but no secret.
func newRequestID() string {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	return hex.EncodeToString(id[:])
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
