package front

import (
	"net/http"

	"mcp-gateway/internal/engine"
)

const exposedHeaders = "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After, X-Request-Id"

// checkOrigin refuses pages of foreign origins, and lets those of allowed origins read the answer.
func (x *routeRequest) checkOrigin() *engine.Refusal {
	origins := x.r.Header["Origin"]
	if origins == nil {
		return nil
	}
	h := x.w.Header()
	h.Set("Vary", "Origin")
	if len(origins) > 1 || !x.call.Snapshot.AllowsOrigin(origins[0]) {
		return &engine.Refusal{Kind: engine.Forbidden, Reason: reasonOrigin, Message: "this origin may not call the gateway"}
	}
	h.Set("Access-Control-Allow-Origin", origins[0])
	h.Set("Access-Control-Expose-Headers", exposedHeaders)
	return nil
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header["Access-Control-Request-Method"] != nil
}

// answerPreflight allows any header. The Mcp-Param headers cannot be listed in
// advance, and only the protocol's own headers are forwarded in any case.
func answerPreflight(w http.ResponseWriter, r *http.Request, methods string) {
	h := w.Header()
	h.Set("Access-Control-Allow-Methods", methods)
	h["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
	h.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}
