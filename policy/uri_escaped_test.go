package policy_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"mcp-gateway/policy"
)

const escapedBranch = "branch://feature%2Flogin"

func (s session) read(uri string) policy.Decision {
	return s.decide("resources/read", `{"uri":`+quote(uri)+`}`)
}

func TestAnEncodedSeparatorIsReadWhereNoRuleCouldMistakeIt(t *testing.T) {
	const all = `allow: {resources: "*"}`
	for rules, want := range map[string]policy.Reason{
		all: "allowed",
		all + `, deny: {resources: "file:///etc/*"}`:                          "allowed",
		all + `, deny: {tools: "*"}`:                                          "allowed",
		all + `, deny: {resources: "branch://*", who: {tenants: globex}}`:     "allowed",
		all + `, deny: {resources: "branch://*", unless: {tenants: acme}}`:    "allowed",
		all + `, deny: {resources: "branch://feature/*"}`:                     "unsafe_uri",
		all + `, deny: {resources: ["file:///etc/*", "BRANCH://main"]}`:       "unsafe_uri",
		all + `, deny: {resources: "*/login"}`:                                "unsafe_uri",
		all + `, deny: {resources: "bra*"}`:                                   "unsafe_uri",
		all + `, deny: {resources: "file:///{claims.none}/*"}`:                "unsafe_uri",
		all + `, deny: {resources: "branch://*", who: {groups: contractors}}`: "unsafe_uri",
		`allow: {resources: "branch://feature/*"}`:                            "unsafe_uri",
		`allow: {resources: "*", who: {tenants: globex}}`:                     "unsafe_uri",
		`allow: {resources: "*", who: {groups: staff}}`:                       "unsafe_uri",
		`allow: {tools: "*"}`:                                                 "unsafe_uri",
	} {
		s := enter(t, load(t, withRoute(rules)), token{GroupsUnknown: true})
		d := s.read(escapedBranch)
		expect(t, rules, d.Reason, want)
		if d.Params != nil {
			t.Errorf("%s: the URI must go upstream as it was spelled, got %s", rules, d.Params)
		}
		listen := s.decide("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["`+escapedBranch+`"]}}`)
		expect(t, rules+" to listen", listen.Reason, want)

		// A long list is filtered through another index than a short one.
		listed := filtered(t, s.decide("resources/list", "").Filter, `{"resources":[`+repeat(20, `{"uri":"`+escapedBranch+`#"}`)+`]}`)
		if count := strings.Count(listed, escapedBranch); (d.Allowed && count != 20) || (!d.Allowed && count != 0) {
			t.Errorf("%s: %d of 20 are listed, and a read gets %s", rules, count, d.Reason)
		}
	}
}

func TestManyEntriesDoNotChangeWhichEncodedURIsAreListed(t *testing.T) {
	p := load(t, withRoute(`allow: {resources: "*"}, deny: [`+repeat(40, `{who: {groups: g#}, resources: "branch://b#/*"}`)+`]`))
	for group, want := range map[string]int{"g39": 0, "other": 20} {
		filter := enter(t, p, token{Groups: list(group)}).decide("resources/list", "").Filter
		listed := filtered(t, filter, `{"resources":[`+repeat(20, `{"uri":"branch://b39%2F#"}`)+`]}`)
		if got := strings.Count(listed, "branch:"); got != want {
			t.Errorf("%s sees %d, want %d", group, got, want)
		}
	}
}

func TestEncodingHidesNoDotSegment(t *testing.T) {
	s := asAcme(t, withRoute(`allow: {resources: "*"}`))
	for want, uris := range map[policy.Reason][]string{
		"allowed": {"branch://a%2fb", "doc://v1%2E2", "doc://100%25", "doc://a%252Fb", "page://https%3A%2F%2Fexample.com%2F"},
		"unsafe_uri": {
			"doc://a/../b", "doc://a%2F..%2Fb", "doc://a/%2e%2e/b", "doc://a/%252e%252e/b", "doc://a%2F..;%2Fb", "doc://a%5Cb", "doc://a%2Fb%00",
			"doc://a%2Fb%0A", " doc://a%2Fb", "%66ile:%2Fa", "a%2Fb", "doc://a%" + strings.Repeat("25", 10) + "2F",
		},
	} {
		for _, uri := range uris {
			expect(t, uri, s.read(uri).Reason, want)
		}
	}
}

func TestADenyOnTrialReportsTheEncodedURIsThatItWouldRefuse(t *testing.T) {
	d := asAcme(t, withRoute(`allow: {resources: "*"}, deny: {resources: "branch://main", enforce: false}`)).read(escapedBranch)
	if !d.Allowed || d.WouldRefuse == nil || d.WouldRefuse.Reason != policy.ReasonUnsafeURI {
		t.Errorf("got %+v", d)
	}
}

func TestNoEncodingReachesAnotherTenantsResource(t *testing.T) {
	pieces := rapid.SampledFrom(list("/", "/", "%2F", "%252F", "..", "%2e", "%2E%2e", "%25", "2F", "acme", "globex", "%67lobex", "x"))
	for _, rules := range list(
		`allow: {resources: "file:///w/{tenant}/*"}`,
		`allow: [{resources: "file:///w/{tenant}/*"}, {resources: "*", who: {tenants: globex}}]`,
		`allow: {resources: "*"}, deny: {resources: ["file:///w/globex", "file:///w/globex/*"], unless: {tenants: globex}}`,
	) {
		s, accepted := asAcme(t, withRoute(rules)), 0
		rapid.Check(t, func(t *rapid.T) {
			file := rapid.SampledFrom(list("/w", "/w/", "/w/acme/")).Draw(t, "start") + strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "path"), "")
			if !s.read("file://" + file).Allowed {
				return
			}
			accepted++
			for reading, decodings := file, 0; decodings < 4; decodings++ {
				if strings.HasPrefix(path.Clean(reading)+"/", "/w/globex/") {
					t.Fatalf("%s: %s can be read as %s", rules, file, reading)
				}
				reading, _ = url.PathUnescape(reading)
			}
		})
		if accepted < 20 {
			t.Errorf("%s: only %d URIs were accepted, which proves little", rules, accepted)
		}
	}
}

