package inspect

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-gateway/internal/backend"
	"mcp-gateway/upstream"
)

const allowAll = `allow: {tools: "*"}`

// stdioServer is a shell script that lists the tool ping. It knows that ids are numbers.
const stdioServer = `while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  case "$line" in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    *) result='{"tools":[{"name":"ping","inputSchema":{"type":"object"}}]}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
`

// script returns the settings of an upstream that runs text in a shell.
func script(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "server.sh")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("command: [sh, %q]", path)
}

func TestARedirectNamesTheURLToUseAndIsNotFollowed(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/mcp", http.RedirectHandler("/mcp/", http.StatusTemporaryRedirect))
	mux.HandleFunc("/mcp/", func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	url := listen(t, mux) + "/mcp"
	want := "307 Temporary Redirect; the gateway follows no redirect: use " + url + "/ as the URL"
	if err := Init(t.Context(), &strings.Builder{}, url, nil); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("init: got %v, want %s", err, want)
	}
	for _, settings := range []string{"", ", sessions: held", ", transport: sse"} {
		if got, failed := problemsOf(t, policyFor("url: "+url+settings, allowAll)); !failed || !strings.Contains(got, want) {
			t.Errorf("check%s: got %q, want %s", settings, got, want)
		}
	}
	if got, _ := problemsOf(t, policyFor(`url: "`+url+`?t={tenant}"`, allowAll)); !strings.Contains(got, "keep its placeholders") {
		t.Errorf("one tenant's URL is offered for all: %q", got)
	}
	t.Setenv("SECRET_URL", url)
	if got, _ := problemsOf(t, policyFor(`url: "${SECRET_URL}"`, allowAll)); !strings.Contains(got, "use ${SECRET_URL}/ as") {
		t.Errorf("a URL from a variable is not hidden: %q", got)
	}
}

func TestTheURLOfARedirectIsOneThatWouldWork(t *testing.T) {
	for _, c := range []struct {
		status                    backend.StatusError
		url, host, location, want string
	}{
		{308, "http://app/v1/mcp", "", "mcp/", "use http://app/v1/mcp/ as"},
		{301, "http://app/mcp", "", "https://app/mcp", "use https://app/mcp as"},
		{307, "https://app/mcp", "", "http://app/mcp/", "use https://app/mcp/ as"},
		{307, "http://app:80/mcp", "localhost:3000", "http://localhost:3000/mcp/", "use http://app:80/mcp/ as"},
		{307, "http://app/mcp", "", "http://me:hunter2@other/mcp#x", "use http://other/mcp as"},
		{302, "http://app/mcp", "", "https://sso/login?state=hunter2", "use https://sso/login as the URL, or send a credential"},
		{307, "http://app/mcp", "", "javascript:hunter2", "follows no redirect"},
		{307, "http://app/mcp", "", "/\x1b[2Jhunter2", "follows no redirect"},
	} {
		got := redirectHint(&backend.RedirectError{Status: c.status, Location: c.location}, upstream.Config{URLs: []string{c.url}, Host: c.host}, nil)
		if !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAProcessThatFailsShowsTheEndOfItsStderr(t *testing.T) {
	t.Setenv("API_KEY", "hunter2-hunter2")
	t.Setenv("PEM", "hunter2-first-line\nhunter2-second-line")
	const env = `, env: {API_KEY: "${API_KEY}", PEM: "${PEM}"}`
	for name, c := range map[string]struct{ script, want string }{
		"at once":          {`echo "no module named app" >&2; exit 1`, "(exit status 1); its stderr ends with:\n    no module named app\n"},
		"with no line end": {`printf 'bad flag' >&2; exit 2`, "\n    bad flag\n"},
		"after a flood":    {`seq 3000 >&2; echo "the cause" >&2; exit 1`, "ends with:\n    2982\n"},
		"with a secret":    {`echo "bad key $API_KEY" >&2; echo "$PEM" >&2; exit 1`, "\n    bad key ${API_KEY}\n    ${PEM}\n    ${PEM}\n"},
		"with an escape":   {`printf '\033[2Jx\n' >&2; exit 1`, "\n    \ufffd[2Jx\n"},
		"in silence":       {`exit 3`, "(exit status 3)\n"},
	} {
		got, failed := problemsOf(t, policyFor(script(t, c.script)+env, allowAll))
		if !failed || !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") || strings.Count(got, "\n") > 1+maxStderrLines {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
	if got, _ := problemsOf(t, policyFor(script(t, "echo starting >&2\n"+stdioServer), allowAll)); got != "" {
		t.Errorf("a server that works gave %q", got)
	}
}

func TestAsNamesTheCallerWhoseClaimsAnUpstreamNeeds(t *testing.T) {
	root, state := t.TempDir(), t.TempDir()
	file := policyFor(script(t, stdioServer)+`, per: caller, ephemeral: true, dir: "`+root+`/{tenant}/{claims.review}"`, `allow: {tools: ping}`) +
		"\nstate_dir: " + state + "\n"
	if got, failed := problemsOf(t, file); !failed || !strings.Contains(got, "{claims.review}") || !strings.Contains(got, "--as") {
		t.Errorf("without --as: %q", got)
	}
	for review, as := range map[string]string{"r1": `{"tenant":"acme","claims":{"review":"r1"}}`, "r2": `{"claims":{"review":"r2"}}`} {
		got, _ := problemsAs(t, file, as)
		if _, err := os.Stat(filepath.Join(root, "acme", review)); got != "" || err != nil {
			t.Errorf("%s: %q, %v", as, got, err)
		}
	}
	if homes, _ := filepath.Glob(filepath.Join(state, "*", "*", "home")); homes != nil {
		t.Errorf("the check left %q behind", homes)
	}
}

func TestACallerWhoIsNotAdmittedAsksNothing(t *testing.T) {
	var requests atomic.Int32
	url := listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	got, failed := problemsAs(t, policyFor("url: "+url, allowAll), `{"tenant":"globex"}`)
	if !failed || !strings.Contains(got, "does not reach upstream app") || requests.Load() != 0 {
		t.Errorf("got %q after %d requests", got, requests.Load())
	}
}

func TestCheckLiveHoldsRewordedToolsAgainstTheServersOwnNames(t *testing.T) {
	url := listen(t, mcp.NewStreamableHTTPHandler(newServer(t, tool("search", `"properties":{"q":{}}`), tool("fetch", `"properties":{}`)), nil))
	for _, c := range []struct{ tools, rules, want string }{
		{`{search: {name: find}}`, `allow: {tools: search}, confine: {tools: search, arguments: {q: {pin: x}}}`, ""},
		{`{search: {name: fetch}, fetch: {name: search}}`, allowAll, ""},
		{`{search: {name: find}}`, `allow: {tools: find}`, "fails: upstream app has no tool find"},
		{`{serch: {description: x}}`, allowAll, "upstream app has no tool serch to reword; did you mean search?"},
		{`{search: {name: fetch}}`, allowAll, "has a tool fetch of its own, which the new name of search hides"},
	} {
		got, failed := problemsOf(t, policyFor("url: "+url+", tools: "+c.tools, c.rules))
		if want, fails := strings.CutPrefix(c.want, "fails: "); failed != fails || !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s: want %q, got %q, failed: %t", c.tools, want, got, failed)
		}
	}
}
