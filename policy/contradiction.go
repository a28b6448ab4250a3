package policy

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// This file finds, at load, confinements that cannot work. What depends on the
// caller's values is left for the call to refuse.

// overlaps reports whether some name might match both pattern and one of others.
func overlaps(pattern string, others []string) bool {
	a := newGlob(mcp.Loosen(pattern))
	return slices.ContainsFunc(others, func(other string) bool {
		b := newGlob(mcp.Loosen(other))
		if len(a) == 1 || len(b) == 1 {
			return (len(a) == 1 && b.match(a[0])) || (len(b) == 1 && a.match(b[0]))
		}
		endA, endB := a[len(a)-1], b[len(b)-1]
		return (strings.HasPrefix(a[0], b[0]) || strings.HasPrefix(b[0], a[0])) && (strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
	})
}

// checkReachable catches a misspelt name, which would leave the real tool unconfined.
func (c *compiler) checkReachable(config ConfineConfig, allow []RuleConfig) {
	var tools, prompts, unreachable []string
	for _, rule := range allow {
		tools, prompts = append(tools, rule.Tools...), append(prompts, rule.Prompts...)
	}
	for _, name := range config.Tools {
		if !overlaps(name, tools) {
			unreachable = append(unreachable, name)
		}
	}
	for _, name := range config.Prompts {
		if !overlaps(name, prompts) {
			unreachable = append(unreachable, name)
		}
	}
	switch list := strings.Join(unreachable, ", "); {
	case unreachable == nil || len(allow) == 0:
	case len(unreachable) == len(config.Tools)+len(config.Prompts):
		c.errorf(config.Source, "this can never match: no allow entry of the route allows %s; check the spelling", list)
	default:
		c.warnf(config.Source, "no allow entry of the route allows %s; if that is a misspelling, the real one is not confined", list)
	}
}

func sameWho(a, b Who) bool {
	return slices.EqualFunc(a, b, func(x, y Selector) bool {
		x.Source, y.Source = Source{}, Source{}
		return reflect.DeepEqual(x, y)
	})
}

// applyTogether reports whether some call is certain to be under both entries.
func applyTogether(a, b *confinement, configA, configB *ConfineConfig) bool {
	if a.auditOnly || b.auditOnly {
		return false
	}
	forAll := func(e *confinement) bool { return e.who == nil && e.unless == nil }
	if !forAll(a) && !forAll(b) && (!sameWho(configA.Who, configB.Who) || !sameWho(configA.Unless, configB.Unless)) {
		return false
	}
	inBoth := func(k kind) func(string) bool {
		return func(name string) bool { return a.mentions(newTarget(k, name)) && b.mentions(newTarget(k, name)) }
	}
	return slices.ContainsFunc(slices.Concat(configA.Tools, configB.Tools), inBoth(tool)) ||
		slices.ContainsFunc(slices.Concat(configA.Prompts, configB.Prompts), inBoth(prompt))
}

func (c *compiler) checkContradictions(entries []*confinement, configs []ConfineConfig) {
	// Only rules that start at the same key can contradict each other.
	type located struct {
		*argument
		entry int
	}
	earlier := map[string][]located{}
	for i, e := range entries {
		for _, a := range e.arguments {
			if why := contradiction(a, a); why != "" {
				c.errorf(a.rule.Source, "%s: no value can pass: %s", a.name, why)
				continue
			}
			for _, b := range earlier[a.path[0]] {
				if b.entry != i && !applyTogether(e, entries[b.entry], &configs[i], &configs[b.entry]) {
					continue
				}
				if why := cmp.Or(contradiction(a, b.argument), contradiction(b.argument, a)); why != "" {
					c.errorf(a.rule.Source, "%s contradicts %s at %s: %s", a.name, b.name, b.rule.Source, why)
				}
			}
			earlier[a.path[0]] = append(earlier[a.path[0]], located{a, i})
		}
	}
}

// contradiction says why a leaves nothing that b accepts, or returns nothing.
func contradiction(a, b *argument) string {
	for i := range min(len(a.path), len(b.path)) {
		if (a.path[i] == each) != (b.path[i] == each) {
			return "one takes " + a.path[:i].String() + " for a list and the other for an object"
		}
		if a.path[i] != b.path[i] {
			return ""
		}
	}
	wantsText, wantsNumber := a.match != nil || a.within != nil, b.min != nil || b.max != nil
	switch {
	case len(a.path) > len(b.path):
		return ""
	case a.forbid && (b.pin != nil || b.required()):
		return "one forbids what the other needs"
	case len(a.path) < len(b.path):
		if wantsText || a.min != nil || a.max != nil {
			return "one takes " + a.name + " for a plain value and the other looks inside it"
		}
		return ""
	case wantsText && wantsNumber:
		return "match and within need a string, min and max a number"
	case a.min != nil && b.max != nil && a.min.value.Cmp(b.max.value) > 0:
		return "min is above max"
	case a.pin != nil && a.pin.Constant() != nil && b.refusesConstant(a.pin.Constant()):
		return "the pinned value does not pass the other rule"
	case a.oneOf != nil && a.oneOf.Constant() != nil:
		if !slices.ContainsFunc(flatten(nil, a.oneOf.Constant()), func(choice []byte) bool { return !b.refusesConstant(choice) }) {
			return "none of the values of one_of passes"
		}
	case a.within != nil && b.within != nil && a.within.Constant() && b.within.Constant():
		dirA, _ := renderFolder(a.within, nil)
		dirB, _ := renderFolder(b.within, nil)
		if _, ok := confinePath("x", []string{dirA, dirB}); !ok {
			return "no path is in both folders"
		}
	}
	return ""
}

// refusesConstant reports whether the parts of a that are the same for all callers refuse value.
func (a *argument) refusesConstant(value []byte) bool {
	if a.pin != nil && a.pin.Constant() != nil && !rawjson.Equal(value, a.pin.Constant()) {
		return true
	}
	constant := *a
	if a.oneOf != nil && a.oneOf.Constant() == nil {
		constant.oneOf = nil
	}
	if a.match != nil && a.match.constant == nil {
		constant.match = nil
	}
	passes, _ := constant.checker(nil)
	return !passes(value) || (a.within != nil && rawjson.KindOf(value) != rawjson.String)
}
