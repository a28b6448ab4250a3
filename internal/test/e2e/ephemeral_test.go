package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/cli/demo/provider"
	gt "mcp-gateway/internal/test/gatewaytest"
)

const perReview = `command: ["${TOOLBOX}", toolbox, "--review={claims.review}"], per: caller`

func reviewer(t *testing.T, b bridge, tenant string, review any) gt.Client {
	return b.Bearer(t, b.Provider.Token(provider.Claims{"sub": "bot", "tenant": tenant, "review": review}))
}

// ephemeralHomes counts the homes that are on the disk.
func ephemeralHomes(b bridge) int {
	entries, _ := os.ReadDir(filepath.Join(filepath.Dir(b.File), ".mcp-gateway", "ephemeral-homes"))
	return len(entries)
}

func (b bridge) awaitRemoval(t *testing.T, home string) {
	t.Helper()
	b.AwaitLog(`"removed an ephemeral HOME" upstream=main tenant=acme home=` + home)
	if _, err := os.Lstat(home); !os.IsNotExist(err) {
		t.Errorf("%s is still there: %v", home, err)
	}
}

func TestAnEphemeralHomeEndsWithItsProcess(t *testing.T) {
	for way, stop := range map[string]func(bridge, gt.Client){
		"idle":     func(b bridge, _ gt.Client) { b.clock.Advance(time.Minute) },
		"crash":    func(_ bridge, c gt.Client) { c.Tool("echo", `{"do":"die"}`) },
		"shutdown": func(b bridge, _ gt.Client) { b.Stop() },
	} {
		t.Run(way, func(t *testing.T) {
			b := startBridge(t, withUpstream(stdio+", ephemeral: true, idle: 1m"))
			c := b.Caller(t, "dev-1", "acme")
			home := variables(t, c)["HOME"]
			if info, err := os.Stat(home); err != nil || info.Mode().Perm() != 0o700 {
				t.Fatalf("HOME is %s: %v, %v", home, info, err)
			}
			dir, _ := filepath.EvalSymlinks(home)
			equal(t, "dir", report(t, c, `{"tell":true}`).Text("dir"), dir)
			stop(b, c)
			b.awaitRemoval(t, home)
			equal(t, "homes", ephemeralHomes(b), 0)
			if way != "shutdown" && variables(t, c)["HOME"] == home {
				t.Error("the next process has the same HOME")
			}
		})
	}
}

func TestAProcessThatCannotStartLeavesNoHome(t *testing.T) {
	b := startBridge(t, withUpstream(`command: [/no/such/program], ephemeral: true`))
	b.Caller(t, "dev-1", "acme").Tool("echo", `{}`).Want(t, 502, -31502)
	b.AwaitLog("removed an ephemeral HOME")
	equal(t, "homes", ephemeralHomes(b), 0)
}

func TestAStartRemovesAbandonedHomesAndSparesAnotherGateways(t *testing.T) {
	b := startBridge(t, withUpstream(stdio+", ephemeral: true"))
	inUse := variables(t, b.Caller(t, "dev-1", "acme"))["HOME"]
	homes := filepath.Dir(filepath.Dir(inUse))
	if err := os.MkdirAll(filepath.Join(homes, "abandoned", "home", "data"), 0o700); err != nil {
		t.Fatal(err)
	}
	second := gt.Start(t, standard+"state_dir: "+filepath.Dir(homes)+"\n", gt.Options{})
	holds(t, second.Log(), `left behind" count=1`)
	equal(t, "homes", ephemeralHomes(b), 1)
	if _, err := os.Stat(inUse); err != nil {
		t.Error(err)
	}
}

func TestOneCallersEphemeralProcessesRunSideBySide(t *testing.T) {
	b := startBridge(t, withUpstream(perReview+", ephemeral: true")+"limits: {tenant_processes: 2}\n")
	first, second, third := reviewer(t, b, "acme", "r1"), reviewer(t, b, "acme", 42), reviewer(t, b, "acme", "R1")
	jobs := []*gt.Stream{begin(first, "job"), begin(second, "job")}
	equal(t, "arguments", report(t, first, `{"tell":true}`).At("args"), `["toolbox","--review=r1"]`)
	equal(t, "arguments", report(t, second, `{"tell":true}`).At("args"), `["toolbox","--review=42"]`)

	otherSubject := b.Bearer(t, b.Provider.Token(provider.Claims{"sub": "other", "tenant": "globex", "review": "r1"}))
	homes := map[string]bool{}
	for _, c := range []gt.Client{first, second, reviewer(t, b, "globex", "r1"), otherSubject, reviewer(t, b, "acme", "r1")} {
		homes[variables(t, c)["HOME"]] = true
	}
	equal(t, "homes", len(homes), 4)

	third.Tool("echo", `{}`).Want(t, 503, -31503)
	evicted := variables(t, first)["HOME"]
	finish(t, first, "job")
	jobs[0].Finish().OK(t)
	report(t, third, `{}`)
	b.awaitRemoval(t, evicted)
	finish(t, second, "job")
	jobs[1].Finish().OK(t)
}

func TestOneCallersLastingHomeHasOneProcessAtATime(t *testing.T) {
	b := startBridge(t, withUpstream(perReview))
	old := pidOf(t, reviewer(t, b, "acme", "r1"))
	equal(t, "arguments", report(t, reviewer(t, b, "acme", "a.B_c@d-9"), `{"tell":true}`).At("args"), `["toolbox","--review=a.B_c@d-9"]`)
	equal(t, "the old process runs", running(old), false)
}

func TestAnUnfitValueStartsNoProcess(t *testing.T) {
	b := startBridge(t, withUpstream(perReview+", ephemeral: true"))
	for _, value := range []any{
		"-rf", "..", ".git", "@file", "_x", "r1/../r2", "r1 r2", "r1,ro", "r1:/etc", "r1=x", "r1\n", "r1\x00", "$(id)", "ré", "{tenant}",
		strings.Repeat("r", 256), -1, []string{"r1"}, map[string]string{"id": "r1"},
	} {
		c := reviewer(t, b, "acme", value)
		for _, answer := range []gt.Answer{c.Tool("echo", `{}`), c.Call("initialize", `{}`), c.Speaking(gt.Modern).Call("tools/list", `{}`)} {
			holds(t, answer.Want(t, 403, -31403).Body, "{claims.review} cannot be used to start this server")
			line := b.Audit(answer.RequestID())
			equal(t, "audit", line.Decision+" "+line.Reason, "deny value_missing")
			holds(t, line.Cause, "{claims.review}")
		}
	}
	for _, value := range []any{nil, ""} {
		holds(t, reviewer(t, b, "acme", value).Tool("echo", `{}`).Want(t, 403, -31403).Body, "lacks a value")
	}
	lacks(t, b.Log(), "started a process")
	equal(t, "homes", ephemeralHomes(b), 0)
	report(t, reviewer(t, b, "acme", strings.Repeat("r", 255)), `{}`)
}
