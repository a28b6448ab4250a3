// Package template fills a caller's values into text from the policy file.
package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/claims"
	"mcp-gateway/internal/rawjson"
)

// Values gives the JSON value of a name in Names, of "vars.NAME", or of
// "claims", which is all of them.
type Values interface {
	Lookup(name string) (value []byte, ok bool)
}

// Names are the placeholders beside vars.NAME and claims.PATH.
var Names = []string{"tenant", "subject", "email", "roles", "groups", "scopes", "tenant_label", "caller_id"}

// Credential is the placeholder for an upstream's credential. It is filled in verbatim, whatever the Mode.
const Credential = "credential"

// CredentialValues are Values that can fill in Credential.
type CredentialValues interface {
	Values
	Credential() string
}

// A Template is text with placeholders.
type Template struct {
	// Parts alternate freely, but no two literals are neighbours.
	Parts []Part
}

// A Part is a literal or, if it has a Name, a placeholder.
type Part struct {
	Literal string
	Name    string
	claim   claims.Path
}

var (
	placeholder = regexp.MustCompile(`^\{(\s*[A-Za-z_][^{}]*)(\}?)`)
	regexpClass = regexp.MustCompile(`^\{(\^?\w+)\}`)
	doubled     = regexp.MustCompile(`^\{\{\s*((?:` + strings.Join(Names, "|") + `|vars\.[^{}\s]+|claims\.[^{}\s]+))\s*\}\}`)
)

// Parse reads source. "{{" is a literal brace, and so are those of a regexp's
// {1,40}, \p{L} and \x{ff}.
func Parse(source string) (*Template, error) { return parse(source, false) }

// ParseWithCredential is Parse for the few places where {credential} may stand.
func ParseWithCredential(source string) (*Template, error) { return parse(source, true) }

func parse(source string, withCredential bool) (*Template, error) {
	t := &Template{}
	var literal strings.Builder
	flush := func() {
		if literal.Len() > 0 {
			t.Parts = append(t.Parts, Part{Literal: literal.String()})
			literal.Reset()
		}
	}
	for i := 0; i < len(source); {
		rest := source[i:]
		if rest[0] != '{' || opensRegexpClass(source[:i], rest) {
			literal.WriteByte(rest[0])
			i++
			continue
		}
		// Read as an escape, {{tenant}} would give every tenant the same text.
		if m := doubled.FindStringSubmatch(rest); m != nil {
			return nil, fmt.Errorf("a placeholder has single braces: write {%s}", m[1])
		}
		m := placeholder.FindStringSubmatch(rest)
		if m == nil {
			literal.WriteByte('{')
			if i++; strings.HasPrefix(rest, "{{") {
				i++
			}
			continue
		}
		if m[2] == "" {
			return nil, errors.New("a placeholder lacks its }; write {{ for a literal brace")
		}
		part, err := parseName(m[1], withCredential)
		if err != nil {
			return nil, err
		}
		flush()
		t.Parts = append(t.Parts, part)
		i += len(m[0])
	}
	flush()
	return t, nil
}

// opensRegexpClass reports whether the brace that starts rest is that of \p{L}
// or \x{ff}, and neither an escape nor a placeholder that follows such letters.
func opensRegexpClass(before, rest string) bool {
	if n := len(before); n < 2 || before[n-2] != '\\' || !strings.ContainsAny(before[n-1:], "pPx") {
		return false
	}
	m := regexpClass.FindStringSubmatch(rest)
	return m != nil && !slices.Contains(Names, m[1])
}

