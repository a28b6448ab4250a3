package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/template"
)

const maxSecretFile = 1 << 20

var (
	expansion    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// withoutMark undoes what editors and PowerShell do to a text file. A file with
// no byte order mark stays as it is, since a secret may be random bytes.
func withoutMark(content []byte) []byte {
	for _, mark := range []string{"\ufeff", "\xff\xfe", "\xfe\xff"} {
		if strings.HasPrefix(string(content), mark) {
			return toUTF8(content)
		}
	}
	return content
}

// expand replaces ${VAR} and ${file:PATH}. It runs after parsing and only
// once, so what it brings in can never become YAML or another expansion.
func (d *decoder) expand(n node, escape func(string) string) (text string, ok bool) {
	if !strings.Contains(n.Value, "${") {
		return n.Value, true
	}
	before := len(d.problems)
	var unset []string
	text = expansion.ReplaceAllStringFunc(n.Value, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return escape(match[1:])
		}
		name, closed := strings.CutSuffix(match[2:], "}")
		var value, problem string
		switch path, isFile := strings.CutPrefix(name, "file:"); {
		case !closed || (!isFile && !variableName.MatchString(name)) || slices.Contains(template.Names, name):
			d.errorf(n, "expected ${VAR} or ${file:PATH}; a placeholder such as {tenant} has no $, and $${ is a literal ${")
			return ""
		case isFile:
			content, err := d.read(d.absolute(path), maxSecretFile)
			if value = strings.TrimRight(string(withoutMark(content)), "\r\n"); err != nil {
				problem = err.Error()
			} else if value == "" {
				problem = "the file " + path + " is empty"
			}
		default:
			if value, _ = d.options.LookupEnv(name); value == "" {
				problem = "the environment variable " + name + " is not set"
			}
		}
		if problem != "" && d.options.Offline {
			value, unset = match, append(unset, match)
		} else if problem != "" {
			d.errorf(n, "%s", problem)
		}
		d.remember(value, match)
		return escape(value)
	})
	if unset == nil && len(d.problems) == before {
		return text, true
	}
	d.unresolved[n.Node] = unset
	d.file.Unset = append(d.file.Unset, unset...)
	if n.decisive {
		d.unsetInRules = append(d.unsetInRules, unset...)
	}
	return text, false
}

// minConcealed keeps conceal from garbling a message over a value such as 1.
const minConcealed = 6

func (d *decoder) remember(value, spelling string) {
	if d.brought == nil {
		d.brought = map[string]string{}
	}
	if len(value) >= minConcealed {
		quoted := rawjson.Quote(value)
		d.brought[value], d.brought[string(quoted[1:len(quoted)-1])] = spelling, spelling
	}
}

// conceal puts ${…} back into a message that quotes values, since it goes to the log.
func (d *decoder) conceal(message string) string {
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(d.brought), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, value, d.brought[value])
	}
	return strings.NewReplacer(pairs...).Replace(message)
}
