package front

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcp-gateway/internal/account/broker"
	"mcp-gateway/internal/config/live"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	keySetPath           = "/.well-known/jwks.json"
)

// serveDocument answers the paths that need no credentials, and reports whether path is one.
func (h *Handler) serveDocument(w http.ResponseWriter, r *http.Request, s *live.Snapshot, path string) bool {
	var body []byte
	var err error
	switch resource, isMetadata := strings.CutPrefix(path, resourceMetadataPath); {
	case isMetadata:
		route := s.Routes[resource]
		if route == nil {
			// RFC 9728 puts the prefix of public_url after the well-known part.
			route = s.Routes[withoutPrefix(resource, s.Prefix)]
		}
		if route == nil {
			return false
		}
		body, err = json.Marshal(oauthex.ProtectedResourceMetadata{
			Resource: route.URL, AuthorizationServers: s.AuthorizationServers(), ScopesSupported: s.AdvertisedScopes(route.Scopes),
			BearerMethodsSupported: []string{"header"},
		})
	case s.Brokers() && (path == broker.MetadataPath || path == broker.MetadataPath+s.Prefix):
		body, err = broker.Metadata(s)
	case path == keySetPath && (s.Asserts() || s.Secrets != nil):
		body, err = s.Keys().KeySet()
	case path == keySetPath:
		body = []byte(`{"keys":[]}`)
	case path == "/healthz":
		body = []byte(`{"status":"ok"}`)
	default:
		return false
	}

	w.Header().Set("Access-Control-Allow-Origin", "*")
	switch {
	case err != nil:
		h.Logger.Error("cannot make a document", "path", path, "error", err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	case isPreflight(r):
		answerPreflight(w, r, "GET")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
	default:
		w.Header()["Content-Type"] = typeJSON
		_, _ = w.Write(body)
	}
	return true
}
