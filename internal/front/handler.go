// Package front is the way in: it turns HTTP requests into calls of the engine,
// and the engine's answers into HTTP responses.
//
// A [Handler] routes each request to an MCP route, a public document or a page
// of the account package. For a route it checks the origin, finds the
// credential, reads the body when the engine asks for it, and writes JSON or
// SSE. [Handler.Serve] runs it on a listener, and drains it at shutdown.
package front

import (
	"encoding/binary"
	"encoding/hex"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"mcp-gateway/internal/account"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/observe"
)

// A Handler serves the gateway's public address. All of its exported fields are required.
type Handler struct {
	// Current returns the configuration that is being served.
	Current  func() *live.Snapshot
	Engine   *engine.Engine
	Accounts *account.Service
	Recorder *observe.Recorder
	Clock    clock.Clock
	Logger   *slog.Logger

	draining atomic.Bool
	// discarding counts the refused bodies that are being read to their end.
	discarding atomic.Int64
	// gate is that of the public listener, once Serve has begun.
	gate atomic.Pointer[gate]
	// shedLogged is when the closing of connections was last logged, in Unix seconds.
	shedLogged atomic.Int64
}

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from := arrivalOf(r)
	from.peer.beginRequest(from.headerSize)
	defer from.peer.endRequest(from.headerSize)
	s := h.Current()
	requestID := newRequestID()
	w.Header()["X-Request-Id"] = []string{requestID}
	if h.draining.Load() {
		w.Header().Set("Connection", "close")
	}

	// The path is matched as it was sent: nothing is decoded, cleaned or redirected.
	path := strings.TrimSuffix(r.URL.EscapedPath(), "/")
	if s.Routes[path] == nil {
		path = withoutPrefix(path, s.Prefix)
	}
	if route := s.Routes[path]; route != nil {
		h.serveRoute(w, r, s, route, requestID, from)
	} else if from.headerLines > maxHeaderLines {
		w.Header().Set("Connection", "close")
		http.Error(w, tooManyHeaders, http.StatusRequestHeaderFieldsTooLarge)
	} else if !h.serveDocument(w, r, s, path) && !h.serveAccount(w, r, s, path, requestID) {
		http.Error(w, "mcp-gateway has no route at this path", http.StatusNotFound)
	}
}

// maxHeaderLines bounds a request's headers. Each takes far more memory than its bytes on the wire.
const maxHeaderLines = 256

var tooManyHeaders = "the request has more than " + strconv.Itoa(maxHeaderLines) + " header lines"

// An arrival is what a request costs before anything is known of it, and the connection that it came by.
type arrival struct {
	peer *peer
	// headerSize estimates the memory of the parsed head.
	headerSize, headerLines int
}

func arrivalOf(r *http.Request) arrival {
	const lineOverhead = 80
	a := arrival{peer: peerOf(r), headerSize: len(r.RequestURI)}
	for name, values := range r.Header {
		for _, value := range values {
			a.headerSize, a.headerLines = a.headerSize+len(name)+len(value)+lineOverhead, a.headerLines+1
		}
	}
	return a
}

// withoutPrefix lets an ingress strip the prefix of public_url, or leave it.
func withoutPrefix(path, prefix string) string {
	if rest, ok := strings.CutPrefix(path, prefix); ok && (rest == "" || rest[0] == '/') {
		return rest
	}
	return path
}

// newRequestID returns an id that is unique, but no secret.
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
