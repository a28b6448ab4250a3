package editorlist

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

// FromCommand returns a list of one stdio server, which runs in the current folder.
// Each of settings is NAME=VALUE, or the NAME of a variable to pass on. The shell has
// already expanded the command, so it is taken as it is.
func FromCommand(command, settings []string, env Environment) *List {
	s := &scope{Environment: env, variables: newVariables(), project: env.Dir}
	server := &Server{Name: nameOf(command)}
	for _, word := range command {
		server.Command = append(server.Command, literal(word))
	}
	values := map[string]Text{}
	for _, setting := range settings {
		if name, value, given := strings.Cut(setting, "="); given {
			values[name] = literal(value)
		} else {
			values[name] = Text{s.require(s.variables.fromEnvironment(name, env.Getenv))}
		}
	}
	s.placeProcess(server, values)
	server.Problem = s.problem
	list := &List{Servers: []*Server{server}}
	assignKeys(list.Servers)
	s.variables.hideSecrets(server)
	return list
}

var (
	// launcher matches the words that come before the name of a server.
	launcher = regexp.MustCompile(`^(npx|bunx|uvx?|pipx|node|bun|deno|python[\d.]*|run|-y|--yes|-m)$`)
	// filler matches what says nothing about a server: a version, an extension, and words that most names have.
	filler = regexp.MustCompile(`@[^/]*$|\.\w+$|\b(mcp|server|index|main|modelcontextprotocol)\b`)
)

// nameOf guesses what to call a server, such as "memory" for npx -y @modelcontextprotocol/server-memory.
func nameOf(command []string) string {
	for _, word := range command {
		if launcher.MatchString(path.Base(word)) {
			continue
		} else if strings.HasPrefix(word, "-") || secretsIn(path.Base(word)) != nil || strings.ContainsAny(word, ":=") {
			break
		}
		if !strings.HasPrefix(word, "@") {
			word = path.Base(word)
		}
		return cmp.Or(strings.Trim(filler.ReplaceAllString(strings.ReplaceAll(word, "_", "-"), ""), "@/-"), "server")
	}
	return "server"
}
