package policy_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcp-gateway/policy"
)

// The throughput of each case should not fall as its list grows.
func BenchmarkLongLists(b *testing.B) {
	choices := make([]string, 1000)
	for i := range choices {
		choices[i] = fmt.Sprint("r", i)
	}
	for _, c := range [][3]string{
		{"one_of", `"a[]": {one_of: ` + quote(choices) + `}`, `"r999"`},
		{"pin", `"a[].org": {pin: "{tenant}"}`, `{}`},
		{"within", `"a[]": {within: "/w/{tenant}"}`, `"a/../b"`},
		{"min", `"a[]": {min: 0}`, `1e999`},
	} {
		s := asAcme(b, withArguments(c[1]))
		for _, n := range []int{1000, 30_000} {
			arguments := `{"a":[` + strings.Repeat(c[2]+",", n) + c[2] + `]}`
			b.Run(fmt.Sprint(c[0], "/", n), func(b *testing.B) {
				b.SetBytes(int64(len(arguments)))
				for b.Loop() {
					if d := s.call("t", arguments); !d.Allowed {
						b.Fatal(d.Message)
					}
				}
			})
		}
	}
}

// repeat joins n copies of format with commas. Each # in a copy becomes its number.
func repeat(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

// atTwoSizes runs what prepare returns for 300 and for 3,000. The second should
// take about ten times as long as the first.
func atTwoSizes(b *testing.B, name string, prepare func(b *testing.B, n int) func()) {
	for _, n := range []int{300, 3000} {
		b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
			run := prepare(b, n)
			for b.Loop() {
				run()
			}
		})
	}
}

func mustFilter(b *testing.B, filter *policy.Filter, result string) func() {
	input := []byte(result)
	return func() {
		if _, err := filter.Result(input); err != nil {
			b.Fatal(err)
		}
	}
}

// manyEntries is a file with n allow, deny and confine entries, whose names follow format.
func manyEntries(n int, format string) string {
	return withRoute("allow: [" + repeat(n, "{tools: '"+format+"'}") + "], deny: [" + repeat(n, "{tools: 'not_"+format+"_not'}") +
		"], confine: [" + repeat(n, "{tools: '"+format+`', arguments: {org: {pin: "{tenant}"}}}`) + "]")
}

// entriesByGroup is a file in which each of n groups has its own entries for all tools.
func entriesByGroup(n int) string {
	return withRoute("allow: [" + repeat(n, "{who: {groups: g#}, tools: '*'}") + ", {tools: [" + repeat(n, "t#_x") + "]}], deny: [" +
		repeat(n, "{who: {groups: g#}, tools: '*_x'}") + "], confine: [" +
		repeat(n, "{who: {groups: g#}, tools: '*', arguments: {org: {pin: o#}}}") + "]")
}

func BenchmarkScaling(b *testing.B) {
	for _, c := range [][2]string{{"numbers", "#.5"}, {"objects", `{"a":#,"b":1}`}, {"lists", `{"a":[#,"b"]}`}} {
		atTwoSizes(b, "one_of/"+c[0], func(b *testing.B, n int) func() {
			s := asAcme(b, withArguments(`"a[]": {one_of: [`+repeat(n, c[1])+`]}`))
			arguments := `{"a":[` + repeat(n, c[1]) + `]}`
			return func() {
				if d := s.call("t", arguments); !d.Allowed {
					b.Fatal(d.Message)
				}
			}
		})
	}
	for _, c := range []struct {
		name string
		file func(n int) string
	}{
		{"names", func(n int) string { return manyEntries(n, "t#_x") }},
		{"globs", func(n int) string { return manyEntries(n, "t#_*") }},
		{"groups", entriesByGroup},
	} {
		atTwoSizes(b, "load/"+c.name, func(b *testing.B, n int) func() {
			file := c.file(n)
			return func() { load(b, file) }
		})
		atTwoSizes(b, "list/"+c.name, func(b *testing.B, n int) func() {
			tools := repeat(n, `{"name":"t#_x","inputSchema":{"type":"object","properties":{"org":{},"q":{}}}}`)
			return mustFilter(b, asAcme(b, c.file(n)).decide("tools/list", "").Filter, `{"tools":[`+tools+`]}`)
		})
		atTwoSizes(b, "access/"+c.name, func(b *testing.B, n int) func() {
			s := asAcme(b, c.file(n))
			return func() { s.route.Access(s.caller) }
		})
	}
	atTwoSizes(b, "list/resources", func(b *testing.B, n int) func() {
		s := asAcme(b, withRoute("allow: ["+repeat(n, "{resources: 'db://t#/*'}")+"], deny: {resources: ["+repeat(n, "'db://t#/key'")+"]}"))
		return mustFilter(b, s.decide("resources/list", "").Filter, `{"resources":[`+repeat(n, `{"uri":"db://t#/a"}`)+`]}`)
	})
	atTwoSizes(b, "enum", func(b *testing.B, n int) func() {
		values := repeat(n, `"v#"`)
		s := asAcme(b, withArguments("a: {one_of: ["+values+"]}"))
		return mustFilter(b, s.decide("tools/list", "").Filter, `{"tools":[{"name":"t","inputSchema":{"properties":{"a":{"enum":[`+values+`]}}}}]}`)
	})
	for _, c := range [][3]string{
		{"arguments", `"a#": {pin: x}, "b#": {one_of: x}`, `"a#":{"type":"string"},"b#":{"type":"string"}`},
		{"references", `"a#": {pin: x}`, `"a#":{"type":"string"},"b#":{"$ref":"#/properties/a#"}`},
	} {
		atTwoSizes(b, "schema/"+c[0], func(b *testing.B, n int) func() {
			properties := regexp.MustCompile(`"\d+/`).ReplaceAllString(repeat(n, c[2]), `"#/`) // repeat numbers a reference's # too
			filter := asAcme(b, withArguments(repeat(n, c[1]))).decide("tools/list", "").Filter
			return mustFilter(b, filter, `{"tools":[{"name":"t","inputSchema":{"properties":{`+properties+`}}}]}`)
		})
	}
	atTwoSizes(b, "list/encoded", func(b *testing.B, n int) func() {
		s := asAcme(b, withRoute("allow: {resources: '*'}, deny: ["+repeat(n, "{who: {groups: g#}, resources: 'db://t#/*'}")+"]"))
		return mustFilter(b, s.decide("resources/list", "").Filter, `{"resources":[`+repeat(n, `{"uri":"db://t#%2Fa"}`)+`]}`)
	})
	atTwoSizes(b, "list/links", func(b *testing.B, n int) func() {
		s := asAcme(b, withRoute("allow: [{tools: '*'}, "+repeat(n, "{who: {groups: g#}, resources: 'ui://*'}")+"]"))
		return mustFilter(b, s.decide("tools/list", "").Filter, `{"tools":[`+repeat(n, `{"name":"t#","_meta":{"ui":{"resourceUri":"ui://#"}}}`)+`]}`)
	})
	atTwoSizes(b, "redact", func(b *testing.B, n int) func() {
		s := asAcme(b, withRoute(allowAll+"confine: {tools: '*', redact: ["+repeat(n, "secret#")+"]}"))
		return mustFilter(b, s.call("t", "").Filter, `{"structuredContent":[`+repeat(n, `{"secret#":1,"other#":2}`)+`]}`)
	})
}

