package delegate

import (
	"net/http"
	"strings"

	"mcp-gateway/internal/mcp"
)

// ownCookiePrefix starts the name of every cookie that the gateway sets, after any "__Host-".
const ownCookiePrefix = "mcp-gateway-"

// Select returns the headers of a request that the application is sent, in the
// order of c.Headers. It leaves out empty headers and the gateway's own cookies.
// It reports repeated if a header other than Cookie has several values, since
// the application could read either.
func (c *Config) Select(from http.Header) (selected []mcp.Header, repeated bool) {
	for _, name := range c.Headers {
		var value string
		switch values := from[name]; {
		case name == "Cookie":
			value = withoutOwnCookies(values)
		case len(values) > 1:
			return nil, true
		case len(values) == 1:
			value = values[0]
		}
		if value != "" {
			selected = append(selected, mcp.Header{Name: name, Value: value})
		}
	}
	return selected, false
}

// withoutOwnCookies joins Cookie headers into one, without the gateway's cookies.
// The others keep their spelling, which net/http's parser would not guarantee.
func withoutOwnCookies(lines []string) string {
	var kept strings.Builder
	for _, line := range lines {
		for cookie := range strings.SplitSeq(line, ";") {
			cookie = strings.Trim(cookie, " \t\r\n")
			if cookie == "" || strings.HasPrefix(strings.TrimPrefix(cookie, "__Host-"), ownCookiePrefix) {
				continue
			}
			if kept.Len() > 0 {
				kept.WriteString("; ")
			}
			kept.WriteString(cookie)
		}
	}
	return kept.String()
}
