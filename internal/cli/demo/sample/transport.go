package sample

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	sessionHeader = "Mcp-Session-Id"
	maxBodyBytes  = 4 << 20
	sessionIdle   = 30 * time.Minute
)

// readLegacy makes the checks that the servers share, and returns the
// body, which it leaves readable. It has answered when ok is false.
func readLegacy(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	if r.URL.Path != Path {
		http.NotFound(w, r)
		return nil, false
	}
	if version := r.Header.Get(versionHeader); version != "" && !slices.Contains(legacyVersions, version) {
		badRequest(w, "unsupported protocol version")
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		http.Error(w, "the body is unreadable or over 4 MiB", http.StatusRequestEntityTooLarge)
		return nil, false
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, true
}

func isBatch(body []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(body), []byte("["))
}

// badRequest answers 400 with a JSON-RPC error. The reason needs no escaping.
func badRequest(w http.ResponseWriter, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	w.Write([]byte(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"` + reason + `"}}`))
}

// loopbackHost reports whether a Host header names loopback, and has a port.
func loopbackHost(header string) (loopback, port bool) {
	host := url.URL{Host: header}
	return host.Hostname() == "localhost" || net.ParseIP(host.Hostname()).IsLoopback(), host.Port() != ""
}

// crlfWriter ends the lines of an event stream with CRLF, as Python servers do.
type crlfWriter struct{ http.ResponseWriter }

func (w crlfWriter) Write(p []byte) (int, error) {
	if w.Header().Get("Content-Type") != "text/event-stream" {
		return w.ResponseWriter.Write(p)
	}
	if _, err := w.ResponseWriter.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n"))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Unwrap lets http.ResponseController flush.
func (w crlfWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
