package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// In these files, «value» marks a place where the test puts an unset variable.
// A ! before the value says that the load must then fail, and a ? that it must
// fail only if the file has tests. Without either, the file must load.
const (
	markedRules = `version: «1»
listen: «127.0.0.1:8080»
public_url: «https://mcp.example»
secret: «a-secret-of-at-least-32-bytes-in-length»
allowed_origins: «https://app.example»
trusted_proxies: «10.0.0.0/8»
state_dir: «state»
audit: {path: «audit.jsonl», required: «true»}
limits: {body: «1MiB», read_timeout: «5s», connections: «5», failed_attempts: «5/s»}
admin: {listen: «127.0.0.1:9090», who: {tenants: «!acme», emails: «!root@acme.example»}}
auth:
  tokens: {subject: «ci», tenant: «!acme», roles: «dev», token: «a-token-of-16-characters», expires: «2099-01-01T00:00:00Z»}
  issuers:
    url: «https://sso.example»
    name: sso
    audience: «gateway»
    tenants: [«!acme», globex]
    roles: «?dev»
    trust_email: «true»
    claims: {tenant: «org»}
  login: {issuer: «sso», client_id: «gateway», scopes: «mcp», broker: «true», token_life: «5m»}
roles:
  lead: {groups: «leads», issuers: «!sso»}
blocked: {subjects: «mallory»}
tenants:
  acme:
    members: {emails: «!*@acme.example», claims: {org: «acme»}}
    issuers: [«!sso», static]
    vars: {team: «?blue»}
    rate_limit: «10/s»
    disabled: «!false»
  globex: {}
upstreams:
  notes:
    url: «http://notes.example/mcp»
    host: «notes.example»
    headers: {X-Key: «key»}
    sessions: «held»
    idle: «1m»
    timeout: «5s»
    connections: «shared»
    assertion: {header: «X-Assertion», audience: «notes», claims: {a: «b»}, extra: {who: {roles: «dev», emails: «!a@b.example»}, claims: {c: «d»}}}
  own: {command: [«server», «--flag»], per: «caller», dir: «/srv/{tenant}», env: {WHO: «{subject}», TOO: "{subject}"}}
routes:
  - path: «!/mcp»
    upstream: «!notes»
    tenants: [«!acme», globex]
    dedicated: {globex: «!own»}
    scopes: «mcp»
    rate_limit: «10/s»
    allow:
      - name: «read»
        who: {roles: «?dev», tenants: «!acme»}
        tools: [«!search», drop, «!get_*»]
        prompts: «!greet»
        resources: «?notes://acme/*»
        methods: «!acme/sync»
    deny:
      - tools: «!drop»
        unless: {roles: «lead»}
        enforce: «!true»
    confine:
      - tools: [«!search», "get_*"]
        except_tools: «!get_time»
        prompts: «!greet»
        other_arguments: «!forbid»
        redact: «password»
        rate_limit: «!5/s»
        arguments:
          key: {pin: «?k»}
          team: {pin: "{vars.team}"}
          mode: {one_of: [«?fast», slow]}
          id: {match: «?[a-z]+», optional: «!true»}
          path: {within: «?/srv»}
          limit: {min: «?1», max: «?10»}
          page: {max: «?10»}
          debug: {forbid: «!true»}
`
	markedTests = `tests:
  - name: «allowed»
    as: {issuer: «!sso», tenant: «?acme», roles: «?dev», email_verified: «!true»}
    route: «!/mcp»
    tool: «!search»
    arguments: {mode: «?fast», id: «?abc», path: «/srv/a», limit: 5, page: 1}
    expect: «!allow»
    sends: {key: «?k», team: blue}
    upstream: «!notes»
  - {name: denied, as: {tenant: acme, roles: dev}, tool: «!drop», expect: «!deny», reason: «?denied»}
  - {name: prompt, as: {tenant: acme}, prompt: «!greet», expect: deny}
  - {name: method, as: {tenant: acme, roles: dev}, method: «!acme/sync», expect: allow}
  - {name: resource, as: {tenant: acme, roles: dev}, resource: «?notes://acme/a», expect: allow}
`
)

