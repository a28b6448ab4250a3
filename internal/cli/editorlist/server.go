package editorlist

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

const (
	maxEntrySize = 64 << 10
	// maxSettings bounds the arguments, variables and headers of a server together.
	maxSettings = 500
)

const disabled = "it is disabled in the editor"

// A Server is one entry of a list. It has either Command or URL, unless it has a Problem.
type Server struct {
	// Name is the editor's name for the server. Key is that name made fit for a
	// mount, a path and an upstream, and is distinct within the list.
	Name, Key string

	Command []Text
	Dir     Text // empty if the server needs no particular folder
	Env     []Setting

	URL     Text
	SSE     bool
	Headers []Setting

	// Variables are those that the settings use.
	Variables []*Variable
	// Problem says why the server must not be started or asked. It is usually empty.
	Problem string
	// Notes are sentences about what was left out of the entry.
	Notes []string
}

// A Setting is an environment variable or a header.
type Setting struct {
	Name  string
	Value Text
}

// An entry is a server as editors write it.
type entry struct {
	Type     string `json:"type"`
	Disabled bool   `json:"disabled"`

	Command string             `json:"command"`
	Args    []scalar           `json:"args"`
	Cwd     string             `json:"cwd"`
	Env     map[string]*scalar `json:"env"`
	EnvFile string             `json:"envFile"`

	URL           string            `json:"url"`
	Headers       map[string]scalar `json:"headers"`
	HeadersHelper string            `json:"headersHelper"`
}

func (s *scope) readServer(name string, raw []byte) *Server {
	server := &Server{Name: name}
	var e entry
	if len(raw) > maxEntrySize {
		s.fail("its entry is larger than the limit of %d KiB", maxEntrySize>>10)
	} else if err := json.Unmarshal(raw, &e); err != nil {
		s.fail("its entry cannot be read: %s", describeMismatch(err))
	} else {
		s.readEntry(server, &e)
	}
	if len(server.Command)+len(server.Env)+len(server.Headers) > maxSettings {
		*server = Server{Name: name}
		s.fail("it has more than %d arguments, variables and headers", maxSettings)
	}
	server.Problem = s.problem
	return server
}

func (s *scope) readEntry(server *Server, e *entry) {
	if e.Disabled {
		s.fail(disabled)
	}
	kind, hasCommand := strings.ToLower(e.Type), strings.TrimSpace(e.Command) != ""
	remote := slices.Contains([]string{"http", "sse", "streamable-http", "streamable_http", "streamablehttp"}, kind)
	switch {
	case !remote && kind != "" && kind != "stdio":
		s.fail("its type is not stdio, http or sse")
	case !remote && hasCommand:
		s.readProcess(server, e)
	case kind != "stdio" && e.URL != "":
		server.SSE = kind == "sse"
		s.readRemote(server, e)
	default:
		s.fail("it has no command or url that fits its type")
	}
}

func (s *scope) readProcess(server *Server, e *entry) {
	if e.EnvFile != "" {
		s.fail("init does not read its envFile; put those variables under env")
	}
	env := map[string]Text{}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if value := e.Env[name]; value != nil { // to VS Code, null unsets a variable
			env[name] = s.expandPath(string(*value), nil)
		}
	}
	for _, word := range s.splitCommand(e.Command) {
		server.Command = append(server.Command, s.expandPath(word, nil))
	}
	for _, argument := range e.Args {
		server.Command = append(server.Command, s.expandPath(string(argument), env))
	}
	server.Dir = s.expandPath(e.Cwd, nil)
	s.placeProcess(server, env)
}

// splitCommand splits a whole command line, which some lists have in place of a program.
func (s *scope) splitCommand(command string) []string {
	words := strings.Fields(command)
	if _, err := os.Stat(absolute(s.workspace(), s.expandPath(command, nil).value())); err == nil {
		return []string{command} // the path of a program may have spaces
	} else if len(words) > 1 && strings.ContainsAny(command, `"'\`) {
		s.fail("its command is neither a program on this machine nor plain words; put its arguments under args")
		return []string{command}
	}
	return words
}

// placeProcess sets a server's folder and variables so that the gateway finds the program and the files that the editor does.
func (s *scope) placeProcess(server *Server, env map[string]Text) {
	isRelativePath := func(t Text) bool {
		path := t.value()
		_, err := os.Stat(absolute(s.workspace(), path))
		return path != "" && path[0] != '/' && (err == nil || strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../"))
	}
	switch {
	case server.Dir != nil:
		server.Dir = server.Dir.under(literal(s.workspace()))
	case s.project != "" || slices.ContainsFunc(slices.AppendSeq(slices.Clone(server.Command), maps.Values(env)), isRelativePath):
		server.Dir = literal(s.workspace())
	}
	// The gateway would make a missing folder, and init must leave nothing behind.
	if info, err := os.Stat(server.Dir.value()); server.Dir != nil && (err != nil || !info.IsDir()) {
		s.fail("its working folder does not exist")
	}

	// The gateway takes a relative program from the policy file's folder, and looks for a bare name on its own PATH.
	_, hasPath := env["PATH"]
	if program := server.Command[0]; strings.Contains(program.value(), "/") {
		server.Command[0] = program.under(server.Dir)
	} else if hasPath {
		server.Command = slices.Insert(server.Command, 0, literal("env"))
		server.Notes = append(server.Notes, "The command starts with env, which finds the program on the server's own PATH.")
	}
	if _, ok := env["HOME"]; ok {
		delete(env, "HOME")
		server.Notes = append(server.Notes, "HOME is left out of env, since each process gets one of its own.")
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		server.Env = append(server.Env, Setting{name, env[name]})
	}
}

var (
	// protocolHeader matches the headers that lists often repeat, and that the gateway sets itself.
	protocolHeader = regexp.MustCompile(`(?i)^(accept|content-type|mcp-protocol-version)$`)
	userInURL      = regexp.MustCompile(`^(?i:https?://)([^/?#]*)@`)
)

func (s *scope) readRemote(server *Server, e *entry) {
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		if value := s.expand(strings.TrimSpace(string(e.Headers[name])), nil); value != nil && !protocolHeader.MatchString(name) {
			server.Headers = append(server.Headers, Setting{name, value})
		}
	}
	address := strings.TrimSpace(e.URL)
	// The gateway takes no user in a URL, so it goes where an HTTP client would put it.
	if m := userInURL.FindStringSubmatchIndex(address); m != nil {
		user := s.expand(address[m[2]:m[3]], nil).value()
		if unescaped, err := url.PathUnescape(user); err == nil {
			user = unescaped
		}
		if !strings.Contains(user, ":") {
			user += ":"
		}
		server.Headers = append(server.Headers, Setting{"Authorization", literal("Basic " + base64.StdEncoding.EncodeToString([]byte(user)))})
		address = address[:m[2]] + address[m[1]:]
	}
	server.URL = s.expand(address, nil)
	if e.HeadersHelper != "" {
		server.Notes = append(server.Notes, "The gateway runs no headersHelper. Put what it prints under headers.")
	}
}
