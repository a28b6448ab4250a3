package policy

import (
	"slices"

	"mcp-gateway/internal/rawjson"
)

// A ruleTree holds what the rules on one tool say about one value of its
// arguments, for one caller. It is built anew for each listed tool.
type ruleTree struct {
	caller   *Caller
	children map[string]*ruleTree // by property name, or under each
	names    []string             // the property names in children, in the order of the rules
	checks   []*argument
	// closed holds the names that each other_arguments entry lets by.
	closed []namedTree

	isRoot, isElement bool
	pinned, forbidden bool
	// required says that the caller must send this value.
	required bool
	// constrains says that a schema of this value may need an edit.
	constrains bool
	// rewrites says that the gateway may forward another value than was sent.
	rewrites bool
	// hidesAny says that the caller may not send some property, at any depth.
	hidesAny bool
	// created counts the properties that pins put in even when they are absent.
	created int

	hasChoices bool
	choices    [][]byte // the values that every one_of allows
	folders    []string // those of within
	checkers   []checker

	edited bool // a schema of this value has been edited
}

func newRuleTree(c *Caller, entries []*confinement) *ruleTree {
	root := &ruleTree{caller: c, isRoot: true}
	for _, a := range arguments(entries) {
		t := root
		for _, step := range a.path {
			t = t.child(step)
		}
		t.pinned, t.forbidden = t.pinned || a.pin != nil, t.forbidden || a.forbid
		if a.checked() {
			t.addCheck(a)
		}
	}
	for _, named := range closers(c, entries) {
		root.close(named)
	}
	root.summarize()
	return root
}

func (t *ruleTree) child(step string) *ruleTree {
	if t.children == nil {
		t.children = map[string]*ruleTree{}
	}
	if t.children[step] == nil {
		t.children[step] = &ruleTree{caller: t.caller, isElement: step == each}
		if step != each {
			t.names = append(t.names, step)
		}
	}
	return t.children[step]
}

// addCheck adds a's checks. A rule that cannot be rendered for the caller refuses every value.
func (t *ruleTree) addCheck(a *argument) {
	t.checks = append(t.checks, a)
	if a.within != nil {
		dir, _ := renderFolder(a.within, t.caller)
		t.folders = append(t.folders, dir)
	}
	if a.oneOf == nil {
		return
	}
	choices, _ := a.choices(t.caller)
	if t.hasChoices {
		t.choices = intersect(t.choices, choices)
	} else {
		t.hasChoices, t.choices = true, rawjson.Distinct(choices)
	}
}

// intersect returns the values of a that b has too.
func intersect(a, b [][]byte) [][]byte {
	set := rawjson.NewValueSet(b)
	return slices.DeleteFunc(slices.Clone(a), func(value []byte) bool { return !set.Has(value) })
}

func (t *ruleTree) close(named namedTree) {
	if named == nil {
		return
	}
	if _, isList := named[each]; !isList {
		t.closed = append(t.closed, named)
	}
	for step, subtree := range named {
		t.children[step].close(subtree)
	}
}

// summarize fills in the fields that depend on the children.
func (t *ruleTree) summarize() {
	t.rewrites, t.hidesAny = t.folders != nil, t.closed != nil
	t.constrains = t.checks != nil || t.closed != nil
	for step, child := range t.children {
		child.summarize()
		hidden := child.pinned || child.forbidden
		t.required = t.required || (child.required && !hidden)
		t.constrains = t.constrains || child.constrains || hidden
		t.rewrites = t.rewrites || child.rewrites || child.pinned
		t.hidesAny = t.hidesAny || child.hidesAny || hidden
		if step != each && t.creates(step) {
			t.created++
		}
	}
	t.required = t.required || (t.created == 0 && slices.ContainsFunc(t.checks, (*argument).required))
}

// property returns the rules on a property, or nil.
func (t *ruleTree) property(name string) *ruleTree {
	if name == each {
		return nil
	}
	return t.children[name]
}

func (t *ruleTree) pins(name string) bool { return t.property(name) != nil && t.children[name].pinned }

// refuses reports whether no forwarded call has the property.
func (t *ruleTree) refuses(name string) bool {
	if child := t.property(name); child != nil && child.forbidden {
		return true
	}
	return slices.ContainsFunc(t.closed, func(named namedTree) bool {
		_, ok := named[name]
		return !ok
	})
}

// hides reports whether the caller has to leave the property out.
func (t *ruleTree) hides(name string) bool { return t.pins(name) || t.refuses(name) }

// creates reports whether every forwarded call has the property, because of a pin on it or inside it.
func (t *ruleTree) creates(name string) bool {
	return t.pins(name) || (t.property(name) != nil && t.children[name].created > 0)
}

// rewritesInside reports whether the gateway may change a property that the caller sends.
func (t *ruleTree) rewritesInside(name string) bool {
	return !t.hides(name) && t.children[name].rewrites
}

// replacesNull reports whether a pin makes an object of this value when the caller sends null.
func (t *ruleTree) replacesNull() bool { return t.created > 0 && !t.isRoot && !t.isElement }

// cost estimates the bytes that editing one schema of this value reads or adds.
func (t *ruleTree) cost(stated bool) int {
	const perRule = 32
	cost := perRule * len(t.names)
	if !stated {
		cost += perRule * len(t.checks)
		for _, choice := range t.choices {
			cost += len(choice)
		}
	}
	return cost
}

// leavesAlone reports whether schema is sure to judge a call and its forwarded
// form alike, and names no hidden property.
func (t *ruleTree) leavesAlone(schema []byte) bool {
	if t == nil || (!t.rewrites && !t.hidesAny) || rawjson.KindOf(schema) != rawjson.Object {
		return true
	}
	if t.replacesNull() {
		return false
	}
	affected := func(name string) bool { return t.hides(name) || t.creates(name) }
	for key, value := range rawjson.Members(schema) {
		alone := true
		switch keyword := string(key); keyword {
		case "type", "title", "description":
		case "required":
			alone = !slices.ContainsFunc(texts(value), affected)
		case "properties":
			for name, property := range rawjson.Members(value) {
				alone = alone && !affected(string(name)) && t.property(string(name)).leavesAlone(property)
			}
		case "allOf", "anyOf", "oneOf":
			for branch := range rawjson.Elements(value) {
				alone = alone && t.leavesAlone(branch)
			}
		case "not":
			alone = t.leavesAlone(value)
		default:
			alone = false
		}
		if !alone {
			return false
		}
	}
	return true
}
