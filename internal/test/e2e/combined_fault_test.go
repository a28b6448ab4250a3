package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestAMemberThatIsDownFailsOnlyItsOwnCalls(t *testing.T) {
	s := startCombined(t, "tenants: ops", "tenants: [ops, acme]")
	before := s.Caller(t, "op-1", "ops")
	equal(t, "before", toolsOf(t, before), "jobs_retry jobs_search notes_get_note notes_search")
	s.change("jobs", func(jobs *shelf) { jobs.instead = answering(500, "the database password is wrong") })

	answer := before.Call("tools/list", `{}`)
	equal(t, "for a caller who has listed", listed(t, answer, "tools"), "jobs_retry jobs_search notes_get_note notes_search")
	holds(t, s.Audit(answer.RequestID()).Cause, "jobs was served from its last answer")
	// One caller's last list is shown to nobody else, since a server may list by who asks.
	for _, c := range []gt.Client{s.Caller(t, "op-1", "acme"), s.Caller(t, "op-2", "ops"), s.Caller(t, "op-1", "ops", "viewer")} {
		answer = c.Call("tools/list", `{}`)
		equal(t, "for another caller", listed(t, answer, "tools"), "notes_get_note notes_search")
		holds(t, s.Audit(answer.RequestID()).Cause, "jobs was left out")
	}

	text := toolError(t, before.Tool("jobs_retry", `{}`))
	holds(t, text, `\"jobs\"`)
	lacks(t, text, "password", s.Upstream.URL)
	before.Tool("notes_search", `{}`).OK(t)
}

// silence has a server take requests without answering, until release is called. asked gets a value for each.
func (s *shelves) silence(t *testing.T, name string) (asked <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}, 16), make(chan struct{})
	s.change(name, func(server *shelf) {
		usual := *server
		server.instead = func(w http.ResponseWriter, r gt.Request) {
			arrived <- struct{}{}
			select {
			case <-released:
				usual.serve(w, r)
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		}
	})
	return arrived, func() {
		s.change(name, func(server *shelf) { server.instead = nil })
		close(released)
	}
}

