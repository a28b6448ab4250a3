package front

import (
	"net/http"

	"mcp-gateway/internal/engine"
)

// Admin returns the handler of /healthz, /readyz and /metrics.
func (h *Handler) Admin() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", h.Recorder.Metrics.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeStatus(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case h.draining.Load():
			writeStatus(w, http.StatusServiceUnavailable, "draining")
		case h.Current().AuditRequired && h.Recorder.Failing():
			writeStatus(w, http.StatusServiceUnavailable, engine.ReasonAuditFailing)
		default:
			writeStatus(w, http.StatusOK, "ok")
		}
	})
	return mux
}

func writeStatus(w http.ResponseWriter, code int, status string) {
	w.Header()["Content-Type"] = typeJSON
	w.WriteHeader(code)
	_, _ = w.Write([]byte(`{"status":"` + status + `"}`))
}
