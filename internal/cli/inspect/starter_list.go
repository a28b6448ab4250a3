package inspect

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"golang.org/x/sync/errgroup"

	"mcp-gateway/internal/cli/editorlist"
	"mcp-gateway/internal/config"
)

//go:embed starter_list.yaml.tmpl
var listStarterText string

var listTemplate = template.Must(template.New("list").Funcs(template.FuncMap{"join": strings.Join, "name": yamlName, "text": yamlText}).Parse(listStarterText))

// maxStarting is how many servers are asked at once. Several may be downloading themselves.
const maxStarting = 4

// A member is a server of an editor's list, with what the starter file says about it.
type member struct {
	*editorlist.Server
	// Failure says why the server is only a comment. It is empty for one that answered.
	Failure string
	// Tools and Resources are what is allowed, as YAML. Guesses are all comments.
	Tools, Resources []string
	Guesses          []*suggestion
	offer
}

// InitList writes a starter file with a route for each server of list, and one
// route that combines them. It starts or asks each server, and says so on log first.
// It fails, and writes nothing to w, if no server answers.
func InitList(ctx context.Context, w, log io.Writer, list *editorlist.List) error {
	var logging sync.Mutex
	say := func(lines ...string) {
		logging.Lock()
		defer logging.Unlock()
		for _, line := range lines {
			fmt.Fprintln(log, plain(line))
		}
	}
	var members []*member
	var probes errgroup.Group
	probes.SetLimit(maxStarting)
	for _, server := range list.Servers {
		m := &member{Server: server, Failure: server.Problem}
		members = append(members, m)
		probes.Go(func() error { return m.survey(ctx, say) })
	}
	if err := probes.Wait(); err != nil {
		return err
	}
	if !slices.ContainsFunc(members, func(m *member) bool { return m.Failure == "" }) {
		return errors.New("no server could be listed, so there is no file to print")
	}
	return writeListStarter(w, members)
}

// survey lists m's server, and reports on it by say. A failure of the server is kept in m, and is not an error.
func (m *member) survey(ctx context.Context, say func(lines ...string)) error {
	var stderr []string
	if m.Failure == "" && ctx.Err() == nil {
		say(m.announcement())
		stderr = m.probe(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case m.Failure == "":
		say(m.Key + ": " + counted(len(m.tools), "tool"))
	case stderr == nil:
		say(m.Key + ": left out: " + m.Failure)
	default:
		lines := []string{m.Key + ": left out: " + m.Failure + "; its stderr ends with:"}
		for _, line := range stderr {
			lines = append(lines, "    "+line)
		}
		say(lines...)
	}
	return nil
}

var shellWord = regexp.MustCompile(`^[\w@%+=:,./${}-]+$`)

func (m *member) announcement() string {
	if m.Command == nil {
		return m.Key + ": asking " + m.URL.String()
	}
	line := m.Key + ": starting"
	for _, argument := range m.Command {
		word := argument.String()
		if !shellWord.MatchString(word) {
			word = strconv.Quote(word)
		}
		line += " " + word
	}
	return line
}

func writeListStarter(w io.Writer, members []*member) error {
	file := struct {
		Members   []*member
		Variables []*editorlist.Variable
		// Spare holds the variables that only commented entries use.
		Spare        []*editorlist.Variable
		Token        string
		HasProcesses bool
	}{Members: members, Token: editorlist.TokenVariable}
	answered := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.Failure != "" })
	for _, m := range answered {
		m.allowTools()
		file.HasProcesses = file.HasProcesses || m.Command != nil
	}
	allowResources(answered)
	seen := map[*editorlist.Variable]bool{}
	file.Variables = unseenVariables(answered, seen)
	file.Spare = unseenVariables(members, seen)
	return listTemplate.Execute(w, file)
}

// unseenVariables returns the variables of members that are not in seen, and adds them to seen.
func unseenVariables(members []*member, seen map[*editorlist.Variable]bool) (unseen []*editorlist.Variable) {
	for _, m := range members {
		for _, v := range m.Variables {
			if !seen[v] {
				unseen, seen[v] = append(unseen, v), true
			}
		}
	}
	return unseen
}

// allowTools allows every tool that the editor could call, and collects the guessed rules.
// If the name of a tool cannot safely be written, a wildcard stands for all of them.
func (m *member) allowTools() {
	if slices.ContainsFunc(m.tools, func(tool listed) bool { return !plainName.MatchString(tool.name) || m.repeatsSecret(tool.name) }) {
		m.Tools = []string{`"*"`}
		return
	}
	for _, tool := range m.tools {
		m.Tools = append(m.Tools, yamlName(tool.name))
	}
	m.Tools = distinct(m.Tools)
	var guessed starter
	guessed.addTools(m.tools)
	m.Guesses = slices.DeleteFunc(slices.Concat(guessed.Rules, guessed.Doubts), func(s *suggestion) bool { return m.repeatsSecret(s.Path) })
}

// The methods below are for the template.

// Downloads reports whether the program fetches the server into HOME before it runs it.
func (m *member) Downloads() bool {
	return m.Command != nil && slices.Contains([]string{"npx", "bunx", "uvx", "pipx"}, path.Base(m.Command[0].String()))
}

// HasApps reports whether a tool has a user interface.
func (m *member) HasApps() bool {
	return slices.ContainsFunc(m.tools, func(tool listed) bool { return tool.apps != nil })
}

// Section returns the part of the file that the template of that name gives, as a comment if the server failed.
func (m *member) Section(name string) (string, error) {
	var section strings.Builder
	err := listTemplate.ExecuteTemplate(&section, name, m)
	if m.Failure == "" {
		return section.String(), err
	}
	return strings.ReplaceAll(section.String(), "\n  ", "\n  # "), err
}

var bareName = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

// yamlName returns a key or a name as YAML, in quotes only if it needs them.
func yamlName(name string) string {
	if bareName.MatchString(name) && !slices.Contains([]string{"null", "true", "false"}, strings.ToLower(name)) {
		return name
	}
	return strconv.Quote(name)
}

func yamlText(t editorlist.Text) string {
	escaped := slices.Clone(t)
	for i := range escaped {
		escaped[i].Literal = config.EscapeTemplate(escaped[i].Literal)
	}
	return strconv.Quote(escaped.String())
}
