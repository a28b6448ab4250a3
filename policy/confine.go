package policy

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// An extent says whether arguments are those of a call, or the part that a
// completion knows so far.
type extent bool

const (
	whole   extent = false
	partial extent = true
)

// confine applies entries to the arguments, and returns those to send or a refusal.
//
// The order of entries does not matter, because the work goes in phases: first
// what the caller must not send, then the pins, then the folders, and last the
// checks, which see the values as the upstream will. If m stops the work, the
// result is a refusal.
func confine(m *meter, c *Caller, entries []*confinement, args []byte, how extent) ([]byte, *Decision) {
	if !confinesArguments(entries) {
		return args, nil
	}
	if !unsetOr(args, rawjson.Object) {
		return nil, new(refuse(RefusedArguments, ReasonArgumentInvalid, entries[0].rule, "The arguments must be an object."))
	}
	// The confiner lives on the heap. It works on a copy of the meter, so that
	// messages which need no confiner do not have to allocate one.
	run := confiner{meter: *m, caller: c, rules: arguments(entries), args: args, how: how}
	defer func() { *m = run.meter }()
	for _, phase := range []func(*confiner, *argument) error{(*confiner).forbid, (*confiner).pin, (*confiner).within, (*confiner).check} {
		for _, a := range run.rules {
			if err := cmp.Or(phase(&run, a), run.meter.err); err != nil {
				return nil, a.refusal(err)
			}
		}
	}
	for e, named := range closers(c, entries) {
		if message := run.others(named, run.args, nil); message != "" {
			d := refuse(RefusedArguments, ReasonArgumentForbidden, e.rule, message)
			d.Cause = "an argument that no rule names"
			return nil, &d
		}
	}
	return run.args, nil
}

// A fault is what is wrong with an argument, worded to follow its name.
type fault struct {
	reason Reason
	text   string
}

func (f *fault) Error() string { return f.text }

// A typeFault says that a parent of an argument is not the object or list that the path needs.
type typeFault struct {
	parent path
	want   rawjson.Kind
}

func (f *typeFault) Error() string {
	return `needs "` + f.parent.String() + `" to be ` + f.want.String()
}

func (a *argument) refusal(err error) *Decision {
	var f *fault
	var ambiguous *rawjson.AmbiguousError
	d := refuse(RefusedArguments, ReasonValueMissing, a.rule, `The gateway cannot work out what you may send as "`+a.name+`". Its operator can see why.`)
	d.Cause = a.name + ": " + err.Error()
	if errors.As(err, &ambiguous) {
		d.Refusal, d.Reason, d.Message = RefusedMessage, ReasonMalformed, err.Error()
	} else if errors.As(err, &f) {
		d.Reason, d.Message, d.Cause = f.reason, `Argument "`+a.name+`" `+f.text+".", "argument "+a.name
	}
	return &d
}

// A confiner applies the rules of one call to its arguments.
type confiner struct {
	meter  meter
	caller *Caller
	rules  []*argument
	args   []byte
	how    extent
}

// visit calls edit for each value at a's path, and keeps what it returns. An
// absent value is nil, and a list without elements has one absent element.
func (r *confiner) visit(a *argument, edit func(value []byte) ([]byte, error)) error {
	args, err := visit(&r.meter, r.args, a.path, 0, edit)
	r.args = args
	if wrong, ok := errors.AsType[*typeFault](err); ok {
		return &fault{ReasonArgumentInvalid, wrong.Error() + r.omissionHint(a, wrong.parent)}
	}
	return err
}

// omissionHint ends the refusal of a value at p, which is a's path or a parent
// of it. Models send "" for an argument that they do not need, unless they are
// told that they may leave it out.
func (r *confiner) omissionHint(a *argument, p path) string {
	for p[len(p)-1] == each {
		p = p[:len(p)-1]
	}
	if !a.optional || slices.ContainsFunc(r.rules, func(other *argument) bool { return other.required() && other.path.startsWith(p) }) {
		return ""
	}
	if slices.Equal(p, a.path) {
		return ". It is optional, and may be left out"
	}
	return `. "` + p.String() + `" is optional, and may be left out`
}

func visit(m *meter, value []byte, p path, depth int, edit func([]byte) ([]byte, error)) ([]byte, error) {
	if !m.spend(elementCost + len(value)*byteCost) {
		return nil, m.err
	}
	if depth == len(p) {
		edited, err := edit(value)
		if err == nil && !m.grow(len(edited)-len(value)) {
			return nil, m.err
		}
		return edited, err
	}
	container := rawjson.Object
	if p[depth] == each {
		container = rawjson.Array
	}
	if !unsetOr(value, container) {
		return nil, &typeFault{p[:depth], container}
	}
	if container == rawjson.Object {
		child, err := rawjson.Get(value, p[depth])
		if err != nil {
			return nil, err
		}
		edited, err := visit(m, child, p, depth+1, edit)
		if err != nil || rawjson.Same(edited, child) {
			return value, err
		}
		if !m.spend(elementCost + len(edited)*byteCost) {
			return nil, m.err
		}
		updated := rawjson.Update(value, p[depth], child, edited)
		// The child's growth is counted already. What is left is a new key and its punctuation.
		m.grow((len(updated) - len(value)) - (len(edited) - len(child)))
		return updated, m.err
	}
	if rawjson.Unset(value) || rawjson.Empty(value) {
		// Nothing is edited here, so nothing must count as growth.
		_, err := visit(&meter{}, nil, p, depth+1, edit)
		return value, err
	}
	return rawjson.TryMapElements(value, func(element []byte) ([]byte, error) {
		if rawjson.Unset(element) {
			return nil, &fault{ReasonArgumentInvalid, "cannot have null in its list"}
		}
		return visit(m, element, p, depth+1, edit)
	})
}

