package front

import (
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/limit"
)

// logCapacity says which limits hold on this machine, and warns if they are lower than the file's.
func (h *Handler) logCapacity(s *live.Snapshot) {
	c := s.Capacity
	if c.Connections < s.Limits.Connections {
		h.Logger.Warn("limits.connections is lowered to fit the limit on open files; raise that limit to serve more",
			"open_files", limit.OpenFiles(), "connections", c.Connections, "tenant_calls", c.TenantCalls, "tenant_streams", c.TenantStreams)
	}
	h.Logger.Info("capacity", "connections", c.Connections, "memory_mib", c.Memory>>20)
}

// noteShed counts a connection that the gate has closed, and logs a lack of room at most once a minute.
func (h *Handler) noteShed(why shed) {
	h.Recorder.Metrics.CountShed(string(why))
	if why == shedManyLines {
		return // no limit on connections is involved, and the client has been told
	}
	if now, last := h.Clock.Now().Unix(), h.shedLogged.Load(); now-last >= 60 && h.shedLogged.CompareAndSwap(last, now) {
		h.Logger.Warn("closing connections: limits.connections is reached, or the memory that strangers may hold",
			"closed", string(why), "limit", h.Current().Capacity.Connections)
	}
}

// Connections counts the open connections of clients. It is zero for a Handler that is mounted in another server.
func (h *Handler) Connections() int {
	if g := h.gate.Load(); g != nil {
		return g.count()
	}
	return 0
}
