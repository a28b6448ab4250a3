package policy

import (
	"regexp"
	"testing"
)

// portablePatterns maps a Go regexp to its spelling for JavaScript, or to "" if it has none.
var portablePatterns = map[string]string{
	`^(?:[a-z0-9-]{1,40})$`: `^(?:[a-z0-9-]{1,40})$`,
	`a\_b\-c\@\.`:           `a_b-c@\.`,
	`[\w-.\_]`:              `[\w\-._]`,
	`[]a]`:                  `[\]a]`,
	`a{,2}}]`:               `a\{,2\}\}\]`,
	`a{1\,2}`:               `a\{1\x2c2\}`,
	`.\s\S`:                 `[^\n][\t\n\f\r ][^\t\n\f\r ]`,
	`(?i)a`:                 "",
	`(?P<n>a)`:              "",
	`\p{L}`:                 "",
	`[[:alpha:]]`:           "",
	`\Qa\E`:                 "",
	`a\z`:                   "",
	`\101`:                  "",
	`^*`:                    "",
	`😀+`:                    "",
}

func TestPatternsAreRespelledForJavaScript(t *testing.T) {
	for source, want := range portablePatterns {
		if got, ok := portablePattern(source); got != want || ok != (want != "") {
			t.Errorf("%s: got %s (%v), want %s", source, got, ok, want)
		}
	}
}

// The respelled pattern is also valid in Go, where it must mean what the source does.
func FuzzPortablePattern(f *testing.F) {
	for source := range portablePatterns {
		f.Add(source, "a_b-c@.")
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		portable, ok := portablePattern(source)
		original, err := regexp.Compile(source)
		if err != nil || !ok {
			return
		}
		respelled, err := regexp.Compile(portable)
		if err != nil {
			t.Fatalf("%q became %q: %v", source, portable, err)
		}
		if original.MatchString(text) != respelled.MatchString(text) {
			t.Errorf("%q and %q differ on %q", source, portable, text)
		}
	})
}
