package front

import (
	"net/http"
	"net/netip"
	"strings"

	"mcp-gateway/internal/config/live"
)

// This file reads which tenant a request asks for, and where it came from.

// chosenTenant returns the tenant that a request asks for. If it names several,
// they are joined by commas, which is no tenant's id, and so it is refused.
func chosenTenant(r *http.Request) string {
	choices := r.Header["X-Tenant"]
	if r.URL.RawQuery != "" {
		choices = append(r.URL.Query()["tenant"], choices...)
	}
	for _, choice := range choices {
		if choice != choices[0] {
			return strings.Join(choices, ",")
		}
	}
	return first(choices)
}

// clientIP returns the peer's address. Behind trusted proxies, it returns the nearest address that is not one of theirs.
func clientIP(r *http.Request, s *live.Snapshot) string {
	peer := r.RemoteAddr[:max(0, strings.LastIndexByte(r.RemoteAddr, ':'))]
	client := strings.Trim(peer, "[]")
	if s.TrustedProxies == nil {
		return client
	}
	address, err := netip.ParseAddr(client)
	// Each proxy appends its peer, so what stands further left is a client's own claim.
	for hops := strings.Join(r.Header["X-Forwarded-For"], ","); err == nil && hops != "" && s.Trusts(address); {
		comma := strings.LastIndexByte(hops, ',')
		if address, err = parseHop(strings.TrimSpace(hops[comma+1:])); err == nil {
			client = address.String()
		}
		hops = hops[:max(0, comma)]
	}
	return client
}

// parseHop also reads the port that some load balancers add.
func parseHop(hop string) (netip.Addr, error) {
	address, err := netip.ParseAddr(hop)
	if err != nil {
		var withPort netip.AddrPort
		withPort, err = netip.ParseAddrPort(hop)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone(""), err
}