func TestALinkToAnInterfaceIsListedOnlyIfItCanBeRead(t *testing.T) {
	s := asAcme(t, withRoute(`allow: {tools: "*", resources: "ui://{tenant}/*"}, deny: {resources: "ui://acme/admin"}`))
	for _, c := range [][2]string{
		{`{"ui":{"resourceUri":"ui://acme/app"},"ui/resourceUri":"ui://acme/app"}`, `{"ui":{"resourceUri":"ui://acme/app"},"ui/resourceUri":"ui://acme/app"}`},
		{`{"ui":{"resourceUri":"ui://globex/app","visibility":["app"]},"other":1}`, `{"ui":{"visibility":["app"]},"other":1}`},
		{`{"ui":{"resourceUri":"ui://acme/admin"}}`, `{"ui":{}}`},
		{`{"ui":{"resourceUri":"ui://acme/../globex/app"}}`, `{"ui":{}}`},
		{`{"ui":{"resourceUri":7}}`, `{"ui":{}}`},
		{`{"ui/resourceUri":"ui://globex/app","openai/outputTemplate":"ui://globex/app"}`, `{}`},
		{`{"ui":"none"}`, `{"ui":"none"}`},
		{`null`, `null`},
	} {
		tools := func(meta string) string { return `{"tools":[` + repeat(20, `{"name":"t#","_meta":`+meta+`}`) + `]}` }
		expect(t, c[0], filtered(t, s.decide("tools/list", "").Filter, tools(c[0])), tools(c[1]))
		expect(t, c[0]+" replayed", filtered(t, s.route.StreamFilter(s.caller), tools(c[0])), tools(c[1]))
	}
}