func (r *confiner) forbid(a *argument) error {
	if !a.forbid {
		return nil
	}
	return r.visit(a, func(value []byte) ([]byte, error) {
		if value != nil {
			return nil, &fault{ReasonArgumentForbidden, "is not allowed. Leave it out"}
		}
		return nil, nil
	})
}

var errConflict = &fault{ReasonRulesConflict, "is under rules that contradict each other, so no call can pass. The gateway's operator must mend them"}

func (r *confiner) pin(a *argument) error {
	if a.pin == nil {
		return nil
	}
	pinned, err := a.pin.Render(r.caller)
	if err != nil {
		return err
	}
	r.meter.spend(len(r.rules) * ruleCost)
	for _, other := range r.rules {
		if other != a && r.clashes(a, pinned, other) {
			return errConflict
		}
	}
	for depth := 1; depth < len(a.path); depth++ {
		if r.pinned(a.path[:depth]) {
			return nil // the outer pin sets it, or finds that the two clash
		}
	}
	return r.visit(a, func(value []byte) ([]byte, error) {
		r.meter.spend(elementCost + len(value)*matchCost + len(pinned)*byteCost)
		empty := rawjson.Unset(value) || string(value) == `""` || (rawjson.Empty(value) && rawjson.KindOf(value) == rawjson.KindOf(pinned))
		if !empty && !rawjson.Equal(value, pinned) {
			return nil, &fault{ReasonArgumentPinned, "is set by the gateway. Leave it out"}
		}
		return pinned, nil
	})
}

// clashes reports whether other forbids, or pins otherwise, what a pins.
func (r *confiner) clashes(a *argument, pinned []byte, other *argument) bool {
	if !other.forbid && other.pin == nil {
		return false
	}
	if other.forbid && a.path.startsWith(other.path) {
		return true
	}
	if !other.path.startsWith(a.path) {
		return false
	}
	clash := false
	_, err := visit(&meter{}, pinned, other.path, len(a.path), func(value []byte) ([]byte, error) {
		if other.forbid {
			clash = clash || value != nil
		} else if theirs, err := other.pin.Render(r.caller); err == nil {
			clash = clash || !rawjson.Equal(value, theirs)
		}
		return value, nil
	})
	return clash || err != nil
}

func (p path) startsWith(prefix path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

func (r *confiner) within(a *argument) error {
	if a.within == nil {
		return nil
	}
	var dirs []string
	for _, other := range r.rules {
		if other.within != nil && other.name == a.name {
			dir, err := renderFolder(other.within, r.caller)
			if err != nil {
				return err
			}
			dirs = append(dirs, dir)
		}
	}
	return r.visit(a, func(value []byte) ([]byte, error) {
		if rawjson.Unset(value) {
			return value, nil
		}
		r.meter.spend(elementCost + len(value)*textCost)
		path, _ := rawjson.Text(value)
		cleaned, ok := confinePath(path, dirs)
		if !ok {
			return nil, r.unexpected(a, ReasonArgumentInvalid, "must be ")
		}
		if cleaned == path {
			return value, nil
		}
		return rawjson.Quote(cleaned), nil
	})
}

func (r *confiner) check(a *argument) error {
	if a.forbid || (a.pin != nil && !a.checked()) {
		return nil
	}
	check, err := a.checker(&r.meter, r.caller)
	if err != nil {
		return err
	}
	return r.visit(a, func(value []byte) ([]byte, error) {
		switch unset := rawjson.Unset(value); {
		case unset && a.required() && r.how == whole:
			return nil, r.unexpected(a, ReasonArgumentMissing, "is required, and must be ")
		case !unset && !check.passes(&r.meter, value):
			return nil, r.unexpected(a, ReasonArgumentInvalid, "must be ")
		}
		return value, nil
	})
}

// unexpected says what all rules on a's path ask for, unless the caller has no say in it.
func (r *confiner) unexpected(a *argument, reason Reason, verb string) error {
	var wants []string
	for _, other := range r.rules {
		if (other.pin != nil || other.forbid) && a.path.startsWith(other.path) {
			return errConflict
		}
		if other.name == a.name && other.checked() {
			wants = append(wants, other.expectation(r.caller))
		}
	}
	return &fault{reason, verb + strings.Join(wants, " and ") + r.omissionHint(a, a.path)}
}

// others looks for an argument that no rule names, and words the refusal.
func (r *confiner) others(named namedTree, value []byte, at path) (message string) {
	if !r.meter.spend(elementCost + len(value)*byteCost + len(r.rules)*ruleCost) {
		return interrupted
	}
	if named == nil || r.pinned(at) {
		return ""
	}
	for element := range rawjson.Elements(value) {
		if message := r.others(named[each], element, append(at, each)); message != "" {
			return message
		}
	}
	for key, member := range rawjson.Members(value) {
		subtree, ok := named[string(key)]
		if !ok {
			return r.onlyThese(named, at)
		}
		if message := r.others(subtree, member, append(at, string(key))); message != "" {
			return message
		}
	}
	return ""
}

func (r *confiner) pinned(p path) bool {
	return slices.ContainsFunc(r.rules, func(a *argument) bool { return a.pin != nil && slices.Equal(a.path, p) })
}

func (r *confiner) onlyThese(named namedTree, at path) string {
	var allowed []string
	for _, key := range slices.Sorted(maps.Keys(named)) {
		if p := append(slices.Clone(at), key); !r.pinned(p) {
			allowed = append(allowed, p.String())
		}
	}
	where := ""
	if len(at) > 0 {
		where = ` in "` + at.String() + `"`
	}
	if allowed == nil {
		return "No arguments may be sent" + where + "."
	}
	return "Only these arguments may be sent" + where + ": " + strings.Join(allowed, ", ") + "."
}
