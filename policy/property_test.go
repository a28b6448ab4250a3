package policy_test

import (
	"encoding/json"
	"flag"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"mcp-gateway/internal/mcp/jsonrpc"
)

// TestMain fixes the seed. Pass -rapid.seed=0 for a new one on each run.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const folderRules = `abs: {within: "/w/{tenant}", optional: true}, rel: {within: ".", optional: true}`

var pathParameter = regexp.MustCompile(`;[^/]*`)

// readings are what servers make of a path before they open it.
func readings(p string) []string {
	decoded, err := url.PathUnescape(p)
	if err != nil {
		decoded = p
	}
	beforeNUL, _, _ := strings.Cut(p, "\x00")
	return list(p, decoded, beforeNUL, strings.ReplaceAll(p, `\`, "/"), strings.Trim(p, " \t\n\"'"), pathParameter.ReplaceAllString(p, ""))
}

// escapes returns a reading of what is forwarded for p that leaves the folder, if there is one.
func escapes(s session, key, p string) (reading string, accepted bool) {
	d := s.call("t", quote(map[string]string{key: p}))
	if !d.Allowed {
		return "", false
	}
	sent := struct{ Arguments map[string]string }{map[string]string{key: p}}
	if d.Params != nil && json.Unmarshal(d.Params, &sent) != nil {
		return string(d.Params), true
	}
	for _, reading := range readings(sent.Arguments[key]) {
		if (key == "abs" && !strings.HasPrefix(path.Clean(reading)+"/", "/w/acme/")) || (key == "rel" && reading != "" && !filepath.IsLocal(reading)) {
			return reading, true
		}
	}
	return "", true
}

func TestNoPathThatWithinAcceptsLeavesItsFolder(t *testing.T) {
	s, accepted := asAcme(t, withArguments(folderRules)), 0
	pieces := rapid.SampledFrom(list("/", "/", "..", "../", ".", "a", "/w/acme", "/w/acme/", "-eu", "globex", " ", `"`, `\`, "%2e", "%2f", ";", "\x00", "~"))
	rapid.Check(t, func(t *rapid.T) {
		p := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "path"), "")
		for _, key := range list("abs", "rel") {
			reading, ok := escapes(s, key, p)
			if reading != "" {
				t.Fatalf("%s: %q can be read as %q", key, p, reading)
			}
			if ok {
				accepted++
			}
		}
	})
	if accepted < 100 {
		t.Errorf("only %d paths were accepted, which proves little", accepted)
	}
}

func FuzzPaths(f *testing.F) {
	for _, seed := range list("a/b", "/w/acme/../globex", "/w/acme-eu", `..\a`, "%2e%2e/a", ".. /a", "./ /etc", "..;/a", "a/../..", "\"../a\"", "a%20b") {
		f.Add(seed)
	}
	s := asAcme(f, withRoute(`allow: {tools: t, resources: "file:///w/{tenant}/*"}, confine: {tools: t, arguments: {`+folderRules+`}}`))
	f.Fuzz(func(t *testing.T, p string) {
		if !utf8.ValidString(p) {
			return
		}
		for _, key := range list("abs", "rel") {
			if reading, _ := escapes(s, key, p); reading != "" {
				t.Errorf("%s: %q can be read as %q", key, p, reading)
			}
		}
		uri := "file:///w/acme/" + p
		u, err := url.Parse(uri)
		if err == nil && s.decide("resources/read", `{"uri":`+quote(uri)+`}`).Allowed && !strings.HasPrefix(path.Clean(u.Path)+"/", "/w/acme/") {
			t.Errorf("%q can be read as %q", uri, u.Path)
		}
	})
}

