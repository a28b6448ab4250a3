package editorlist

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const maxServers = 100

// A List holds the servers of one file, sorted by name.
type List struct {
	Servers []*Server
	// OtherProjects names the folders for which the file has servers that were not read.
	OtherProjects []string
}

// An Environment is what the editor's references and relative paths are resolved against.
type Environment struct {
	// Dir is the current folder, and Home is the user's. Home may be empty.
	Dir, Home string
	Getenv    func(name string) string
}

// A document is the part of an editor's file that concerns MCP. The values stay
// raw, so that a mistake in one server or project does not fail the others.
type document struct {
	MCPServers map[string]json.RawMessage `json:"mcpServers"`
	// VS Code has servers at the top of mcp.json, and under mcp in settings.json.
	section
	MCP           section                    `json:"mcp"`
	DottedServers map[string]json.RawMessage `json:"mcp.servers"`
	// Claude Code has an entry for each folder that it was started in.
	Projects map[string]json.RawMessage `json:"projects"`
}

type section struct {
	Servers map[string]json.RawMessage `json:"servers"`
	Inputs  []input                    `json:"inputs"`
}

// An input is a value that VS Code asks the user for.
type input struct {
	ID      string `json:"id"`
	Default scalar `json:"default"`
}

type project struct {
	Servers  map[string]json.RawMessage `json:"mcpServers"`
	Disabled []string                   `json:"disabledMcpServers"`
}

// Read reads the list at path. It fails only if the file as a whole is unusable.
// A server that is unusable has a Problem.
func Read(path string, env Environment) (*List, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, content, env)
}

func parse(path string, content []byte, env Environment) (*List, error) {
	var doc document
	if err := decode(path, content, &doc); err != nil {
		return nil, err
	}
	entries := map[string]json.RawMessage{}
	for _, servers := range []map[string]json.RawMessage{doc.DottedServers, doc.MCP.Servers, doc.Servers, doc.MCPServers} {
		maps.Copy(entries, servers)
	}
	folder, current, others := doc.projectAt(env.Dir)
	maps.Copy(entries, current.Servers)
	switch {
	case len(entries) == 0 && others != nil:
		return nil, fmt.Errorf("%s has servers only for other folders; run init in one of them, such as %q", path, others[0])
	case len(entries) == 0:
		return nil, fmt.Errorf("%s lists no server under mcpServers, servers or mcp.servers", path)
	case len(entries) > maxServers:
		return nil, fmt.Errorf("%s lists %d servers, and the limit is %d", path, len(entries), maxServers)
	}

	list := &List{OtherProjects: others}
	vars, owner := newVariables(), env.projectOf(path)
	defaults := map[string]string{}
	for _, in := range slices.Concat(doc.Inputs, doc.MCP.Inputs) {
		defaults[in.ID] = string(in.Default)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		s := &scope{Environment: env, variables: vars, inputDefaults: defaults, project: owner}
		if _, local := current.Servers[name]; local {
			s.project = folder
		}
		server := s.readServer(name, entries[name])
		if slices.Contains(current.Disabled, name) {
			server.Problem = disabled
		}
		list.Servers = append(list.Servers, server)
	}
	assignKeys(list.Servers)
	for _, server := range list.Servers {
		vars.hideSecrets(server)
	}
	return list, nil
}

// projectAt returns the Claude Code project nearest above dir, and the other folders that have servers.
func (d *document) projectAt(dir string) (folder string, current project, others []string) {
	projects := map[string]project{}
	for path, raw := range d.Projects {
		var p project
		if json.Unmarshal(raw, &p) != nil || len(p.Servers)+len(p.Disabled) == 0 {
			continue
		}
		projects[path] = p
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(path, "/")+"/") && len(path) > len(folder) {
			folder, current = path, p
		}
	}
	for _, path := range slices.Sorted(maps.Keys(projects)) {
		if path != folder && len(projects[path].Servers) > 0 {
			others = append(others, path)
		}
	}
	return folder, current, others
}

// projectOf returns the folder of the project that the list at path belongs to.
// It returns "" for a list that holds in every folder.
func (e Environment) projectOf(path string) string {
	path = absolute(e.Dir, path)
	folder := filepath.Dir(path)
	switch parent := filepath.Base(folder); {
	case filepath.Base(path) == ".mcp.json":
		return folder
	case (parent == ".vscode" || parent == ".cursor") && filepath.Dir(folder) != e.Home:
		return filepath.Dir(folder)
	}
	return ""
}

// A scope is what one server's entry is read in.
type scope struct {
	Environment
	variables *variables
	// inputDefaults holds the default value of each input, by id.
	inputDefaults map[string]string
	// project is the folder that the editor starts the server in, if that is known.
	project string
	// problem is the first reason found why the server cannot be used.
	problem string
}

func (s *scope) workspace() string { return cmp.Or(s.project, s.Dir) }

func (s *scope) fail(format string, args ...any) {
	s.problem = cmp.Or(s.problem, fmt.Sprintf(format, args...))
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
