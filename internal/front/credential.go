package front

import (
	"net/http"
	"slices"
	"strings"

	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
)

// credentialOf returns the first of these that a request has: Authorization, an
// issuer's header, the gateway's cookie, the delegate's headers. The others are
// not read, so a later credential never rescues a bad earlier one.
func credentialOf(r *http.Request, s *live.Snapshot) (c engine.Credential, _ *engine.Refusal) {
	if values := r.Header["Authorization"]; values != nil {
		if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			c.Bearer = strings.TrimLeft(token, " ")
		}
		c.Ambiguous = len(values) > 1
		return c, nil
	}
	for _, name := range s.IngressHeaders {
		if values := r.Header[name]; values != nil {
			// An ingress adds its header to every request that has its cookie, whichever site caused the request.
			return unlessCrossSite(r, s, engine.Credential{Ingress: mcp.Header{Name: name, Value: values[0]}, Ambiguous: len(values) > 1})
		}
	}
	if s.Login != nil && len(r.CookiesNamed(login.CookieName(s, login.SessionCookie))) > 0 {
		return sessionCredential(r, s)
	}
	if s.Delegate != nil {
		return delegatedCredential(r, s)
	}
	return c, nil
}

// sessionCredential returns the gateway's own cookie, which counts only in a POST.
func sessionCredential(r *http.Request, s *live.Snapshot) (engine.Credential, *engine.Refusal) {
	cookie := login.CookieValue(r, s, login.SessionCookie)
	if cookie == "" || r.Method != http.MethodPost {
		return engine.Credential{}, nil
	}
	if !login.SameOrigin(r, s.Origin) {
		return engine.Credential{}, crossSite("the session cookie counts only on the gateway's own pages; send a bearer token")
	}
	return engine.Credential{Cookie: cookie}, nil
}

func delegatedCredential(r *http.Request, s *live.Snapshot) (c engine.Credential, _ *engine.Refusal) {
	c.Delegated, c.Ambiguous = s.Delegate.Select(r.Header)
	if c.Delegated == nil {
		return c, nil
	}
	// By now checkOrigin has refused an Origin that is not allowed. A page of an allowed
	// origin may send a key that it holds, as it may send a bearer, but not the user's cookies.
	hasCookie := slices.ContainsFunc(c.Delegated, func(h mcp.Header) bool { return h.Name == "Cookie" })
	if r.Header["Origin"] != nil && !hasCookie {
		return c, nil
	}
	return unlessCrossSite(r, s, c)
}

// unlessCrossSite returns c, unless another site may have made a browser send r.
func unlessCrossSite(r *http.Request, s *live.Snapshot, c engine.Credential) (engine.Credential, *engine.Refusal) {
	if !login.SameOrigin(r, s.Origin) {
		return engine.Credential{}, crossSite("this credential counts only on pages of the gateway's own origin; send a bearer token")
	}
	// A link or an image causes a GET without Origin, and over plain http also without
	// Sec-Fetch-Site. It cannot have a header of MCP's, which clients always send.
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if isRead && r.Header[mcp.HeaderVersion] == nil && r.Header[mcp.HeaderSession] == nil {
		return engine.Credential{}, crossSite("with this credential, a GET needs the header " + mcp.HeaderVersion + " or " + mcp.HeaderSession)
	}
	return c, nil
}

func crossSite(message string) *engine.Refusal {
	return &engine.Refusal{Kind: engine.Forbidden, Reason: reasonCrossSite, Message: message}
}
