package editorlist

import (
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// The rules in this file err on the side of hiding. Hiding too much costs the user
// a variable, and hiding too little puts a secret into version control.

const (
	// secretName matches the name of an option, a parameter or a field that holds a secret.
	secretName = `(?i:(?:[\w.-]*(?:key|token|secret|passw(?:or)?d|passphrase|credential|bearer|cookie|signature|authorization)s?` +
		`(?:[_.-]?(?:id|value|string|base64|json))?|(?:[\w.-]*[_.-])?(?:pass|pwd|pw|auth|pat|sig|jwt|session|license)))`
	// word matches one word of a shell, with its quotes.
	word = `("[^"]*"|'[^']*'|[^\s"']\S*)`
)

// In each of secretPatterns, the first group is the secret.
var secretPatterns = compileLater(
	// The user and password of a URL. A password that was not escaped may have any character.
	`://[^\s/:@]*:(\S*)@`,
	`://([^\s/:@]+)@`,
	// The same without a scheme, as MySQL's and Oracle's drivers take them.
	`^[\w.-]+:([^/\s]\S*)@`,
	`^jdbc:oracle:\w+:\w+/(\S+)@`,
	// An argument that is a setting, such as --token=VALUE, or NAME=VALUE after docker's -e.
	`(?s)^`+secretName+`=(.+)`,
	`(?s)^(?:--env=|-e)?[A-Z_][A-Z0-9_]*=(.+)`,
	`(?s)^(?:--headers?=|-H)[\w-]+[:=] *(.+)`,
	// Settings within a longer text: a query, a connection string, JSON, or a line for a shell.
	`[?&#]`+secretName+`=([^&\s]+)`,
	`[?&](?:code|k|t)=([^&\s]+)`,
	`; *`+secretName+` *= *(\{[^}]*\}|[^;]+)`,
	`[\s,=]`+secretName+`=`+word,
	`\s[A-Z_][A-Z0-9_]*=`+word,
	`"`+secretName+`\\?" *: *\\?"((?:[^"\\]|\\.)+)`,
	`(?:^|[\s"'{,])`+secretName+`'? *: *([^\s"][^"\n]*)`,
	`(?:^|\s)-`+secretName+`\s+`+word,
	`(?i)\b(?:bearer|basic) +([^\s"']+)`,
	// Tokens that their issuers mark.
	`\b((?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|ntn|secret|hf|sbp|pat|lin_api|figd|tvly|fc|pplx|mcpg)[_-][\w.-]{12,})`,
	`\b((?:AKIA|ASIA|AIza|eyJ)[\w.-]{12,})`,
	`(?s)(-----BEGIN .*)`,
)

var (
	secretOption         = regexp.MustCompile(`^-` + secretName + `$|^-[ktP]$`)
	shell, commandOption = regexp.MustCompile(`^(?:ba|da|z)?sh$`), regexp.MustCompile(`^-[a-z]*c$`)
	// Programs that take a header take it as NAME: VALUE, or as a name and then a value.
	headerOption = regexp.MustCompile(`^(?:-H|--?headers?)$`)
	headerName   = regexp.MustCompile(`^[\w-]+(?:[:=] *|$)`)
	secretHeader = regexp.MustCompile(`^(?i:authorization|cookie|(?:x-[\w-]*|api-)(?:key|token|secret))$`)
	// These follow -p, -t or -k more often than a password does.
	portOrTransport = regexp.MustCompile(`^(?:[\d.]+:)*\d{2,5}$|^(?:stdio|http|sse)$|^-`)
	// tokenCharacters matches what could be one token. A slash ends it, so that a path is judged by its segments.
	tokenCharacters = regexp.MustCompile(`[A-Za-z0-9_+~%-]{12,}=*`)
	base64Value     = regexp.MustCompile(`(?:^|=)([A-Za-z0-9+][A-Za-z0-9+/]{29,}=*)$`)
	hexadecimal     = regexp.MustCompile(`(?i)[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}`)
	// wordPiece splits a name as people write names: ABC, Word, word or 123.
	wordPiece = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)
)

// compileLater compiles the patterns at their first use, so that they take no
// memory in a gateway that only serves.
func compileLater(patterns ...string) func() []*regexp.Regexp {
	return sync.OnceValue(func() (compiled []*regexp.Regexp) {
		for _, pattern := range patterns {
			compiled = append(compiled, regexp.MustCompile(pattern))
		}
		return compiled
	})
}

// secretsInArgument is secretsIn for an argument of program, which the argument before it may mark as secret.
func secretsInArgument(program, previous, text string) []span {
	switch short := len(previous) == 2; {
	case short && portOrTransport.MatchString(text), strings.HasPrefix(text, "--"):
	case shell.MatchString(filepath.Base(program)) && commandOption.MatchString(previous):
		// With a space before it, a line that starts with NAME=VALUE is not taken for one long setting.
		spans := secretsIn(" " + text)
		for i, s := range spans {
			spans[i] = span{max(s.start-1, 0), s.end - 1}
		}
		return spans
	case previous == "-p" && filepath.Base(program) == "npx": // that names a package
	case previous == "-t" && filepath.Base(program) == "docker": // that takes no value
	case previous == "-p", secretOption.MatchString(previous), secretHeader.MatchString(previous):
		return []span{{0, len(text)}}
	case headerOption.MatchString(previous), (previous == "-u" || previous == "--user") && strings.Contains(text, ":"):
		return append(secretsIn(text), span{len(headerName.FindString(text)), len(text)})
	}
	return secretsIn(text)
}

// secretsIn finds what looks like a secret in a URL or an argument. The spans may overlap.
func secretsIn(text string) (spans []span) {
	for _, pattern := range secretPatterns() {
		for _, m := range pattern.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, span{m[2], m[3]})
		}
	}
	for _, m := range tokenCharacters.FindAllStringIndex(text, -1) {
		if looksRandom(text[m[0]:m[1]]) {
			spans = append(spans, span{m[0], m[1]})
		}
	}
	if m := base64Value.FindStringSubmatchIndex(text); m != nil && looksRandom(text[m[2]:m[3]]) {
		spans = append(spans, span{m[2], m[3]})
	}
	return spans
}

// looksRandom tells a generated token from a name. A name is made of words. A token
// changes between capitals, small letters and digits every two or three characters.
func looksRandom(token string) bool {
	if hexadecimal.MatchString(token) {
		return true
	}
	for _, run := range strings.FieldsFunc(token, func(r rune) bool { return r == '-' || r == '_' }) {
		pieces := len(wordPiece.FindAllString(run, -1))
		hasDigit := strings.ContainsAny(run, "0123456789")
		if (len(run) >= 10 && pieces*3 > len(run)) || (len(run) >= 16 && hasDigit && pieces >= 4) || (len(run) >= 28 && !strings.Contains(run, "/")) {
			return true
		}
	}
	return false
}

// minRepeated is the shortest value that is looked for elsewhere. A value such as 1 or true is part of too much.
const minRepeated = 6

// repeatsIn finds the values of a server's env and headers in another of its settings.
func repeatsIn(text string, values []string) (spans []span) {
	for _, value := range values {
		for at := 0; len(value) >= minRepeated; {
			i := strings.Index(text[at:], value)
			if i < 0 {
				break
			}
			at += i + len(value)
			spans = append(spans, span{at - len(value), at})
		}
	}
	return spans
}
