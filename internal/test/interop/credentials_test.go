//go:build interop

package interop

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"mcp-gateway/internal/account/login/logintest"
	sampleprovider "mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/test/gatewaytest"
	"mcp-gateway/internal/test/valkeytest"
)

const accountsConfig = `
version: 1
listen: LISTEN
public_url: PUBLIC
secret: [the-first-secret-that-the-replicas-share]
auth:
  issuers: {url: "SSO", audience: mcp-gateway}
  login: {issuer: "SSO", client_id: gateway, client_secret: gateway-secret}
tenants: {acme: {}}
upstreams:
  tracker:
    url: "TRACKER/mcp"
    credential: {oauth: {}}
  wiki:
    command: ["PYTHON", "SCRIPT", wiki]
    per: caller
    env: {WIKI_KEY: "{credential}"}
    credential: {key: {label: Wiki key}}
routes:
  - {path: /mcp, mount: {tracker: /tracker/mcp, wiki: /wiki/mcp}}
  - {path: /tracker/mcp, upstream: tracker, allow: {tools: whoami}}
  - {path: /wiki/mcp, upstream: wiki, allow: {tools: whoami}}
`

// An accountsSite is the servers of python/accounts.py, a provider with the users dev-1 and dev-2, and a policy for them.
type accountsSite struct {
	t            *testing.T
	url, address string // of the gateway that browsers reach
	tracker      string
	sso          *sampleprovider.Server
	config       string
}

