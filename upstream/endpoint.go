package upstream

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"mcp-gateway/internal/backend"
)

// endpointTarget returns the path and query of an endpoint that the server at
// base has named. Messages carry the caller's identity and the upstream's
// credentials, so the endpoint must be on the same origin. A server that is sent
// another Host header, hostHeader, may name that host instead.
//
// The errors leave out the path and the query, which hold the session's id.
func endpointTarget(base *url.URL, hostHeader, endpoint string) (string, error) {
	u, err := base.Parse(endpoint)
	if err != nil || u.User != nil || strings.Contains(u.RequestURI(), " ") || !strings.HasPrefix(u.RequestURI(), "/") {
		return "", backend.Invalid(errors.New("the server's SSE endpoint is not a URL"))
	}
	if named := origin(u); named != origin(base) && (hostHeader == "" || named != origin(&url.URL{Scheme: base.Scheme, Host: hostHeader})) {
		return "", backend.Invalid(errors.New("the server's SSE endpoint is not on the origin of its url"))
	}
	return u.RequestURI(), nil
}

// origin returns the scheme, host and port of u in one spelling.
func origin(u *url.URL) [3]string {
	defaultPort := "80"
	if u.Scheme == "https" {
		defaultPort = "443"
	}
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPort)}
}
