package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// A chooser makes the choices of a seeded property test.
type chooser struct{ *rand.Rand }

func (c chooser) one(choices ...string) string { return choices[c.IntN(len(choices))] }

// The names are chosen to be confused with a prefix, with each other and with the search's own tools.
var propertyTools = []string{"read", "write", "a_read", "b_write", "call_tool", "find_tools"}

func (c chooser) member(key string) string {
	tools := func() string {
		return c.one(`"*"`, `"*"`, `"*read"`, `[write, call_tool]`, `"a_*"`, `[read, find_tools, b_write]`)
	}
	who := func() string { return c.one("", "", "who: {roles: admin}, ", "who: {tenants: acme}, ") }
	rule := c.one(`{pin: "{tenant}"}`, `{one_of: ["{tenant}", shared]}`, `{forbid: true}`, `{within: "/srv/{tenant}"}`, `{match: "[a-z]+", optional: true}`)
	// The confinement names what the first entry allows, since one that can never match does not load.
	first := tools()
	return fmt.Sprintf("  - path: /%s\n    upstream: %[1]s\n", key) +
		c.one("", "", "    tenants: acme\n", "    dedicated: {globex: spare}\n") +
		"    allow: [{" + who() + "tools: " + first + "}, {" + who() + "tools: " + tools() + "}]\n" +
		c.one("", "    deny: {"+who()+"tools: "+c.one("write", `"*_*"`)+"}\n") +
		c.one("", "    confine: {"+who()+"tools: "+c.one(first, `"*"`)+", arguments: {owner: "+rule+"}"+c.one("", ", other_arguments: forbid")+"}\n")
}

func (c chooser) policy() string {
	renames := c.one("", "", ", tools: {read: {name: write}, write: {name: read}}", ", tools: {a_read: {name: peek}}")
	return gt.Base + c.one("", "lock: gateway.lock\n") + `
upstreams:
  a: {url: "${UPSTREAM}/a"` + renames + `}
  b: {url: "${UPSTREAM}/b", sessions: held}
  spare: {url: "${UPSTREAM}/spare"}
routes:
  - {path: /mcp, mount: {a: /a, b: /b}}
  - {path: /search, mount: {a: /a, b: /b}, search: true}
` + c.member("a") + c.member("b")
}

func TestACallIsDecidedAndSentAlikeByEveryWay(t *testing.T) {
	var offer shelf
	for _, name := range propertyTools {
		offer.tools = append(offer.tools, toolWith(name, "", "owner", "note"))
	}
	choose := chooser{rand.New(rand.NewPCG(15, 2))}
	s := startShelves(t, choose.policy(), map[string]shelf{"a": offer, "b": offer, "spare": offer})
	callers := []gt.Client{s.Caller(t, "dev-1", "acme"), s.Caller(t, "dev-2", "globex"), s.Caller(t, "op-1", "acme", "admin"), s.Caller(t, "op-2", "globex", "admin")}

	type attempt struct{ requestID, sent string }
	try := func(c gt.Client, name, arguments string) attempt {
		a := attempt{requestID: c.Tool(name, arguments).RequestID()}
		for _, call := range toolCalls(s.Upstream) {
			a.sent += fmt.Sprint(" sent ", call.URL.Path, call.Header["X-Auth-Tenant"], call.Message.At("params", "name"), call.Message.At("params", "arguments"))
		}
		return a
	}
	// outcome words the decision on a call, and all that reached a server of it.
	outcome := func(a attempt) string {
		line := s.Audit(a.requestID)
		if strings.HasPrefix(line.Reason, "argument_") || line.Reason == "denied" {
			return line.Decision + " " + line.Reason + " by " + line.Rule + a.sent
		}
		return line.Decision + a.sent
	}
	type trial struct {
		what                      string
		direct, combined, wrapped attempt
	}
	var trials []trial
	for range 30 {
		file := choose.policy()
		serveInstead(t, s.Gateway, file)
		for range 25 {
			c := callers[choose.IntN(len(callers))].Speaking(choose.one(gt.Legacy, gt.Modern))
			key, name := choose.one("a", "b"), choose.one(append(propertyTools, "peek", "missing", "Read")...)
			arguments := choose.one(`{}`, `{"owner":"acme"}`, `{"owner":"globex","note":"x"}`, `{"owner":"shared"}`, `{"Owner":"globex"}`,
				`{"owner":"/srv/acme/x"}`, `{"owner":"/srv/acme/../globex"}`, `{"owner":null}`, `{"name":"b_write","arguments":{"owner":"acme"}}`)
			trials = append(trials, trial{
				what:     fmt.Sprintf("%s of %s with %s, under\n%s", name, key, arguments, file),
				direct:   try(c.At("/"+key), name, arguments),
				combined: try(c, key+"_"+name, arguments),
				wrapped:  try(c.At("/search"), "call_tool", fmt.Sprintf(`{"name":"%s_%s","arguments":%s}`, key, name, arguments)),
			})
		}
	}

	// The audit is read last, since each wait for a line would take a pause of its writer.
	seen := map[string]int{}
	for _, trial := range trials {
		direct, combined, wrapped := outcome(trial.direct), outcome(trial.combined), outcome(trial.wrapped)
		if combined != direct || wrapped != direct {
			t.Fatalf("directly: %s\ncombined: %s\nwrapped:  %s\n%s", direct, combined, wrapped, trial.what)
		}
		for _, kind := range []string{"allow sent", "deny argument_", "deny denied", "/spare"} {
			if strings.Contains(direct, kind) {
				seen[kind]++
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the calls met only %v", seen)
	}
}
