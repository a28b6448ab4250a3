package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"mcp-gateway/authn"
	"mcp-gateway/internal/rawjson"
)

// A sampler makes short texts from few pieces, so that they often match each other.
type sampler struct{ *rand.Rand }

func newSampler() sampler { return sampler{rand.New(rand.NewPCG(1, 2))} }

func (s sampler) text(pieces ...string) (text string) {
	for range 1 + s.IntN(4) {
		text += pieces[s.IntN(len(pieces))]
	}
	return text
}

func (s sampler) pattern() string { return s.text("a", "b", "A", "ab", "*") }

func (s sampler) uriPattern() string {
	return []string{"db://", "DB://", "*", "db://{tenant}/", "db://{email}/"}[s.IntN(5)] + s.text("a", "B", "/", "*", "%61", "?")
}

func (s sampler) some(limit int, one func() string) (texts []string) {
	for range 1 + s.IntN(limit) {
		texts = append(texts, one())
	}
	return texts
}

func (s sampler) entry(line int, does effect) Entry {
	e := Entry{Source: Source{File: "f", Line: line}, AuditOnly: does == restricts && s.IntN(4) == 0}
	if n := s.IntN(4); n < 2 {
		e.Who = Who{{Source: e.Source, Groups: []string{fmt.Sprint("g", n)}}}
	}
	return e
}

func (s sampler) route() (RouteConfig, *Route, *Caller) {
	config := RouteConfig{Path: "/"}
	for i := range 1 + s.IntN(8) {
		config.Allow = append(config.Allow, RuleConfig{Entry: s.entry(i, grants), Tools: s.some(7, s.pattern), Resources: s.some(7, s.uriPattern)})
		config.Deny = append(config.Deny, RuleConfig{Entry: s.entry(100+i, restricts), Tools: s.some(2, s.pattern), Resources: s.some(1+i%2*6, s.uriPattern)})
		config.Confine = append(config.Confine, ConfineConfig{
			Entry: s.entry(200+i, restricts), Tools: s.some(6, s.pattern), ExceptTools: s.some(1, s.pattern), Prompts: s.some(1, s.pattern),
			Arguments: []ArgumentConfig{{Path: "a", Pin: json.RawMessage("1")}},
		})
	}
	caller := unsettled(&authn.Identity{Groups: []string{"g0"}, GroupsUnknown: s.IntN(4) == 0})
	caller.Tenant = "a"
	return config, (&compiler{policy: &Policy{}}).route(config), caller
}

// withoutIndexes returns a route that tries each entry and pattern of r, in order.
func withoutIndexes(r *Route) *Route {
	plain := &Route{config: r.config, index: &ruleIndex{}, allow: slices.Clone(r.allow), deny: slices.Clone(r.deny)}
	for i := range r.allow {
		plain.allow[i].names[tool].index, plain.allow[i].resourceIndex = nil, nil
		plain.deny[i].names[tool].index, plain.deny[i].resourceIndex = nil, nil
		e := *r.confine[i]
		e.names[tool].index = nil
		plain.confine = append(plain.confine, &e)
		for k := range resource + 1 {
			plain.index.allow[k].add(matchAll, i)
			plain.index.deny[k].add(matchAll, i)
			plain.index.confine[k].add(matchAll, i)
		}
	}
	return plain
}

func TestIndexedLookupEqualsPlainLookup(t *testing.T) {
	s := newSampler()
	confining := func(r *Route, c *Caller, t target) (rules []Rule) {
		for _, e := range r.confinements(c, t, true) {
			rules = append(rules, e.rule)
		}
		return rules
	}
	for range 300 {
		config, indexed, c := s.route()
		plain, wide := withoutIndexes(indexed), withoutIndexes(indexed)
		wide.index.allow[tool].widest = 1000
		for _, r := range []*Route{indexed, wide.narrowed(c, tool)} {
			for range 30 {
				name := newTarget(tool, s.text("a", "b", "A", " ", "\x00"))
				uri, _ := newURITarget([]string{"db://", "DB://", "db:/"}[s.IntN(3)] + s.text("a", "b", "B", "/", "?", "a/"))
				for _, target := range []target{name, uri} {
					if got, want := r.permit(c, target), plain.permit(c, target); !reflect.DeepEqual(got, want) {
						t.Fatalf("%q: got %+v, want %+v, under %+v", target.name, got, want, config)
					}
				}
				if got, want := confining(r, c, name), confining(plain, c, name); !slices.Equal(got, want) {
					t.Fatalf("%q is confined by %v, want %v", name.name, got, want)
				}
			}
		}
	}
}

func TestOverlapIndexEqualsPlainSearch(t *testing.T) {
	s := newSampler()
	for range 3000 {
		patterns, pattern := s.some(12, s.pattern), s.pattern()
		var want []int
		for i := range patterns {
			if overlaps(pattern, patterns[i:i+1]) {
				want = append(want, i)
			}
		}
		if got := slices.Sorted(newOverlapIndex(patterns).find(pattern)); !slices.Equal(got, want) {
			t.Fatalf("%q in %q: got %v, want %v", pattern, patterns, got, want)
		}
	}
}

func TestRivalriesEqualAComparisonOfAllPairs(t *testing.T) {
	s := newSampler()
	for range 500 {
		config, r, _ := s.route()
		together := rivalries(r.confine, config.Confine)["a"].together
		for i, a := range r.confine {
			var want []int
			for j, b := range r.confine[:i] {
				x, y := &config.Confine[i], &config.Confine[j]
				shareName := func(k kind) bool {
					return slices.ContainsFunc(slices.Concat(x.names(k), y.names(k)), func(name string) bool {
						return a.mentions(newTarget(k, name)) && b.mentions(newTarget(k, name))
					})
				}
				if !a.auditOnly && !b.auditOnly && (a.forAll() || b.forAll() || sameWho(x.Who, y.Who)) && (shareName(tool) || shareName(prompt)) {
					want = append(want, j)
				}
			}
			if !slices.Equal(together[i], want) {
				t.Fatalf("entry %d: got %v, want %v, in %+v", i, together[i], want, config.Confine)
			}
		}
	}
}

func TestHiddenKeysEqualSameKey(t *testing.T) {
	s := newSampler()
	key := func() string { return s.text("s", "S", "ſ", "k", "\u212a", "\x00", "\xff") }
	for range 5000 {
		var entries []*confinement
		for range 1 + s.IntN(12) {
			keys := s.some(2, key)
			entries = append(entries, &confinement{redact: keys, hidden: newKeySet(keys)})
		}
		r, probe := redactor{keys: hiddenKeys(entries)}, []byte(key())
		want := slices.ContainsFunc(redactions(entries), func(hidden string) bool { return rawjson.SameKey(probe, hidden) })
		if r.hides(probe) != want {
			t.Fatalf("%q under %q: want %v", probe, redactions(entries), want)
		}
	}
}
