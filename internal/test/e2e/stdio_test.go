package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func variables(t *testing.T, c gt.Client) map[string]string {
	t.Helper()
	env := map[string]string{}
	for _, line := range strings.Split(report(t, c, `{"tell":true}`).Text("env"), "\n") {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	return env
}

func TestAProcessGetsOnlyWhatTheFileGivesIt(t *testing.T) {
	b := startBridge(t, withUpstream(`command: ["${TOOLBOX}", toolbox, "{tenant}", "$HOME; *"], dir: "data/{tenant}", env: {ORG: "{tenant}"}`))
	homes := map[string]bool{}
	for _, tenant := range []string{"acme", "globex", "a.b", "a-b", "A-b"} {
		c := b.Caller(t, "dev-1", tenant)
		env, told := variables(t, c), report(t, c, `{"tell":true}`)
		equal(t, "environment", fmt.Sprint(env), fmt.Sprint(map[string]string{"HOME": env["HOME"], "ORG": tenant, "PATH": os.Getenv("PATH")}))
		equal(t, "arguments", told.At("args"), gt.JSON(`["toolbox","`+tenant+`","$HOME; *"]`))
		dir, _ := filepath.EvalSymlinks(filepath.Join(filepath.Dir(b.File), "data", tenant))
		equal(t, "dir", told.Text("dir"), dir)
		if info, err := os.Stat(env["HOME"]); err != nil || info.Mode().Perm() != 0o700 || !strings.HasPrefix(env["HOME"], filepath.Dir(b.File)) {
			t.Errorf("HOME is %s: %v, %v", env["HOME"], info, err)
		}
		homes[strings.ToLower(env["HOME"])] = true
	}
	equal(t, "homes", len(homes), 5)
}

func TestAProcessServesOneTenantOrOneCaller(t *testing.T) {
	for per, want := range map[string]int{"tenant": 2, "caller": 4} {
		t.Run(per, func(t *testing.T) {
			b := startBridge(t, strings.Replace(withUpstream(stdio+", per: "+per), "\n  issuers:", secondIssuer, 1))
			pids, homes := map[int]bool{}, map[string]bool{}
			lacks(t, b.Log(), "started a process")
			for _, c := range []gt.Client{
				b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-2", "acme"), b.Caller(t, "dev-1", "globex"),
				b.Bearer(t, "a-token-of-16-characters"), b.Caller(t, "dev-1", "acme", "ops"),
			} {
				pids[pidOf(t, c)], homes[variables(t, c)["HOME"]] = true, true
			}
			equal(t, "processes", len(pids), want)
			equal(t, "homes", len(homes), want)
		})
	}
}

func TestAProcessSetUpForOtherRolesGivesWay(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+`, per: caller, env: {ROLES: "{roles}"}`))
	old := pidOf(t, b.Caller(t, "dev-1", "acme", "admin"))
	equal(t, "roles", variables(t, b.Caller(t, "dev-1", "acme", "dev"))["ROLES"], "dev")
	equal(t, "the old process runs", running(old), false)
}

func TestASubjectCannotChooseItsFolder(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+`, per: caller, dir: "data/{tenant}/{subject}"`))
	for _, subject := range []string{"..", "../globex/dev-1", "a/b"} {
		b.Caller(t, subject, "acme").Tool("echo", `{}`).Want(t, 403, -31403)
	}
	lacks(t, b.Log(), "started a process")
}

func TestAProcessLearnsTheCallerFromTheGatewayAlone(t *testing.T) {
	const forged = `{"name":"echo","_meta":{"mcp-gateway/identity":{"tenant":"forged"},"MCP-Gateway\/Identity":"forged","mcp-gateway/x":"forged","trace":"kept"}}`
	got := func(t *testing.T, answer gt.Answer) gt.JSON {
		meta := answer.OK(t).Message.At("result", "structuredContent", "got", "params", "_meta")
		lacks(t, meta, "forged")
		equal(t, "trace", meta.Text("trace"), "kept")
		return meta.At("mcp-gateway/identity")
	}
	inBothEras(t, func(t *testing.T, version string) {
		b := startBridge(t, withUpstream(stdio))
		report(t, b.Caller(t, "dev-1", "acme"), `{}`)
		answer := b.Caller(t, "dev-2", "acme", "admin").Speaking(version).Call("tools/call", forged)
		equal(t, "identity", got(t, answer), gt.JSON(`{"issuer":"`+b.Provider.URL()+`","subject":"dev-2","tenant":"acme","email":"","request_id":"`+
			answer.RequestID()+`","roles":["admin"],"scopes":[],"admin":true}`))
	})
	for name, settings := range map[string]string{"told nothing": stdio + ", identity_headers: false", "held": held} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(settings))
			equal(t, "identity", got(t, b.Caller(t, "dev-1", "acme").Call("tools/call", forged)), "")
		})
	}
}

