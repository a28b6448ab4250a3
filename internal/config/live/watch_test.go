package live

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/upstream"
)

const head = `version: 1
auth: {tokens: {subject: ci, tenant: acme, token: "${TOKEN}"}}
upstreams: {main: {url: "http://127.0.0.1:3000/mcp"}}
routes: {path: /mcp, upstream: main, allow: {tools: echo}}
tenants:
  acme: {}
`

// Each is valid, and the first is half of the second.
const (
	withB  = head + "  b: {}\n"
	withBC = withB + "  c: {}\n"
)

// A site is a folder of policy files, and the Holder that watches it.
type site struct {
	*Holder
	t     *testing.T
	dir   string
	clock *clock.Fake
	log   strings.Builder
	// duringRead runs once, in the middle of the next load.
	duringRead func()
}

func newSite(t *testing.T) *site {
	return &site{t: t, dir: t.TempDir(), clock: clock.NewFake(time.Unix(1e9, 0))}
}

func serving(t *testing.T, content string) *site {
	s := newSite(t)
	s.write("gateway.yaml", content)
	return s.open()
}

func (s *site) open() *site {
	pool := upstream.NewPool(upstream.Options{})
	s.t.Cleanup(pool.Close)
	lookup := func(string) (string, bool) {
		if run := s.duringRead; run != nil {
			s.duringRead = nil
			run()
		}
		return "a-token-of-16-characters", true
	}
	var err error
	s.Holder, err = Open(Options{
		Path: s.path("gateway.yaml"), Config: config.Options{LookupEnv: lookup}, Pool: pool, Clock: s.clock,
		Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	})
	s.must(err)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// write gives each write a time of its own, however coarse the disk's clock is.
func (s *site) write(name, content string) {
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.must(os.WriteFile(s.path(name), []byte(content), 0o600))
	s.clock.Advance(time.Millisecond)
	s.must(os.Chtimes(s.path(name), s.clock.Now(), s.clock.Now()))
}

func (s *site) replace(name, content string) {
	s.write(".new", content)
	s.must(os.Rename(s.path(".new"), s.path(name)))
}

func (s *site) link(name, target string) {
	s.must(os.Symlink(target, s.path(".link")))
	s.must(os.Rename(s.path(".link"), s.path(name)))
}

// pass polls now, and then as the gateway does while d goes by.
func (s *site) pass(d time.Duration) {
	for s.Poll(false); d > 0; s.Poll(false) {
		step := min(d, s.PollInterval())
		s.clock.Advance(step)
		d -= step
	}
}

func (s *site) wantTenants(want string) {
	s.t.Helper()
	var ids []string
	for _, tenant := range s.Load().Rules.Tenants {
		ids = append(ids, tenant.ID)
	}
	if slices.Sort(ids); strings.Join(ids, " ") != want {
		s.t.Fatalf("the tenants are %v, want %s\n%s", ids, want, &s.log)
	}
}

func (s *site) wantLog(parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(s.log.String(), part) {
			s.t.Errorf("the log lacks %q:\n%s", part, &s.log)
		}
	}
}

func TestAChangeIsReadOnceAfterItHasStoodStillForASecond(t *testing.T) {
	for name, change := range map[string]func(*site, string, string){"in place": (*site).write, "renamed": (*site).replace} {
		t.Run(name, func(t *testing.T) {
			s := serving(t, withB)
			s.pass(time.Minute)
			change(s, "gateway.yaml", head+"  x: {}\n") // of the same size
			s.pass(time.Second - time.Millisecond)
			s.wantTenants("acme b")
			s.pass(time.Millisecond)
			s.wantTenants("acme x")
			if s.pass(time.Minute); s.Load().Generation != 1 {
				t.Errorf("there were %d reloads", s.Load().Generation)
			}
		})
	}
}

func TestHalfAFileIsNeverServed(t *testing.T) {
	s := serving(t, head)
	for _, part := range []string{"", withB, withB + "  c", withBC} {
		s.write("gateway.yaml", part)
		s.pass(900 * time.Millisecond)
		s.Poll(true)
		s.wantTenants("acme")
	}
	s.pass(100 * time.Millisecond)
	s.wantTenants("acme b c")
}

func TestAWriteDuringASlowReadGetsItsOwnSecond(t *testing.T) {
	s := serving(t, head)
	s.replace("gateway.yaml", head+"  x: {}\n")
	s.duringRead = func() {
		s.clock.Advance(5 * time.Second)
		s.write("gateway.yaml", withB)
	}
	s.Poll(true)
	s.pass(900 * time.Millisecond)
	s.Poll(true)
	s.wantTenants("acme")
	s.pass(100 * time.Millisecond)
	s.wantTenants("acme b")
}

func TestASignalReadsAReplacedFileAtOnce(t *testing.T) {
	s := serving(t, head)
	s.replace("gateway.yaml", withB)
	s.Poll(true)
	s.wantTenants("acme b")
	s.Poll(true)
	if s.pass(time.Minute); s.Load().Generation != 2 {
		t.Errorf("two signals gave %d reloads", s.Load().Generation)
	}
}