// listInBackground asks for the tools, and returns a function that waits for the answer.
func listInBackground(t *testing.T, c gt.Client) func() gt.JSON {
	answers := make(chan string, 1)
	go func() {
		body, err := post(t.Context(), c, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		if err != nil {
			t.Error(err)
		}
		answers <- body
	}()
	return func() gt.JSON { return gt.JSON(gt.Await(t, "the list", answers)).At("result", "tools") }
}

func TestASlowMemberIsLeftOutAndAnnouncedWhenItAnswers(t *testing.T) {
	s := startCombined(t)
	c := s.Caller(t, "op-1", "ops")
	s.change("jobs", func(jobs *shelf) { jobs.instead = answering(500, "") })
	toolsOf(t, c) // The member notes now has a last answer, so the test does not race it against the clock.
	s.clock.Advance(time.Minute)
	asked, release := s.silence(t, "jobs")
	stream := c.Open(http.MethodGet, "")
	list := listInBackground(t, c)
	gt.Await(t, "a request to the slow server", asked)
	s.clock.Advance(2 * time.Second)
	equal(t, "in time", namesIn(t, list()), "notes_get_note notes_search")

	release()
	stream.Until("notifications/tools/list_changed")
	equal(t, "afterwards", toolsOf(t, c), "jobs_retry jobs_search notes_get_note notes_search")
}

func TestAListThatAReloadOvertakesFollowsTheNewRules(t *testing.T) {
	s := startCombined(t)
	asked, release := s.silence(t, "jobs")
	list := listInBackground(t, s.Caller(t, "op-1", "ops"))
	gt.Await(t, "a request to the slow server", asked)
	serveInstead(t, s.Gateway, changed(t, combinedFile, "[search, get_note]", "search", "      - {tools: get_note, redact: payload}\n", "", "tenants: ops", "tenants: acme"))
	release()
	equal(t, "tools", namesIn(t, list()), "notes_search")
}

func TestAnAnswerIsWithheldIfItsMemberIsUnmountedMeanwhile(t *testing.T) {
	s := startCombined(t)
	c := s.Caller(t, "op-1", "ops")
	c.Tool("jobs_retry", `{}`).OK(t)
	s.change("jobs", func(jobs *shelf) {
		usual := *jobs
		jobs.instead = func(w http.ResponseWriter, r gt.Request) {
			if r.Message.Text("method") == "tools/call" {
				serveInstead(t, s.Gateway, strings.Replace(combinedFile, ", jobs: /jobs}", "}", 1))
			}
			usual.serve(w, r)
		}
	})
	answer := c.Tool("jobs_retry", `{}`)
	equal(t, "the status", answer.Status, 403)
	lacks(t, answer.Body, "top secret")
}

func TestAListIsAskedAgainIfAReloadChangesWhatTheServerIsTold(t *testing.T) {
	inOrg := func(org string) string {
		return changed(t, combinedFile, `"*": {}`, `"*": {vars: {org: `+org+`}}`, `/notes"}`, `/notes", headers: {X-Org: "{vars.org}"}}`)
	}
	s := startShelves(t, inOrg("before"), combinedShelves())
	reload := sync.OnceFunc(func() { serveInstead(t, s.Gateway, inOrg("after")) })
	s.intercept("notes", "resources/list", func(gt.Handler) gt.Handler {
		reload()
		return func(w http.ResponseWriter, r gt.Request) {
			gt.Result(`{"resources":[{"uri":"docs://acme/`+r.Header.Get("X-Org")+`"}]}`)(w, r)
		}
	})
	equal(t, "resources", listed(t, s.Caller(t, "dev-1", "acme").Call("resources/list", `{}`), "resources"), "docs://acme/after")
}

func TestAListThatReloadsKeepOvertakingIsGivenOnlyIfItStillHolds(t *testing.T) {
	for last, status := range map[string]int{"docs://{tenant}/*": 200, "docs://{tenant}/other": 403} {
		t.Run(last, func(t *testing.T) {
			s := startCombined(t)
			files := make(chan string, 3)
			files <- combinedFile + "# 1\n"
			files <- combinedFile + "# 2\n"
			files <- changed(t, combinedFile, "docs://{tenant}/*", last)
			s.intercept("notes", "resources/list", func(usual gt.Handler) gt.Handler {
				serveInstead(t, s.Gateway, <-files)
				return usual
			})
			answer := s.Caller(t, "dev-1", "acme").Call("resources/list", `{}`)
			equal(t, "the status", answer.Status, status)
			equal(t, "whether the resource is shown", strings.Contains(answer.Body, "docs://acme/a"), status == 200)
		})
	}
}

func TestACallThatIsRevokedWhileItsSessionOpensIsNotSent(t *testing.T) {
	s := startCombined(t)
	s.reloadDuring(t, "jobs", "initialize", changed(t, combinedFile, "tenants: ops", "tenants: acme"))
	equal(t, "the status", s.Caller(t, "op-1", "ops").Tool("jobs_retry", `{}`).Status, 403)
	equal(t, "calls", countCalls(s.Upstream), 0)
}

func TestAShutdownLetsAListFinish(t *testing.T) {
	s := startCombined(t, "version: 1", "version: 1\nlimits: {shutdown_timeout: 10m}")
	c := s.Caller(t, "op-1", "ops")
	idle := c.Open(http.MethodGet, "")
	asked, release := s.silence(t, "jobs")
	list := listInBackground(t, c)
	gt.Await(t, "a request to the slow server", asked)
	stopped := stopInBackground(s.Gateway)
	idle.Finish() // the shutdown has begun
	release()
	equal(t, "tools", namesIn(t, list()), "jobs_retry jobs_search notes_get_note notes_search")
	gt.Await(t, "the shutdown", stopped)
}

func TestALastListExpiresAndNeverStandsInForRefusedResources(t *testing.T) {
	s := startCombined(t)
	c := s.Bearer(t, s.Provider.Token(claims{"sub": "dev-1", "tenant": "acme", "exp": s.clock.Now().Add(2 * time.Hour).Unix()}))
	equal(t, "resources", listed(t, c.Call("resources/list", `{}`), "resources"), "docs://acme/a")
	toolsOf(t, c)
	s.refuse("notes", "resources/list", 403)
	equal(t, "resources after a refusal", listed(t, c.Call("resources/list", `{}`), "resources"), "")

	s.refuse("notes", "tools/list", 500)
	equal(t, "tools at first", toolsOf(t, c), "notes_get_note notes_search")
	s.clock.Advance(time.Hour + time.Second)
	equal(t, "tools after an hour", toolsOf(t, c), "")
}
