package engine

import (
	"context"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/overlay"
)

// overlay returns how the caller's upstream is presented. It is nil if the file changes nothing there.
func (a *access) overlay() *overlay.Overlay { return a.snapshot.Overlays[a.admission.Upstream] }

// translate puts the server's own name for a renamed tool into the request.
// Every later step, the audit line and the Mcp-Name header then have that name.
func (x *Exchange) translate(ctx context.Context) (call overlay.Call, _ error) {
	o, m := x.access.overlay(), &x.Request.Message
	if !o.Renames() || x.Request.Method().Access != mcp.ByTool {
		return call, nil
	}
	if err := x.growRequest(3 * len(m.Raw)); err != nil { // the params and the message are copied
		return call, err
	}
	turn, err := x.reservation.Turn(ctx, len(m.Raw))
	defer turn.End()
	if err != nil {
		return call, err
	}
	if call = o.Call(m.Params); call.Listed != "" {
		x.translated = true
		// Parsing again leaves no slice of the client's message, so that it can be freed.
		if problem := x.Request.Parse(m.WithParams(call.Params).Raw); problem != nil {
			return call, Invalid(problem)
		}
		call.Params = m.Params
	}
	return call, nil
}

// ownName returns the server's own name for the target that the request calls name.
func (x *Exchange) ownName(name string) string {
	if !x.translated && x.Request.Method().Access == mcp.ByTool {
		name, _ = x.access.overlay().Resolve(name)
	}
	return name
}

// overlayEdits reports whether the upstream's overlay can change the answer.
// A stream opened by GET has no method, and may replay the answer to any request.
func (x *Exchange) overlayEdits() bool {
	method := x.Request.Message.Method
	return (method != "" || x.Request.Verb == mcp.OpenStream) && x.access.overlay().Edits(method)
}