func TestAnEditedMessageDiffersOnlyInTheEditedArguments(t *testing.T) {
	s := asAcme(t, withArguments(`org: {pin: "{tenant}"}, "rows[].file": {within: "/w/{tenant}"}`))
	space := rapid.SampledFrom(list("", "", " ", "\r\n\t"))
	values := rapid.SampledFrom(list(`9007199254740993`, `1.10`, `-0`, `1E400`, `"\u00e9\/\\"`, `"}\",{"`, `{"org":"globex"}`, `[ {"file":"../x"} , null ]`))
	rapid.Check(t, func(t *rapid.T) {
		// Each piece of the message is built twice: as it is sent, and as it must be forwarded.
		type piece [2]string
		join := func(open, shut string, items []piece, appended string) (out piece) {
			for i, item := range items {
				before, after := space.Draw(t, "space"), space.Draw(t, "space")
				if i > 0 {
					before = "," + before
				}
				if i == len(items)-1 {
					item[1] += appended
				}
				out = piece{out[0] + before + item[0] + after, out[1] + before + item[1] + after}
			}
			return piece{open + out[0] + shut, open + out[1] + shut}
		}
		member := func(key string, value piece) piece {
			key = `"` + key + `"` + space.Draw(t, "space") + ":" + space.Draw(t, "space")
			return piece{key + value[0], key + value[1]}
		}
		kept := func(key, value string) piece { return member(key, piece{value, value}) }
		object := func(appended string, members ...piece) piece {
			for _, key := range list("x", `\u0079`, "orgs")[:rapid.IntRange(0, 3).Draw(t, "unknown keys")] {
				members = append(members, kept(key, values.Draw(t, "value")))
			}
			return join("{", "}", rapid.Permutation(members).Draw(t, "order"), appended)
		}

		rows := make([]piece, rapid.IntRange(1, 3).Draw(t, "rows"))
		for i := range rows {
			file := rapid.SampledFrom([]piece{{`"a/../b"`, `"/w/acme/b"`}, {`"\/w\/acme"`, `"\/w\/acme"`}}).Draw(t, "file")
			rows[i] = object("", member("file", file))
		}
		members, appended := []piece{member("rows", join("[", "]", rows, ""))}, `,"org":"acme"`
		if org := rapid.SampledFrom(list("", `null`, `""`, `"acme"`)).Draw(t, "org"); org != "" {
			members, appended = append(members, member("org", piece{org, `"acme"`})), ""
		}
		params := object("", kept("name", `"t"`), member("arguments", object(appended, members...)))
		message := object("", kept("jsonrpc", `"2.0"`), kept("id", "9007199254740993"), kept("method", `"tools\/call"`), member("params", params))

		m, problem := jsonrpc.Parse([]byte(message[0]))
		if problem != nil {
			t.Fatal(problem)
		}
		d, forwarded := s.route.Decide(s.caller, m.Method, m.Params), m
		if d.Params != nil {
			forwarded = m.WithParams(d.Params)
		}
		if !d.Allowed || string(forwarded.Raw) != message[1] || string(m.Raw) != message[0] {
			t.Fatalf("%s\n got %s\nwant %s", d.Reason, forwarded.Raw, message[1])
		}
	})
}

func TestAToolIsListedExactlyWhenItIsNotRefusedByName(t *testing.T) {
	names := list("get", "Get", "get_a", "get_b", "put_a", "put_a ", "x")
	tools := rapid.SampledFrom(list("get", "'get*'", "'*_a'", "'*'", "[put_a, x]"))
	whos := list("", ", who: {roles: dev}", ", who: {groups: g}", ", who: {tenants: globex}")
	var offered []map[string]string
	for _, name := range names {
		offered = append(offered, map[string]string{"name": name})
	}
	rapid.Check(t, func(r *rapid.T) {
		entries := func(extras ...string) string {
			return "[" + strings.Join(rapid.SliceOfN(rapid.Custom(func(r *rapid.T) string {
				return "{tools: " + tools.Draw(r, "tools") + rapid.SampledFrom(whos).Draw(r, "who") + rapid.SampledFrom(extras).Draw(r, "extra") + "}"
			}), 0, 3).Draw(r, "entries"), ", ") + "]"
		}
		file, err := tryLoad(withRoute("allow: " + entries("") + ", deny: " + entries("", ", unless: {roles: admin}", ", enforce: false") +
			", confine: {tools: '*', unless: {roles: admin}, arguments: {a: {one_of: '{claims.a}'}}}"))
		if err != nil {
			r.Fatal(err)
		}
		s := enter(t, file.Policy, token{
			Tenants: list(rapid.SampledFrom(list("acme", "globex")).Draw(r, "tenant")), GroupsUnknown: rapid.Bool().Draw(r, "groups unknown"),
			Roles: list("dev", "admin")[:rapid.IntRange(0, 2).Draw(r, "roles")], Groups: list("g")[:rapid.IntRange(0, 1).Draw(r, "groups")],
		})
		var result struct{ Tools []map[string]string }
		if err := json.Unmarshal([]byte(filtered(t, s.decide("tools/list", "").Filter, `{"tools":`+quote(offered)+`}`)), &result); err != nil {
			r.Fatal(err)
		}
		for _, name := range names {
			listed := slices.ContainsFunc(result.Tools, func(tool map[string]string) bool { return tool["name"] == name })
			if d := s.call(name, "{}"); listed == strings.HasPrefix(d.Message, "Unknown tool") {
				r.Fatalf("%q is listed: %v, and a call gets %s", name, listed, d.Reason)
			}
		}
	})
}
