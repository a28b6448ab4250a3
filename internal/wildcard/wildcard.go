// Package wildcard compares names with the patterns of a policy file, in which *
// stands for any text. It serves checks and reports; calls are decided by package policy.
package wildcard

import (
	"slices"
	"strings"
)

// Matcher returns a function that reports whether any of patterns matches a name.
func Matcher(patterns []string) func(name string) bool {
	exact := map[string]bool{}
	var open [][]string
	for _, pattern := range patterns {
		if parts := strings.Split(pattern, "*"); len(parts) > 1 {
			open = append(open, parts)
		} else {
			exact[pattern] = true
		}
	}
	return func(name string) bool {
		return exact[name] || slices.ContainsFunc(open, func(parts []string) bool { return match(parts, name) })
	}
}

// match takes the two or more parts of a pattern that lie around its wildcards.
func match(parts []string, name string) bool {
	name, ok := strings.CutPrefix(name, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, name, ok = strings.Cut(name, part)
		}
	}
	return ok && strings.HasSuffix(name, parts[len(parts)-1])
}

// Overlap reports whether some name matches both patterns.
func Overlap(a, b string) bool {
	x, y := strings.Split(a, "*"), strings.Split(b, "*")
	switch {
	case len(x) == 1 && len(y) == 1:
		return a == b
	case len(x) == 1:
		return match(y, a)
	case len(y) == 1:
		return match(x, b)
	}
	// Wildcards on both sides can take in each other's middle parts, so only the ends must agree.
	xEnd, yEnd := x[len(x)-1], y[len(y)-1]
	return (strings.HasPrefix(x[0], y[0]) || strings.HasPrefix(y[0], x[0])) && (strings.HasSuffix(xEnd, yEnd) || strings.HasSuffix(yEnd, xEnd))
}