func TestASignalWaitsForAFileThatIsBeingMadeAnew(t *testing.T) {
	s := serving(t, head)
	s.must(os.Rename(s.path("gateway.yaml"), s.path("gateway.yaml~")))
	s.Poll(false)
	s.write("gateway.yaml", withB)
	s.Poll(true)
	s.wantTenants("acme")
	s.write("gateway.yaml", withBC)
	s.pass(time.Second)
	s.wantTenants("acme b c")
}

func TestAKubernetesVolumeIsFollowed(t *testing.T) {
	s := newSite(t)
	s.write("..v1/gateway.yaml", head+"include: team-*.yaml\n")
	s.write("..v1/team-b.yaml", "tenants: {b: {}}")
	s.link("..data", "..v1")
	s.link("gateway.yaml", "..data/gateway.yaml")
	s.link("team-b.yaml", "..data/team-b.yaml")
	s.open().wantTenants("acme b")

	s.write("..v2/gateway.yaml", head+"  x: {}\ninclude: team-*.yaml\n")
	s.write("..v2/team-c.yaml", "tenants: {c: {}}")
	s.link("..data", "..v2")
	s.Poll(false)
	s.link("team-c.yaml", "..data/team-c.yaml")
	s.must(os.Remove(s.path("team-b.yaml")))
	s.must(os.RemoveAll(s.path("..v1")))
	s.pass(2 * time.Second)
	s.wantTenants("acme c x")
	if s.Load().Generation != 1 || strings.Contains(s.log.String(), "ERROR") {
		t.Errorf("there were %d reloads:\n%s", s.Load().Generation, &s.log)
	}
}

func TestIncludesAreFollowedAsTheyComeChangeAndGo(t *testing.T) {
	s := newSite(t)
	s.write("gateway.yaml", head+"include: teams/*.yaml\n")
	s.write("teams/b.yaml", "tenants: {b: {}}")
	s.open()

	// A new file is still being written a second after it appeared.
	s.write("teams/c.yaml", "tenants:\n  c: {}\n")
	s.pass(900 * time.Millisecond)
	s.Poll(true)
	s.write("teams/c.yaml", "tenants:\n  c: {}\n  d: {}\n")
	s.pass(900 * time.Millisecond)
	s.wantTenants("acme b")
	s.pass(time.Second)
	s.wantTenants("acme b c d")

	s.write("teams/b.yaml", "tenants: {x: {}}")
	s.pass(time.Second)
	s.wantTenants("acme c d x")
	s.must(os.Remove(s.path("teams/c.yaml")))
	s.pass(time.Second)
	s.wantTenants("acme x")

	s.must(os.RemoveAll(s.path("teams")))
	s.pass(time.Second)
	s.wantTenants("acme x")
	s.must(os.Mkdir(s.path("teams"), 0o700))
	s.pass(time.Second)
	s.wantTenants("acme")
}

func TestAChangedSecretFileIsRead(t *testing.T) {
	s := newSite(t)
	s.write("gateway.yaml", head+"secret: ${file:secret}\n")
	s.write("secret", strings.Repeat("a", 32))
	s.open()
	for _, step := range [][2]string{{"b", "b"}, {"", "b"}, {"c", "c"}} {
		s.write("secret", strings.Repeat(step[0], 32))
		s.pass(time.Second)
		if got := string(s.Load().Secrets[0]); got != strings.Repeat(step[1], 32) {
			t.Errorf("after %q, the secret is %s", step[0], got)
		}
	}
}

func TestTheLastGoodPolicyStays(t *testing.T) {
	for cause, content := range map[string]string{
		"gateway.yaml:8:1: a tab":   withB + "\tc: {}\n",
		"did you mean blocked":      withB + "bloked: {subjects: ci}\n",
		"expected deny, got allow":  withB + "tests: {name: t, as: {tenant: b}, tool: echo, expect: deny}\n",
		"the file is empty":         "",
		"no such file or directory": withB + "include: absent.yaml\n",
	} {
		t.Run(cause, func(t *testing.T) {
			s := serving(t, head)
			loaded := s.Status().Loaded
			s.write("gateway.yaml", content)
			s.pass(time.Minute)
			s.wantTenants("acme")
			s.wantLog(cause)
			if status := s.Status(); status.Err == nil || status.Loaded != loaded || strings.Count(s.log.String(), "the last good one stays") != 1 {
				t.Errorf("the status is %+v, and the log:\n%s", status, &s.log)
			}
			s.write("gateway.yaml", withBC)
			s.pass(time.Second)
			if s.wantTenants("acme b c"); s.Status().Err != nil {
				t.Error(s.Status().Err)
			}
		})
	}
}

func TestKeysThatNeedARestartAreNamedAndTheRestApplies(t *testing.T) {
	s := serving(t, head)
	s.replace("gateway.yaml", withB+"listen: 127.0.0.1:9\nstate_dir: other\naudit: {path: audit.jsonl}\nlimits: {idle_timeout: 11m}\n")
	s.Poll(true)
	s.wantTenants("acme b")
	s.wantLog("until a restart", "[listen state_dir audit.path limits.idle_timeout]")
	if now := s.Load(); now.Listen != "127.0.0.1:8080" || now.AuditPath != "" {
		t.Errorf("it claims to listen on %s and audit to %q", now.Listen, now.AuditPath)
	}
	s.replace("gateway.yaml", head)
	if s.Poll(true); s.Status().NeedRestart != nil {
		t.Errorf("%v still need a restart", s.Status().NeedRestart)
	}
}