func startAccountsSite(t *testing.T, settings string) *accountsSite {
	t.Helper()
	s := &accountsSite{t: t, address: freeAddress(t)}
	// To a browser, localhost is another site than the 127.0.0.1 of the provider and the tracker.
	s.url = "http://" + strings.Replace(s.address, "127.0.0.1", "localhost", 1)
	inAcme := sampleprovider.Claims{"tenant": "acme"}
	var err error
	s.sso, err = sampleprovider.Start(sampleprovider.Options{
		Audience: "mcp-gateway", Users: []sampleprovider.User{{Subject: "dev-1", Claims: inAcme}, {Subject: "dev-2", Claims: inAcme}},
		Client: sampleprovider.Client{ID: "gateway", Secret: "gateway-secret", RedirectURIs: []string{s.url + "/auth/callback"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.sso.Close)
	script, err := filepath.Abs(filepath.Join("python", "accounts.py"))
	if err != nil {
		t.Fatal(err)
	}
	python, address := filepath.Join(venv(t, "sdk"), "bin", "python"), freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	start(t, "the tracker", command(t, python, script, "tracker", port)).awaitPort(t, address)
	s.tracker = "http://" + address
	s.config = strings.NewReplacer("PUBLIC", s.url, "SSO", s.sso.URL(), "TRACKER", s.tracker, "PYTHON", python, "SCRIPT", script).Replace(accountsConfig) + settings
	return s
}

// A replica is one gateway of an accountsSite.
type replica struct {
	*process
	url, file string
}

func (s *accountsSite) startReplica(address string) replica {
	s.t.Helper()
	file := filepath.Join(s.t.TempDir(), "gateway.yaml")
	putFile(s.t, file, strings.Replace(s.config, "LISTEN", address, 1))
	p := start(s.t, "the gateway", command(s.t, gatewayBinary(s.t), "serve", "--config", file))
	return replica{p, "http://" + p.awaitAddress(s.t), file}
}

// call returns the answer to a call of tool at the one URL.
func (s *accountsSite) call(at replica, subject, tool string) string {
	token := s.sso.Token(sampleprovider.Claims{"sub": subject, "tenant": "acme"})
	site := &logintest.Site{T: s.t, URL: at.url, Address: at.url}
	return site.Do(http.MethodPost, "/mcp", toolCall(tool), "Content-Type", "application/json", "Authorization", "Bearer "+token).Body
}

var connectLink = regexp.MustCompile(`http://localhost:\d+/auth/connect/[^"]+`)

func (s *accountsSite) linkOf(at replica, subject, tool string) string {
	s.t.Helper()
	answer := s.call(at, subject, tool)
	link := connectLink.FindString(answer)
	if link == "" {
		s.t.Fatalf("%s of %s gives no link: %s", tool, subject, answer)
	}
	return link
}

func (s *accountsSite) wantAccount(at replica, subject, server, account string) {
	s.t.Helper()
	if answer := s.call(at, subject, server+"_whoami"); !strings.Contains(answer, `"`+server+" account "+account+`"`) {
		s.t.Errorf("want the account %s for %s: %s", account, subject, answer)
	}
}

func (s *accountsSite) atTracker(method, path string) string {
	return (&logintest.Site{T: s.t, URL: s.tracker, Address: s.tracker}).Do(method, path, "").Body
}

func (s *accountsSite) wantCounts(want string) {
	s.t.Helper()
	if got := s.atTracker(http.MethodGet, "/test/counts"); got != want {
		s.t.Errorf("the tracker has %s, want %s", got, want)
	}
}

// connectTracker takes the steps from the tracker's page at the gateway.
func (b browser) connectTracker(account string) {
	b.t.Helper()
	b.follow("#connect")
	b.fill("#account", account)
	b.follow("#allow")
	b.shows("tracker is connected")
}

func (b browser) connectWiki(link, account string) {
	b.t.Helper()
	b.open(link)
	b.fill(`[name="key"]`, "key-of-"+account)
	b.follow("#connect")
	b.shows("wiki is connected")
}

func TestTwoUsersFollowLinksAndEachServerSeesTheRightPerson(t *testing.T) {
	s := startAccountsSite(t, "")
	gateway := s.startReplica(s.address)
	first, second := startBrowser(t), startBrowser(t)
	trackerLink, wikiLink := s.linkOf(gateway, "dev-1", "tracker_whoami"), s.linkOf(gateway, "dev-1", "wiki_whoami")

	// The second user follows the first one's links.
	second.open(trackerLink)
	second.pickUser("dev-2")
	second.shows("Connect tracker", "dev-2")
	second.connectTracker("second")
	second.connectWiki(wikiLink, "second")
	s.linkOf(gateway, "dev-1", "tracker_whoami")
	s.linkOf(gateway, "dev-1", "wiki_whoami")

	first.open(trackerLink)
	first.pickUser("dev-1")
	first.connectTracker("first")
	first.open(wikiLink)
	first.looksRight("connect")
	first.connectWiki(wikiLink, "first")
	for subject, account := range map[string]string{"dev-1": "first", "dev-2": "second"} {
		s.wantAccount(gateway, subject, "tracker", account)
		s.wantAccount(gateway, subject, "wiki", account)
	}

	s.wantCounts("0 refreshes, 2 refresh tokens")
	first.open(s.url)
	first.follow(`a[href*="/auth/connect/tracker"]`)
	first.follow("#disconnect")
	first.lacks("did not confirm")
	s.wantCounts("0 refreshes, 1 refresh tokens")
	s.linkOf(gateway, "dev-1", "tracker_whoami")
	s.wantAccount(gateway, "dev-2", "tracker", "second")
	if output, _ := gateway.output.read(); strings.Contains(output, "key-of-") || strings.Contains(output, "_token_") {
		t.Errorf("the gateway has printed a credential:\n%s", output)
	}
}

func TestReplicasRefreshOnceAndCredentialsOutliveAKillAndARotation(t *testing.T) {
	s := startAccountsSite(t, "store: "+valkeytest.Start(t).URL+"\n")
	replicas := []replica{s.startReplica(s.address), s.startReplica("127.0.0.1:0")}
	b := startBrowser(t)
	b.open(s.linkOf(replicas[1], "dev-1", "tracker_whoami"))
	b.pickUser("dev-1")
	b.connectTracker("first")
	b.connectWiki(s.linkOf(replicas[1], "dev-1", "wiki_whoami"), "first")

	// In the first round no session is open yet.
	for round := 1; round <= 2; round++ {
		s.atTracker(http.MethodPost, "/test/expire")
		var calls sync.WaitGroup
		for i := range 50 {
			calls.Go(func() { s.wantAccount(replicas[i%2], "dev-1", "tracker", "first") })
		}
		calls.Wait()
		s.wantCounts(fmt.Sprint(round, " refreshes, 1 refresh tokens"))
	}

	const oldSecret, newSecret = "the-first-secret-that-the-replicas-share", "the-next-secret-that-the-replicas-share"
	reload := func(r replica, old, replacement string) {
		putFile(t, r.file, replaceRequired(t, fileText(t, r.file), old, replacement))
		if err := r.cmd.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
	}
	reload(replicas[0], oldSecret, newSecret+", "+oldSecret)
	replicas[0].awaitOutput(t, `encrypted with the first secret.*changed\W+2`)
	for _, r := range replicas {
		if err := r.cmd.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		<-r.exited
	}
	s.config = replaceRequired(t, s.config, oldSecret, newSecret)
	gateway := s.startReplica(s.address)
	s.wantAccount(gateway, "dev-1", "tracker", "first")
	s.wantAccount(gateway, "dev-1", "wiki", "first")

	elsewhere := gatewaytest.StartUpstream(t)
	reload(gateway, s.tracker, elsewhere.URL)
	gateway.awaitOutput(t, "reloaded the policy")
	s.linkOf(gateway, "dev-1", "tracker_whoami")
	elsewhere.None(t)
}
