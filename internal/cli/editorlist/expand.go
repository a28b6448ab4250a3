package editorlist

import (
	"path/filepath"
	"regexp"
	"strings"
)

// reference matches ${NAME}, ${NAME:-DEFAULT}, ${KIND:NAME} and ${/}. Whatever else has a dollar sign is plain text.
var reference = regexp.MustCompile(`\$\{(?:(env|input|config|command|workspaceFolder):([\w.][\w. -]*)|([A-Za-z_]\w*|/))(:-[^}]*)?\}`)

// expandPath is expand for a value that may start with ~. The server would take
// that for the HOME that the gateway gives it.
func (s *scope) expandPath(source string, own map[string]Text) Text {
	if s.Home != "" && (source == "~" || strings.HasPrefix(source, "~/")) {
		return literal(s.Home).add(s.expand(source[1:], own)...)
	}
	return s.expand(source, own)
}

// expand resolves the editor's references in source. Those to the environment and
// to inputs become variables. own holds the server's env, if source is an argument.
func (s *scope) expand(source string, own map[string]Text) (text Text) {
	for {
		at := reference.FindStringIndex(source)
		if at == nil {
			return text.add(Part{Literal: source})
		}
		text = text.add(Part{Literal: source[:at[0]]}, s.resolve(source[at[0]:at[1]], own))
		source = source[at[1]:]
	}
}

func (s *scope) resolve(spelling string, own map[string]Text) Part {
	m := reference.FindStringSubmatch(spelling)
	kind, name := m[1], m[2]+m[3]
	fallback, hasFallback := strings.CutPrefix(m[4], ":-")
	if known := s.predefined(name); kind == "" && known != "" {
		return Part{Literal: known}
	}
	_, isOwn := own[name]
	switch {
	case kind == "" && isOwn:
		// Programs such as mcp-remote and sh expand their own variables in their arguments.
		return Part{Literal: spelling}
	case kind == "input":
		v := s.variables.forInput(name, s.Getenv)
		if v.Value == "" && s.inputDefaults[name] != "" {
			v.Value = s.inputDefaults[name]
		}
		return s.require(v)
	case kind != "" && kind != "env":
		s.fail("only the editor can resolve its ${%s:…}", kind)
		return Part{Literal: spelling}
	case hasFallback && s.Getenv(name) == "":
		return Part{Literal: fallback}
	}
	return s.require(s.variables.fromEnvironment(name, s.Getenv))
}

func (s *scope) require(v *Variable) Part {
	if v.Value == "" {
		s.fail("the variable %s is not set; set it, and run init again", v.Name)
	}
	return Part{Variable: v}
}

// predefined returns the value of a name that editors define, or "".
func (s *scope) predefined(name string) string {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR":
		return s.workspace()
	case "workspaceFolderBasename":
		return filepath.Base(s.workspace())
	case "userHome":
		return s.Home
	case "pathSeparator", "/":
		return "/"
	}
	return ""
}
