package policy

import (
	"slices"
	"strings"

	"mcp-gateway/internal/mcp"
)

// A glob is the literal pieces between the wildcards of a pattern.
type glob []string

func newGlob(pattern string) glob { return strings.Split(pattern, "*") }

func (g glob) match(text string) bool { return g.matchNarrow(text, 0) }

// matchNarrow is match, except that the first narrow wildcards stay within one
// segment of a URI.
func (g glob) matchNarrow(text string, narrow int) bool {
	if len(g) == 1 {
		return text == g[0]
	}
	rest, ok := strings.CutPrefix(text, g[0])
	for i := 1; ok && i < len(g); i++ {
		var gap string
		if i == len(g)-1 {
			gap, ok = strings.CutSuffix(rest, g[i])
		} else {
			gap, rest, ok = strings.Cut(rest, g[i])
		}
		ok = ok && (i > narrow || !strings.ContainsAny(gap, "/?#"))
	}
	return ok
}

// names matches the names of tools, prompts or methods.
type names struct {
	exact map[string]bool
	globs []glob
}

func newNames(patterns []string) names {
	n := names{exact: map[string]bool{}}
	for _, pattern := range patterns {
		if strings.Contains(pattern, "*") {
			n.globs = append(n.globs, newGlob(pattern))
		} else {
			n.exact[pattern] = true
		}
	}
	return n
}

// newLooseNames is for restrictions, and matches what loosen returns.
func newLooseNames(patterns []string) names {
	loose := make([]string, len(patterns))
	for i, pattern := range patterns {
		loose[i] = mcp.Loosen(pattern)
	}
	return newNames(loose)
}

func (n *names) has(name string) bool {
	return n.exact[name] || slices.ContainsFunc(n.globs, func(g glob) bool { return g.match(name) })
}
