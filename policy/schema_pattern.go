package policy

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// JSON Schema's patterns are ECMAScript's, and validators compile them with the
// flag u, which refuses much that Go lets by. This file respells a Go regexp so
// that both read it alike.

const (
	syntaxCharacters = `\^$.*+?()[]{}|/`
	// goSpaces is what \s means in Go. ECMAScript adds Unicode's spaces.
	goSpaces = `\t\n\f\r `
)

var (
	// repetition is a count in braces. Go reads any other brace as a literal.
	repetition = regexp.MustCompile(`^\{(0|[1-9]\d*)(,(0|[1-9]\d*)?)?\}`)
	hexEscape  = regexp.MustCompile(`^\\x[0-9A-Fa-f]{2}`)
)

// portablePattern returns source, which Go compiles, as an ECMAScript pattern
// that matches the same strings. It reports false for syntax that has no plain
// counterpart, such as flags, named groups and Unicode classes.
func portablePattern(source string) (portable string, ok bool) {
	var out strings.Builder
	afterAssertion := false
	for rest := source; rest != ""; {
		token, size := patternToken(rest)
		repeats := strings.ContainsAny(rest[:1], "*+?") || (rest[0] == '{' && size > 1)
		if size == 0 || (repeats && afterAssertion) {
			return "", false
		}
		out.WriteString(token)
		afterAssertion = token == "^" || token == "$" || token == `\b` || token == `\B`
		rest = rest[size:]
	}
	return out.String(), true
}

// patternToken respells the token that starts rest. size is its length in rest, or 0 if it cannot be respelled.
func patternToken(rest string) (token string, size int) {
	switch {
	case strings.HasPrefix(rest, "(?:"):
		return "(?:", 3
	case strings.HasPrefix(rest, "(?"):
		return "", 0
	case rest[0] == '[':
		return patternClass(rest)
	case rest[0] == '.':
		return `[^\n]`, 1 // ECMAScript's dot refuses three more line ends
	case strings.HasPrefix(rest, `\s`):
		return "[" + goSpaces + "]", 2
	case strings.HasPrefix(rest, `\S`):
		return "[^" + goSpaces + "]", 2
	case strings.HasPrefix(rest, `\b`), strings.HasPrefix(rest, `\B`):
		return rest[:2], 2
	case rest[0] == '{' && repetition.MatchString(rest):
		count := repetition.FindString(rest)
		return count, len(count)
	case strings.ContainsAny(rest[:1], "{}]"):
		return `\` + rest[:1], 1
	}
	return patternCharacter(rest)
}

// patternCharacter respells a character or an escape that means the same inside and outside a class.
func patternCharacter(rest string) (token string, size int) {
	if char, size := utf8.DecodeRuneInString(rest); char != '\\' {
		if char > 0xFFFF {
			return "", 0 // two characters, for a validator that leaves out the flag u
		}
		return rest[:size], size
	}
	switch {
	case len(rest) < 2:
		return "", 0
	case hexEscape.MatchString(rest):
		return rest[:4], 4
	case strings.ContainsAny(rest[1:2], syntaxCharacters+"dDwWtnfrv"):
		return rest[:2], 2
	case strings.ContainsAny(rest[1:2], "!\"#%&':;<=>@_`~ -"):
		return rest[1:2], 2
	case rest[1] == ',':
		return `\x2c`, 2 // a bare comma could complete a count in braces
	}
	return "", 0
}

// patternClass respells the class in brackets that starts rest.
func patternClass(rest string) (class string, size int) {
	size = 1
	if strings.HasPrefix(rest, "[^") {
		size = 2
	}
	var out strings.Builder
	out.WriteString(rest[:size])
	for first := size; size < len(rest); {
		if rest[size] == ']' && size > first {
			return out.String() + "]", size + 1
		}
		item, length := classItem(rest[size:], size == first)
		if length == 0 {
			break
		}
		out.WriteString(item)
		size += length
	}
	return "", 0
}

// classItem respells one character, range or named class inside brackets.
func classItem(rest string, first bool) (item string, size int) {
	switch {
	case strings.HasPrefix(rest, "[:"):
		return "", 0
	case strings.HasPrefix(rest, `\s`):
		return goSpaces, 2
	case len(rest) > 1 && rest[0] == '\\' && strings.ContainsAny(rest[1:2], "dDwW"):
		return rest[:2], 2
	case strings.HasPrefix(rest, "-]"), first && rest[0] == '-' && !strings.HasPrefix(rest, "--"):
		return "-", 1
	}
	low, size := classCharacter(rest)
	if after := rest[size:]; size > 0 && len(after) > 1 && after[0] == '-' && after[1] != ']' {
		high, length := classCharacter(after[1:])
		if length == 0 {
			return "", 0
		}
		return low + "-" + high, size + 1 + length
	}
	return low, size
}

func classCharacter(rest string) (token string, size int) {
	token, size = patternCharacter(rest)
	if token == "-" || token == "]" || token == "[" {
		token = `\` + token
	}
	return token, size
}
