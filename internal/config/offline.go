package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// An offline load, as by check, explain and diff, does without the variables and
// files that are not there. What happens to such a reference depends on its place:
//
//   - Outside the rules, as in a secret or a URL, the value is not checked.
//   - In a decisive node, the reference stands for its own spelling if that is a
//     valid value there, as it is for a pin or a group.
//   - If the spelling is not valid there, as for a tool, a tenant or a boolean,
//     the load fails and names the reference. Any other value would be a guess.
//   - In min, max or match, the reference leaves a gap. The file loads, but Ask
//     refuses the questions that the rule could decide.

// decisive returns read for a part of the file that decides calls or tests.
func decisive(read func(node)) func(node) {
	return func(n node) {
		n.decisive = true
		read(n)
	}
}

// required returns read for a value that even an offline load must have.
func (d *decoder) required(read func(node) string) func(node) string {
	return func(n node) string {
		text := read(n)
		d.requireSet(n)
		return text
	}
}

// requireSet reports an error for each reference in n that is not set.
func (d *decoder) requireSet(n node) {
	if unset := d.unresolved[n.Node]; unset != nil {
		d.report(n, "the policy cannot be checked without %s; set it, or write the value here", joinDistinct(unset))
		d.unsetErrors = append(d.unsetErrors, d.problems[len(d.problems)-1])
	}
}

// An UndecidableError is the error of an offline load that found nothing wrong
// but unset references, without which no call can be decided.
type UndecidableError struct {
	Errors
	// Tests counts the file's tests, none of which has run.
	Tests int
}

func (e *UndecidableError) Unwrap() error { return e.Errors }

// typed returns errs as an UndecidableError if they are all about unset references.
func (d *decoder) typed(errs Errors) error {
	if slices.ContainsFunc(errs, func(p policy.Problem) bool { return !slices.Contains(d.unsetErrors, p) }) {
		return errs
	}
	return &UndecidableError{errs, d.file.Tests}
}

// lacks reports whether n, or an item of n, could not be expanded.
func (d *decoder) lacks(n node) bool {
	return n.Node != nil && slices.ContainsFunc(d.list(n), func(item node) bool {
		_, unresolved := d.unresolved[item.Node]
		return unresolved
	})
}

// unsetIn returns the references in nodes that are not set.
func (d *decoder) unsetIn(nodes ...node) (unset []string) {
	for _, n := range nodes {
		unset = append(unset, d.unresolved[n.Node]...)
	}
	return unset
}

// unsetHint is a suffix for an error that an unset reference in the rules may have caused.
func (d *decoder) unsetHint() string {
	if d.unsetInRules == nil {
		return ""
	}
	return " (not set here, and so read as spelled: " + joinDistinct(d.unsetInRules) + ")"
}

func joinDistinct(references []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(references))), ", ")
}

// absent reports whether an offline load has to do without the file at path.
func (d *decoder) absent(path string) bool {
	if _, err := os.Stat(path); path == "" || err == nil || !d.options.Offline {
		return false
	}
	d.file.Unset = append(d.file.Unset, path)
	return true
}

// A gap is an argument rule whose min, max or match has references that are not set.
type gap struct {
	rule  policy.Source
	unset []string
}

// checkGaps returns an error if a rule with a gap may apply to a message. It errs on the
// side of refusing: it ignores who and unless, and lets any wildcard match.
func (f *File) checkGaps(route *policy.RouteConfig, method string, params []byte) error {
	target, _ := rawjson.Text(rawjson.At(params, "name"))
	named := map[string]string{method: target}
	mayName := func(patterns []string, name string) bool {
		return name != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
			return strings.Contains(pattern, "*") || mcp.Loosen(pattern) == mcp.Loosen(name)
		})
	}
	for _, g := range f.gaps {
		for _, entry := range route.Confine {
			hasGap := slices.ContainsFunc(entry.Arguments, func(a policy.ArgumentConfig) bool { return a.Source == g.rule })
			if hasGap && (mayName(entry.Tools, named[mcp.CallTool]) || mayName(entry.Prompts, named[mcp.GetPrompt])) {
				return fmt.Errorf("the rule at %s cannot be applied without %s; set it", g.rule, joinDistinct(g.unset))
			}
		}
	}
	return nil
}
