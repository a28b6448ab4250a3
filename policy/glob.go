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

// overlaps reports whether some name might match both g and other.
func (g glob) overlaps(other glob) bool {
	switch {
	case len(g) == 1:
		return other.match(g[0])
	case len(other) == 1:
		return g.match(other[0])
	}
	tail, otherTail := g[len(g)-1], other[len(other)-1]
	return (strings.HasPrefix(g[0], other[0]) || strings.HasPrefix(other[0], g[0])) &&
		(strings.HasSuffix(tail, otherTail) || strings.HasSuffix(otherTail, tail))
}

// fewPatterns is how many patterns of one entry are quicker to go through than to index.
const fewPatterns = 4

// names matches the names of tools, prompts or methods.
type names struct {
	globs []glob
	index *globIndex // of globs, if there are more than a few
}

func newNames(patterns []string) names {
	var n names
	for _, pattern := range patterns {
		n.globs = append(n.globs, newGlob(pattern))
	}
	if len(n.globs) > fewPatterns {
		n.index = &globIndex{}
		for i, g := range n.globs {
			n.index.add(g, i)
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
	if n.index == nil {
		return slices.ContainsFunc(n.globs, func(g glob) bool { return g.match(name) })
	}
	for i := range n.index.find(name) {
		if n.globs[i].match(name) {
			return true
		}
	}
	return false
}

// addTo files all of the patterns in x under one number.
func (n *names) addTo(x *globIndex, number int) {
	for _, g := range n.globs {
		x.add(g, number)
	}
}
