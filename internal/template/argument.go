package template

import (
	"regexp"
	"strings"
)

// maxArgumentValue is the longest name that common file systems take.
const maxArgumentValue = 255

// argumentValue matches what no program takes for an option, a path, a list or shell syntax.
var argumentValue = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]*$`)

// OfCaller reports whether a placeholder takes its value from the caller's
// identity, rather than from the tenant. A var counts as the tenant's.
func OfCaller(name string) bool {
	return name != "tenant" && name != "tenant_label" && name != Credential && !strings.HasPrefix(name, "vars.")
}

// An ArgumentError says that a caller's value cannot stand in the arguments of
// a command. It never holds the value, so it can be shown to the caller.
type ArgumentError struct{ Name string }

func (e *ArgumentError) Error() string {
	return "{" + e.Name + "} cannot be used to start this server: it must be one value of at most 255 letters, digits and ._@- that starts with a letter or a digit"
}

// Argument renders t as one argument of a command. It fails with an *Error if
// a value is missing, and with an *ArgumentError if a caller's value is unfit.
func (t *Template) Argument(values Values) (string, error) {
	for i := range t.Parts {
		part := &t.Parts[i]
		if part.Name == "" || !OfCaller(part.Name) {
			continue
		}
		if _, err := part.value(values); err != nil {
			return "", err
		}
		if text, err := part.Text(values, Mode{}); err != nil || len(text) > maxArgumentValue || !argumentValue.MatchString(text) {
			return "", &ArgumentError{part.Name}
		}
	}
	return t.Text(values, t.Auto())
}
