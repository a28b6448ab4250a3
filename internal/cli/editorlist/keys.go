package editorlist

import (
	"cmp"
	"path"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const maxKey = 20

var (
	accents  = regexp.MustCompile(`\p{Mn}`)
	notInKey = regexp.MustCompile(`[^a-z0-9]+`)
)

// assignKeys gives each server a distinct key. A name that is a valid key stays as it is.
func assignKeys(servers []*Server) {
	// A key is the first segment of a route's path, and the gateway keeps these for itself.
	taken := map[string]bool{"auth": true, "healthz": true, "readyz": true}
	for _, server := range servers {
		if keyFor(server.Name) == server.Name && !taken[server.Name] {
			server.Key, taken[server.Name] = server.Name, true
		}
	}
	for _, server := range servers {
		if server.Key != "" {
			continue
		}
		base := keyFor(server.Name)
		server.Key = base
		for n := 2; taken[server.Key]; n++ {
			suffix := "-" + strconv.Itoa(n)
			server.Key = shorten(base, maxKey-len(suffix)) + suffix
		}
		taken[server.Key] = true
	}
}

func keyFor(name string) string {
	if len(name) > maxKey {
		name = path.Base(name) // registries have names such as io.github.OWNER/SERVER
	}
	name = strings.ToLower(accents.ReplaceAllString(norm.NFKD.String(name), ""))
	return cmp.Or(shorten(strings.TrimLeft(notInKey.ReplaceAllString(name, "-"), "-"), maxKey), "server")
}

func shorten(key string, size int) string { return strings.TrimRight(key[:min(len(key), size)], "-") }