// A stopwatch is a checkpoint that measures the stretches between its calls.
type stopwatch struct {
	last           time.Time
	longest, total time.Duration
	stretches      int
}

func (w *stopwatch) checkpoint(int) error {
	stretch := time.Since(w.last)
	w.longest, w.total, w.stretches, w.last = max(w.longest, stretch), w.total+stretch, w.stretches+1, time.Now()
	return nil
}

// measure runs work, and reports the mean stretch and the longest of the calmest run.
func measure(b *testing.B, size int, work func(policy.Checkpoint) error) {
	b.SetBytes(int64(size))
	b.ReportAllocs()
	var w stopwatch
	calmest := time.Hour
	for b.Loop() {
		w.last, w.longest = time.Now(), 0
		if err := work(w.checkpoint); err != nil {
			b.Fatal(err)
		}
		_ = w.checkpoint(0)
		calmest = min(calmest, w.longest)
	}
	b.ReportMetric(float64(w.total.Microseconds())/float64(w.stretches), "µs/stretch")
	b.ReportMetric(float64(calmest.Microseconds()), "µs/longest")
}

func BenchmarkHeavy(b *testing.B) {
	for _, c := range [][3]string{
		{"within", `"a[]": {within: "/w/{tenant}"}`, `"a/b"`},
		{"one_of", `"a[]": {one_of: [` + repeat(1000, "#") + `]}`, `999`},
		{"min", `"a[]": {min: 0}`, `12.5`},
		{"match", `"a[]": {match: "[a-z/]+"}`, `"docs/notes"`},
		{"pin", `"a[].org": {pin: "{tenant}"}`, `{}`},
	} {
		b.Run(c[0], func(b *testing.B) {
			s := asAcme(b, withArguments(c[1]))
			params := []byte(`{"name":"t","arguments":{"a":[` + strings.Repeat(c[2]+",", 4_000_000/(len(c[2])+1)) + c[2] + `]}}`)
			measure(b, len(params), func(checkpoint policy.Checkpoint) error {
				d, err := s.route.DecideWith(checkpoint, s.caller, "tools/call", params)
				if !d.Allowed {
					b.Fatal(d.Message)
				}
				return err
			})
		})
	}
	rows := func(size int) string {
		const row = `{"id":12345,"title":"a line of ordinary text","secret":"hunter2","tags":["a","b"]}`
		return "[" + strings.Repeat(row+",", size/len(row)) + row + "]"
	}
	for _, c := range []struct {
		name, method string
		result       func() string
	}{
		{"redact/text", "tools/call", func() string { return `{"content":[{"type":"text","text":` + quote(rows(25_000_000)) + `}]}` }},
		{"redact/structured", "tools/call", func() string { return `{"structuredContent":{"rows":` + rows(30_000_000) + `}}` }},
		{"list", "tools/list", func() string {
			return `{"tools":[` + repeat(10_000, `{"name":"t#","inputSchema":{"type":"object","properties":{"org":{"type":"string"},"q":{"type":"string"}}}}`) + `]}`
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := asAcme(b, withRoute(allowAll+`confine: {tools: '*', redact: secret, arguments: {org: {pin: "{tenant}"}}}`))
			filter, result := s.decide(c.method, `{"name":"t"}`).Filter, []byte(c.result())
			measure(b, len(result), func(checkpoint policy.Checkpoint) error {
				_, err := filter.WithCheckpoint(checkpoint).Result(result)
				return err
			})
		})
	}
}