func TestStderrIsLoggedWithTheTenantUpToALimit(t *testing.T) {
	b := startBridge(t, withUpstream(stdio))
	c := b.Caller(t, "dev-1", "acme")
	pid := pidOf(t, c)
	report(t, c, `{"stderr":"disk \u001b full\" tenant=globex"}`)
	holds(t, b.AwaitLog("disk"), `upstream=main tenant=acme`, `line="disk \x1b full\" tenant=globex"`)
	report(t, c, `{"stderr":"`+strings.Repeat(`chatter\n`, 3000)+`"}`)
	holds(t, b.AwaitLog("too much to stderr"), "tenant=acme")
	equal(t, "process", pidOf(t, c), pid)
	b.Stop()
	equal(t, "lines", strings.Count(b.Log(), "chatter"), 199)
}

func TestAProcessIsStoppedWhenIdleButNeverDuringACall(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", idle: 1m"))
	c := b.Caller(t, "dev-1", "acme")
	pid := pidOf(t, c)
	stream := begin(c, "job")
	b.clock.Advance(2 * time.Minute)
	finish(t, c, "job")
	stream.Finish().OK(t)
	b.clock.Advance(59 * time.Second)
	equal(t, "process", pidOf(t, c), pid)
	b.clock.Advance(time.Minute)
	b.awaitEnd(t, "acme", pid)
	report(t, c, `{}`)
	lacks(t, b.Log(), "process failed")
}

// spawn has c's process start a child that ignores SIGTERM, and returns a function that waits for its death.
func spawn(t *testing.T, c gt.Client) (awaitDeath func()) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	report(t, c, `{"do":"spawn","address":"`+listener.Addr().String()+`"}`)
	_ = listener.SetDeadline(time.Now().Add(gt.Patience))
	connection, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	return func() {
		t.Helper()
		_ = connection.SetDeadline(time.Now().Add(gt.Patience))
		if _, err := io.ReadAll(connection); err != nil {
			t.Errorf("the child lives on: %v", err)
		}
	}
}

func TestAProcessTakesItsChildrenWithIt(t *testing.T) {
	for name, end := range map[string]func(bridge, gt.Client){
		"idle":     func(b bridge, _ gt.Client) { b.clock.Advance(time.Hour) },
		"shutdown": func(b bridge, _ gt.Client) { b.Stop() },
		"crash":    func(_ bridge, c gt.Client) { c.Tool("echo", `{"do":"die"}`) },
		"stubborn": func(b bridge, c gt.Client) { c.Tool("echo", `{"do":"refuse to stop"}`); b.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(stdio))
			c := b.Caller(t, "dev-1", "acme")
			pid, awaitDeath := pidOf(t, c), spawn(t, c)
			end(b, c)
			awaitDeath()
			b.awaitEnd(t, "acme", pid)
		})
	}
}

func TestTheLongestIdleProcessMakesRoom(t *testing.T) {
	b := startBridge(t, withUpstream(stdio)+"limits: {processes: 2}\n")
	acme, globex, initech := b.Caller(t, "dev-1", "acme"), b.Caller(t, "dev-1", "globex"), b.Caller(t, "dev-1", "initech")
	kept, evicted := pidOf(t, acme), pidOf(t, globex)
	b.clock.Advance(time.Second)
	pidOf(t, acme)
	first := begin(initech, "job")
	equal(t, "the evicted process runs", running(evicted), false)
	equal(t, "the other process", pidOf(t, acme), kept)

	second := begin(acme, "job")
	equal(t, "Retry-After", globex.Tool("echo", `{}`).Want(t, 503, -31503).Header.Get("Retry-After"), "1")
	finish(t, initech, "job")
	finish(t, acme, "job")
	first.Finish().OK(t)
	second.Finish().OK(t)
}

func TestATenantAtItsCapPaysWithItsOwnProcess(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", per: caller")+"limits: {tenant_processes: 1}\n")
	other := b.Caller(t, "dev-1", "globex")
	kept := pidOf(t, other)
	b.clock.Advance(time.Second)
	evicted := pidOf(t, b.Caller(t, "dev-1", "acme"))
	pidOf(t, b.Caller(t, "dev-2", "acme"))
	equal(t, "the evicted process runs", running(evicted), false)
	equal(t, "the other tenant's process", pidOf(t, other), kept)
}

func TestAProcessThatIsSlowToStopStillCounts(t *testing.T) {
	for name, test := range map[string]struct{ limits, subject, tenant string }{
		"against the cap":          {"{processes: 1}", "dev-1", "globex"},
		"against its tenant's cap": {"{tenant_processes: 1}", "dev-2", "acme"},
		"in its HOME":              {"{processes: 9}", "dev-1", "acme"},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, withUpstream(stdio+", per: caller, idle: 1m")+"limits: "+test.limits+"\n")
			c := b.Caller(t, "dev-1", "acme")
			old := pidOf(t, c)
			report(t, c, `{"do":"refuse to stop"}`)
			b.clock.Advance(time.Minute)
			pidOf(t, b.Caller(t, test.subject, test.tenant))
			equal(t, "the old process runs", running(old), false)
		})
	}
}
