package engine

import (
	"slices"

	"mcp-gateway/internal/seal"
)

// This file tells a listening client when connecting or disconnecting a server has changed its lists.

// ConnectionsChanged has the listeners of a user look at once for credentials that have come or
// gone. An empty subject stands for all of the tenant. Listeners on other replicas find out within recheckInterval.
func (e *Engine) ConnectionsChanged(tenant, subject string) {
	all := &e.listeners
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, ofCaller := range all.byCaller {
		for _, l := range ofCaller {
			if c := l.exchange.access.caller; c.Tenant == tenant && (subject == "" || c.Subject == subject) {
				l.recountSoon()
			}
		}
	}
}

func (l *listener) recountSoon() { l.alter(func() { l.recount = true }) }

// countConnections notes that the lists have changed if the caller's stored credentials
// are others than at the last count. It runs on the stream's own goroutine.
func (l *listener) countConnections() {
	sources := slices.DeleteFunc(l.shown.sources(), func(s source) bool { return !s.snapshot.ListsConnectTool(s.admission.Upstream) })
	if len(sources) == 0 {
		l.connections = ""
		return
	}
	l.recountLater()
	var working []string
	for _, s := range sources {
		status, err := l.exchange.engine.Credentials.Status(l.ctx, s.credential(), s.caller)
		if err != nil {
			return
		} else if status.Works {
			working = append(working, status.ID)
		}
	}
	before := l.connections
	l.connections = seal.Digest(working...)
	if before != "" && before != l.connections {
		for _, list := range l.wanted {
			l.note(list)
		}
	}
}

func (l *listener) recountLater() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopRecount != nil {
		l.stopRecount()
	}
	if !l.ended {
		l.stopRecount = l.exchange.engine.Clock.AfterFunc(recheckInterval, l.recountSoon)
	}
}
