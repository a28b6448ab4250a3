package policy

import (
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/template"
)

// maxCachedPatternBytes bounds the memory of all compiled patterns that hold a
// caller's values, together.
const maxCachedPatternBytes = 16 << 20

// compiledPatterns holds compiled patterns by their rendered source. All policies
// share it, so that the bound also holds across reloads.
var compiledPatterns = otter.Must(&otter.Options[string, compiledPattern]{
	MaximumWeight: maxCachedPatternBytes,
	Weigher:       func(_ string, p compiledPattern) uint32 { return p.size },
	Executor:      func(evict func()) { evict() }, // the package starts no goroutines
})

type compiledPattern struct {
	regexp *regexp.Regexp
	size   uint32 // estimated, in bytes
}

// A pattern is a regexp for a whole string, with a caller's values as literals.
type pattern struct {
	template *template.Template
	constant *regexp.Regexp
}

var patternMode = template.Mode{Segment: true, Escape: func(value string) string { return "(?:" + regexp.QuoteMeta(value) + ")" }}

func anchored(source string) string { return "^(?:" + source + ")$" }

func newPattern(source string) (*pattern, error) {
	t, err := template.Parse(source)
	if err != nil {
		return nil, err
	}
	shape := ""
	for _, part := range t.Parts {
		shape += part.Literal
		if part.Name != "" {
			shape += "(?:" + string(valueMark) + ")"
		}
	}
	// Parsed before it is anchored, or "a)|(b" would slip out of the anchors.
	parsed, err := syntax.Parse(shape, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &pattern{template: t}
	re, err := regexp.Compile(anchored(shape))
	if err != nil || t.Constant() {
		p.constant = re
		return p, err
	}
	program, err := syntax.Compile(markWildcards(parsed).Simplify())
	if err == nil && valueBesideWildcard(program) {
		err = errValueBesideWildcard
	}
	return p, err
}

// markWildcards puts a wildcard beside the literals that act as one: those that
// repeat, as in "{tenant}+", and a value whose case is ignored.
func markWildcards(re *syntax.Regexp) *syntax.Regexp {
	for i, sub := range re.Sub {
		re.Sub[i] = markWildcards(sub)
	}
	repeats := re.Op == syntax.OpStar || re.Op == syntax.OpPlus || (re.Op == syntax.OpRepeat && re.Max != re.Min)
	folds := re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase != 0 && slices.Contains(re.Rune, valueMark)
	wildcard := &syntax.Regexp{Op: syntax.OpAnyChar}
	switch {
	case folds:
		return &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{{Op: syntax.OpLiteral, Rune: []rune{valueMark}}, wildcard}}
	case repeats && !strings.Contains(re.String(), "/"):
		return &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{re, wildcard}}
	}
	return re
}

// valueBesideWildcard reports whether some way through program has both a
// caller's value and a wildcard with no literal slash between them.
func valueBesideWildcard(program *syntax.Prog) bool {
	type state struct {
		pc              uint32
		value, wildcard bool
	}
	seen := map[state]bool{}
	for todo := []state{{pc: uint32(program.Start)}}; len(todo) > 0; { //nolint:gosec // an index into a small program
		s := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if seen[s] {
			continue
		}
		seen[s] = true
		switch inst := &program.Inst[s.pc]; inst.Op {
		case syntax.InstMatch, syntax.InstFail:
			continue
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, state{inst.Arg, s.value, s.wildcard})
		case syntax.InstRune1:
			s.value = (s.value || inst.Rune[0] == valueMark) && inst.Rune[0] != '/'
			s.wildcard = s.wildcard && inst.Rune[0] != '/'
		case syntax.InstRune, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			s.wildcard = true
			s.value = s.value || (inst.Op == syntax.InstRune && namesValue(inst.Rune))
		}
		if s.value && s.wildcard {
			return true
		}
		s.pc = program.Inst[s.pc].Out
		todo = append(todo, s)
	}
	return false
}

// namesValue reports whether a character class lists a placeholder.
func namesValue(ranges []rune) bool {
	for i := 0; i+1 < len(ranges); i += 2 {
		if ranges[i] == valueMark || ranges[i+1] == valueMark {
			return true
		}
	}
	return false
}

func (p *pattern) source(c *Caller) (string, error) {
	source, err := p.template.Text(c, patternMode)
	return anchored(source), err
}

func (p *pattern) regexp(c *Caller) (*regexp.Regexp, error) {
	if p.constant != nil {
		return p.constant, nil
	}
	source, err := p.source(c)
	if err != nil {
		return nil, err
	}
	if cached, ok := compiledPatterns.GetIfPresent(source); ok {
		return cached.regexp, nil
	}
	re, err := regexp.Compile(source)
	if err != nil {
		return nil, &template.Error{Name: p.template.Placeholders()[0], Problem: "cannot stand in this pattern"}
	}
	if size := compiledSize(source); size <= maxCachedPatternBytes {
		compiledPatterns.Set(source, compiledPattern{re, uint32(size)}) //nolint:gosec // bounded just above
	}
	return re, nil
}

// compiledSize estimates the bytes that the regexp of source holds. The source's
// length says little: \pL{100} has 100 instructions with 1,300 runes each.
func compiledSize(source string) int {
	const (
		fixedSize       = 1024
		instructionSize = 200 // in the program and in its one-pass copy
		runeSize        = 12  // the one-pass copy has the runes of each instruction, and a jump for each range
	)
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return math.MaxInt
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return math.MaxInt
	}
	size := fixedSize + 2*len(source)
	for i := range program.Inst {
		inst := &program.Inst[i]
		size += instructionSize + runeSize*len(inst.Rune)
		if inst.Op == syntax.InstAlt || inst.Op == syntax.InstCapture {
			// These get a copy of the runes that can follow them.
			size += runeSize * len(program.Inst[inst.Out].Rune)
		}
	}
	return size
}

// matches reports whether re matches text. A long text is read through m, and
// does not match if m stops the work.
func matches(m *meter, re *regexp.Regexp, text string) bool {
	if cost := len(text) * matchCost; cost < checkpointInterval {
		return m.spend(cost) && re.MatchString(text)
	}
	reader := &meteredReader{meter: *m}
	reader.text.Reset(text)
	matched := re.MatchReader(reader)
	*m = reader.meter
	return matched && m.err == nil
}

type meteredReader struct {
	meter meter
	text  strings.Reader
}

func (r *meteredReader) ReadRune() (char rune, size int, err error) {
	if !r.meter.spend(matchCost) {
		return 0, 0, r.meter.err
	}
	return r.text.ReadRune()
}