var markedPlace = regexp.MustCompile(`«([!?]?)(.*?)»`)

// withReference fills in each marked place, but puts reference in the chosen one.
func withReference(marked string, chosen int, reference string) string {
	index := -1
	return markedPlace.ReplaceAllStringFunc(marked, func(place string) string {
		index++
		if index == chosen {
			return `"` + reference + `"`
		}
		return `"` + markedPlace.FindStringSubmatch(place)[2] + `"`
	})
}

func TestAnUnsetVariableInAnyPlaceLoadsOrIsNamed(t *testing.T) {
	for _, marked := range []string{markedRules, markedRules + markedTests} {
		if _, err := loadOffline(withReference(marked, -1, "")); err != nil {
			t.Fatal(err)
		}
		hasTests := marked != markedRules
		for i, place := range markedPlace.FindAllStringSubmatch(marked, -1) {
			for _, reference := range []string{"${UNSET}", "${file:absent.txt}"} {
				t.Run(fmt.Sprintf("tests=%v/%d/%s", hasTests, i, place[2]), func(t *testing.T) {
					mustFail := place[1] == "!" || (place[1] == "?" && hasTests)
					checkUnset(t, withReference(marked, i, reference), reference, mustFail)
				})
			}
		}
	}
}

func checkUnset(t *testing.T, content, reference string, mustFail bool) {
	t.Helper()
	f, err := loadOffline(content)
	if (err != nil) != mustFail {
		t.Fatalf("got the error %v, want an error: %v", err, mustFail)
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			if !strings.Contains(line, reference) {
				t.Errorf("this error does not name the reference: %s", line)
			}
		}
		return
	}
	if !slices.Contains(f.Unset, reference) {
		t.Errorf("the reference is not among %v", f.Unset)
	}
	if f.Policy.Route("/mcp") == nil {
		t.Error("the file loads, but its policy has no route")
	}
}

func TestAnUnsetIncludeIsNotTakenForNoTenants(t *testing.T) {
	_, err := loadOffline(minimal + "include: ${UNSET}\n")
	wantErrors(t, err, "10:10 cannot be checked without ${UNSET}")
}

func TestAMissingBoundBlocksOnlyTheQuestionsThatItCouldDecide(t *testing.T) {
	f, err := loadOffline(minimal + `    allow: {tools: [search, other]}
    confine: {tools: search, arguments: {limit: {min: 1, max: "${MAX}"}}}
`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := f.Ask(Question{As: f.Somebody(), Tool: "search"}); err == nil || !strings.Contains(err.Error(), "${MAX}") {
		t.Errorf("got %v", err)
	}
	if a, err := f.Ask(Question{As: f.Somebody(), Tool: "other"}); err != nil || !a.Allowed {
		t.Errorf("got %+v, %v", a, err)
	}
	if rule := f.Rules.Routes[0].Confine[0].Arguments[0]; rule.Min != "1" || rule.Optional {
		t.Errorf("the rest of the rule is lost: %+v", rule)
	}
}

func TestAProblemIsLeftOutForItsPlaceAndNotForItsWording(t *testing.T) {
	t.Run("an unrelated error hides nothing", func(t *testing.T) {
		_, err := loadOffline(minimal + "    allow: {name: empty}\nlisten: 8080\n")
		wantErrors(t, err, "10:12 this can never match", "11:9 HOST:PORT")
	})
	t.Run("an unrelated variable hides nothing", func(t *testing.T) {
		_, err := loadOffline(minimal + "    allow: {tools: \"$${A}\"}\nsecret: ${SECRET}\n")
		wantErrors(t, err, "10:12 can never match")
	})
	t.Run("a value of the wrong shape is one error", func(t *testing.T) {
		_, err := loadOffline(minimal + "    allow: search\n    confine: {tools: search, redact: password}\n")
		wantErrors(t, err, "10:12 expected a mapping")
	})
	t.Run("a misspelt key is one error", func(t *testing.T) {
		_, err := loadOffline(minimal + `    allow:
      - name: read
        tool: search
    confine:
      - {tools: search, redact: password}
`)
		wantErrors(t, err, "12:9 did you mean tools?")
	})
}
