package bridge

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"mcp-gateway/internal/mcp"
)

// maxCookieBytes bounds the cookies of one session. A cookie that does not fit is not kept.
const maxCookieBytes = 4 << 10

// A cookieJar keeps the cookies of one session, so that a load balancer sends
// all its requests to the same server. They all go to one URL, so paths and
// domains do not matter. The zero value is empty, and safe for concurrent use.
type cookieJar struct {
	mu    sync.Mutex
	pairs []string // each is name=value
}

// keep takes the Set-Cookie headers of a response.
func (j *cookieJar) keep(headers string, now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for header := range strings.Lines(headers) {
		cookie, err := http.ParseSetCookie(strings.TrimSpace(header))
		if err != nil {
			continue
		}
		j.pairs = slices.DeleteFunc(j.pairs, func(pair string) bool { return strings.HasPrefix(pair, cookie.Name+"=") })
		expired := cookie.MaxAge < 0 || (cookie.MaxAge == 0 && !cookie.Expires.IsZero() && cookie.Expires.Before(now))
		pair := (&http.Cookie{Name: cookie.Name, Value: cookie.Value, Quoted: cookie.Quoted}).String()
		if !expired && len(strings.Join(j.pairs, "; "))+len(pair) <= maxCookieBytes {
			j.pairs = append(j.pairs, pair)
		}
	}
}

// appendHeader adds the Cookie header, if there are cookies.
func (j *cookieJar) appendHeader(headers []mcp.Header) []mcp.Header {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.pairs) == 0 {
		return headers
	}
	return append(headers, mcp.Header{Name: "Cookie", Value: strings.Join(j.pairs, "; ")})
}
