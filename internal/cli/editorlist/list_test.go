package editorlist

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func environment(dir string) Environment {
	return Environment{Dir: dir, Home: "/home/user", Getenv: func(name string) string { return map[string]string{"SET": "from-the-shell"}[name] }}
}

// printed returns all that a starter file could show of a list.
func printed(list *List) string {
	var lines []string
	for _, s := range list.Servers {
		lines = append(lines, fmt.Sprint(s.Key, s.Command, s.Dir, s.Env, s.URL, s.Headers, s.Problem))
		for _, v := range s.Variables {
			lines = append(lines, v.Name+": "+v.Origin)
		}
	}
	return strings.Join(lines, "\n")
}

func mustParse(t *testing.T, content string) *List {
	t.Helper()
	list, err := parse("list.json", []byte(content), environment(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestAListReadsTheSameHoweverItWasSaved(t *testing.T) {
	const servers = `{"My Files": {"command": "files", "args": ["/srv", 7]}}`
	clean := `{"mcpServers": ` + servers + "\n}"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"clean":             clean,
		"a byte order mark": "\ufeff" + clean,
		"UTF-16":            wide,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":          "// mine\n" + strings.Replace(clean, ":", ": /* all */", 1) + " // the end",
		"trailing commas":   strings.NewReplacer("]", ",]", "}", ",}").Replace(clean),
		"VS Code":           `{"servers": ` + servers + `}`,
		"settings.json":     `{"editor.tabSize": 2, "mcp": {"servers": ` + servers + `}}`,
	} {
		list := mustParse(t, content)
		if s := list.Servers[0]; len(list.Servers) != 1 || s.Key != "my-files" || fmt.Sprint(s.Command) != "[files /srv 7]" || s.Problem != "" {
			t.Errorf("%s gives %s", name, printed(list))
		}
	}
}

func TestAnUnusableListIsRefusedWithoutQuotingIt(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 "is empty",
		"{\n\"mcpServers\": hunter2}":      "list.json:2:15: this is not JSON",
		`{"mcpServers": ["hunter2"]}`:      "mcpServers has the wrong type",
		`{"other": {}}`:                    "lists no server",
		"{\"a\": \"caf\xe9\"}":             "not UTF-8",
		strings.Repeat("[", maxBrackets+1): "opening brackets",
		`{"projects": {"/elsewhere": {"mcpServers": {"a": {}}}}}`: "only for other folders",
	} {
		_, err := parse("list.json", []byte(content), environment("/here"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v, want %q", content, err, want)
		}
	}
}

func TestAnUnusableServerDoesNotFailTheOthers(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "a", "disabled": true}`:            "disabled",
		`{"command": "a", "args": "b"}`:                 "args has the wrong type",
		`{"command": "a", "args": ["${UNSET}"]}`:        "UNSET is not set",
		`{"command": "a", "args": ["${command:pick}"]}`: "only the editor",
		`{"command": "a", "envFile": ".env"}`:           "envFile",
		`{"command": "a", "cwd": "/no/such/folder"}`:    "does not exist",
		`{"type": "ws", "url": "ws://127.0.0.1"}`:       "its type",
		`{}`: "no command or url",
	} {
		list := mustParse(t, `{"mcpServers": {"bad": `+entry+`, "good": {"command": "b"}}}`)
		if !strings.Contains(list.Servers[0].Problem, want) || list.Servers[1].Problem != "" {
			t.Errorf("%s gives %s, want %q", entry, printed(list), want)
		}
	}
}

func TestSecretsBecomeVariablesAndKeepTheirValues(t *testing.T) {
	const secret = "hunter2"
	for _, arguments := range [][]string{
		{"--token", secret}, {"--api-key=" + secret}, {"-p", secret}, {"-e", "DB=" + secret},
		{"postgres://app:" + secret + "@db/app"}, {"https://mcp.example/mcp?api_key=" + secret + "&page=1"},
		{"--header", "Authorization: Bearer " + secret}, {"Server=db;Password=" + secret + ";Port=1"},
		{`{"apiKey": "` + secret + `"}`}, {"ghp_" + secret + "0123456789"}, {"https://mcp.example/s/Zk3" + secret + "Qx9vB7mN4pL8/mcp"},
	} {
		encoded, _ := json.Marshal(arguments)
		list := mustParse(t, `{"mcpServers": {"a": {"command": "server", "args": `+string(encoded)+`}}}`)
		var values []string
		for _, word := range list.Servers[0].Command[1:] {
			values = append(values, word.value())
		}
		if strings.Contains(printed(list), secret) || !slices.Equal(values, arguments) {
			t.Errorf("%q is shown as %s, and run as %q", arguments, printed(list), values)
		}
	}
	for _, entry := range []string{
		`{"command": "server", "env": {"ANY": "hunter2"}, "args": ["--with", "hunter2"]}`,
		`{"url": "https://mcp.example/mcp", "headers": {"X-Any": "hunter2"}}`,
		`{"url": "https://user:hunter2@mcp.example/mcp"}`,
	} {
		if list := mustParse(t, `{"mcpServers": {"a": `+entry+`}}`); strings.Contains(printed(list), secret) || list.Servers[0].Variables == nil {
			t.Errorf("%s is shown as %s", entry, printed(list))
		}
	}
}

func TestOrdinaryArgumentsStayAsTheyAre(t *testing.T) {
	list := mustParse(t, `{"mcpServers": {"a": {"command": "npx", "args":
		["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "~/Documents", "-p", "8080", "${SET}", "${UNSET:-plain}"]}}}`)
	const want = "[npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /home/user/Documents -p 8080 ${SET} plain]"
	if got := fmt.Sprint(list.Servers[0].Command); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestALineForAShellKeepsItsProgramInSight(t *testing.T) {
	list := mustParse(t, `{"mcpServers": {"a": {"command": "sh", "args": ["-c", "KEY=hunter2 exec server --password hunter3"]}}}`)
	const want = "[sh -c KEY=${MCP_A_ARG2} exec server --password ${MCP_A_ARG2_2}]"
	if got := fmt.Sprint(list.Servers[0].Command); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheEnvFileSavesInputsAndNamesWhatItLeavesOut(t *testing.T) {
	env := environment(t.TempDir())
	env.Getenv = func(name string) string { return "value-of-" + name }
	list, err := parse("list.json", []byte(`{"servers": {"a": {"command": "server", "env": {"A": "${input:key}", "B": "${env:OWN}"}}}}`), env)
	path := filepath.Join(env.Dir, "gateway.env")
	if err == nil {
		err = list.WriteEnv(path, "the-token")
	}
	script, _ := os.ReadFile(path)
	if want := "export MCP_INPUT_KEY='value-of-MCP_INPUT_KEY'\n# Set \"OWN\" yourself.\n"; err != nil || !strings.HasSuffix(string(script), want) {
		t.Errorf("got %s (%v), want it to end in %s", script, err, want)
	}
}

func TestKeysAreValidAndDistinct(t *testing.T) {
	var servers []*Server
	for _, name := range []string{"My Files", "my-files", "auth", "Café", "日本語", "io.github.example/a-very-long-name-for-a-server"} {
		servers = append(servers, &Server{Name: name})
	}
	assignKeys(servers)
	for i, want := range []string{"my-files-2", "my-files", "auth-2", "cafe", "server", "a-very-long-name-for"} {
		if servers[i].Key != want {
			t.Errorf("%q got the key %q, want %q", servers[i].Name, servers[i].Key, want)
		}
	}
}

func TestAShellReadsTheEnvFileAsText(t *testing.T) {
	const value = "it's $(echo) `echo` \"a\"\nb\\"
	encoded, _ := json.Marshal(value)
	list := mustParse(t, `{"mcpServers": {"a": {"command": "server", "env": {"KEY": `+string(encoded)+`}}}}`)
	path := filepath.Join(t.TempDir(), "gateway.env")
	if err := list.WriteEnv(path, "the-token"); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `. "$0"; printf %s "$MCP_GATEWAY_TOKEN $MCP_A_KEY"`, path).Output()
	if err != nil || string(out) != "the-token "+value {
		t.Errorf("the shell read %q (%v)", out, err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the file has the mode %v", info.Mode())
	}
	if err := list.WriteEnv(path, "another"); err == nil {
		t.Error("an existing file was replaced")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"mcpServers": {"a b": {"command": "./x y", "args": ["--token", "$${SET}", ""], "cwd": ".", "env": {"PATH": "~/bin", "A": null}}}}`)
	f.Add(`{"servers": {"a": {"url": "https://u:p@h/?key=${input:k}", "headers": {"A": "Bearer b"}}}, "inputs": [{"id": "k", "default": 1}],}`)
	f.Add(`{"mcpServers": {"a": {"command": "${UNSET:-}"}}}`)
	env := environment(f.TempDir())
	f.Fuzz(func(t *testing.T, content string) {
		list, err := parse("list.json", []byte(content), env)
		if err != nil {
			return
		}
		keys := map[string]bool{}
		for _, s := range list.Servers {
			if keys[s.Key] || keyFor(s.Key) != s.Key {
				t.Errorf("the key %q is repeated or invalid", s.Key)
			}
			keys[s.Key] = true
		}
	})
}