func parseName(name string, withCredential bool) (Part, error) {
	if name == Credential && withCredential {
		return Part{Name: name}, nil
	} else if name == Credential {
		return Part{}, errors.New("{credential} works only in the headers and env of an upstream that has a credential")
	}
	if path, ok := strings.CutPrefix(name, "claims."); ok {
		claim, err := claims.ParsePath(path)
		if err != nil {
			return Part{}, fmt.Errorf("{%s}: %w", name, err)
		}
		return Part{Name: name, claim: claim}, nil
	}
	if slices.Contains(Names, name) || (strings.HasPrefix(name, "vars.") && name != "vars.") {
		return Part{Name: name}, nil
	}
	return Part{}, fmt.Errorf("unknown placeholder {%s}: use %s, vars.NAME or claims.PATH, or write {{ for a literal brace",
		name, strings.Join(Names, ", "))
}

// Escape returns the template that stands for text itself.
func Escape(text string) string { return strings.ReplaceAll(text, "{", "{{") }

// Placeholders lists the names that t uses.
func (t *Template) Placeholders() []string {
	var names []string
	for _, part := range t.Parts {
		if part.Name != "" {
			names = append(names, part.Name)
		}
	}
	return names
}

// Uses reports whether t has the placeholder name.
func (t *Template) Uses(name string) bool {
	return slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Name == name })
}

// Constant reports whether t is the same for all callers.
func (t *Template) Constant() bool {
	return len(t.Parts) == 0 || (len(t.Parts) == 1 && t.Parts[0].Name == "")
}

// Alone reports whether t is one placeholder and nothing else.
func (t *Template) Alone() bool { return len(t.Parts) == 1 && t.Parts[0].Name != "" }

// An Error says that a caller has no usable value for a placeholder. It never
// holds the value.
type Error struct{ Name, Problem string }

func (e *Error) Error() string { return "{" + e.Name + "} " + e.Problem }

func (p *Part) value(values Values) ([]byte, error) {
	var value []byte
	if strings.HasPrefix(p.Name, "claims.") {
		all, _ := values.Lookup("claims")
		value, _ = p.claim.Lookup(all)
	} else {
		value, _ = values.Lookup(p.Name)
	}
	if rawjson.Unset(value) || string(value) == `""` {
		return nil, &Error{p.Name, "has no value for this caller"}
	}
	return value, nil
}

// A Mode says what a value may be, and how it is written, in one kind of text.
type Mode struct {
	// Lists lets a list stand as its items, joined by commas.
	Lists bool
	// Segment refuses a value that is not one plain segment of a path or URI.
	Segment bool
	// Escape, if set, is applied to each value.
	Escape func(string) string
}

// Path is the mode for paths and URIs.
var Path = Mode{Segment: true}

// Text renders one placeholder.
func (p *Part) Text(values Values, mode Mode) (string, error) {
	if p.Name == Credential {
		if holder, ok := values.(CredentialValues); ok {
			return holder.Credential(), nil
		}
	}
	value, err := p.value(values)
	if err != nil {
		return "", err
	}
	texts, ok := claims.Strings(value)
	if !ok || (!mode.Lists && rawjson.KindOf(value) == rawjson.Array) {
		return "", &Error{p.Name, "is " + rawjson.KindOf(value).String() + ", which cannot stand in this text"}
	}
	for i, text := range texts {
		if mode.Segment && !IsSegment(text) {
			return "", &Error{p.Name, "is not one plain path segment for this caller"}
		}
		if mode.Escape != nil {
			texts[i] = mode.Escape(text)
		}
	}
	return strings.Join(texts, ","), nil
}

// Text renders t. values may be nil if t is constant.
func (t *Template) Text(values Values, mode Mode) (string, error) {
	text := ""
	for i := range t.Parts {
		part := &t.Parts[i]
		if part.Name == "" {
			text += part.Literal
			continue
		}
		value, err := part.Text(values, mode)
		if err != nil {
			return "", err
		}
		text += value
	}
	return text, nil
}

// Auto is the mode for text whose use is not known: a path if it has a slash.
func (t *Template) Auto() Mode {
	if slices.ContainsFunc(t.Parts, func(p Part) bool { return strings.Contains(p.Literal, "/") }) {
		return Path
	}
	return Mode{Lists: true}
}
