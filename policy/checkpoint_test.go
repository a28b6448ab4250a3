package policy_test

import (
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"

	"mcp-gateway/authn"
	"mcp-gateway/policy"
)

var errStop = errors.New("stop")

// stopAt returns a checkpoint that fails at its nth call, or never if n is 0, and its count of calls.
func stopAt(n int) (policy.Checkpoint, *int) {
	calls := new(int)
	return func(int) error {
		*calls++
		if *calls == n {
			return errStop
		}
		return nil
	}, calls
}

func callOf(arguments string) string { return `{"name":"t","arguments":` + arguments + `}` }

func TestACheckpointStopsALongDecision(t *testing.T) {
	listOf := func(item string) string { return callOf(`{"a":[` + repeat(20_000, item) + `]}`) }
	for name, c := range map[string][3]string{
		"pin":           {withArguments(`"a[].org": {pin: "{tenant}"}`), "tools/call", listOf(`{"org":"acme"}`)},
		"forbid":        {withArguments(`"a[].org": {forbid: true}`), "tools/call", listOf(`{}`)},
		"within":        {withArguments(`"a[]": {within: /w}`), "tools/call", listOf(`"/w/a"`)},
		"min":           {withArguments(`"a[]": {min: 0}`), "prompts/get", listOf(`#`)},
		"long string":   {withArguments(`a: {match: "a*"}`), "tools/call", callOf(`{"a":"` + strings.Repeat("a", 100_000) + `"}`)},
		"others":        {withRoute(allowAll + `confine: {tools: t, other_arguments: forbid, arguments: {"a[].b": {optional: true}}}`), "tools/call", listOf(`{"b":1}`)},
		"subscriptions": {withRoute("allow: {resources: '*'}"), "subscriptions/listen", `{"notifications":{"resourceSubscriptions":[` + repeat(1000, `"db://a/#"`) + `]}}`},
		"completion": {withArguments(`"a[]": {min: 0}`), "completion/complete",
			`{"ref":{"type":"ref/prompt","name":"t"},"argument":{"name":"b","value":""},"context":{"arguments":{"a":[` + repeat(20_000, "#") + `]}}}`},
	} {
		s := asAcme(t, c[0])
		checkpoint, total := stopAt(0)
		d, err := s.route.DecideWith(checkpoint, s.caller, c[1], []byte(c[2]))
		if !d.Allowed || err != nil || *total < 10 {
			t.Fatalf("%s: %d checkpoints, error %v, %s", name, *total, err, d.Message)
		}
		for _, n := range []int{1, *total / 2, *total} {
			checkpoint, calls := stopAt(n)
			d, err := s.route.DecideWith(checkpoint, s.caller, c[1], []byte(c[2]))
			if !errors.Is(err, errStop) || *calls != n || d.Allowed || d.Params != nil || d.Filter != nil || d.Upstream != "" {
				t.Errorf("%s, stopped at %d: %d calls, error %v, allowed %v", name, n, *calls, err, d.Allowed)
			}
		}
	}
}

func TestACheckpointSeesGrowthInSmallSteps(t *testing.T) {
	groups := strings.Split(repeat(500, "group-#"), ",")
	params := []byte(callOf(`{"rows":[` + repeat(300, "{}") + `]}`))
	for _, rules := range []string{
		`"rows[].meta.acl": {pin: "{groups}"}, "none[].acl": {pin: "{groups}"}`,
		`"rows[].` + strings.Repeat("k", 900) + `": {pin: 1}`, // much growth for little work
	} {
		s := enter(t, load(t, withArguments(rules)), authn.Identity{Groups: groups})
		last, step := 0, 64<<10+len(quote(groups))+32
		d, err := s.route.DecideWith(func(grown int) error {
			if grown < last || grown > last+step {
				t.Errorf("grown went from %d to %d", last, grown)
			}
			last = grown
			return nil
		}, s.caller, "tools/call", params)
		if grown := len(d.Params) - len(params); err != nil || last > grown || last <= grown-64<<10 {
			t.Errorf("the call grew by %d, and the checkpoint last saw %d; error %v", grown, last, err)
		}
	}
}

func TestStoppingATrialLeavesTheDecision(t *testing.T) {
	s := asAcme(t, withRoute(allowAll+`confine: [{tools: t, arguments: {org: {pin: "{tenant}"}}},
  {tools: t, enforce: false, arguments: {"a[]": {max: 9998}}}]`))
	params := callOf(`{"a":[` + repeat(10_000, "#") + `]}`)
	plain := s.decide("tools/call", params)
	checkpoint, total := stopAt(0)
	if d, _ := s.route.DecideWith(checkpoint, s.caller, "tools/call", []byte(params)); d.WouldRefuse == nil {
		t.Fatal("the trial refused nothing")
	}
	checkpoint, calls := stopAt(*total - 1)
	d, err := s.route.DecideWith(checkpoint, s.caller, "tools/call", []byte(params))
	if err != nil || !d.Allowed || d.WouldRefuse != nil || string(d.Params) != string(plain.Params) || *calls != *total-1 {
		t.Errorf("error %v, allowed %v, would refuse %v, %d of %d calls", err, d.Allowed, d.WouldRefuse, *calls, *total)
	}
}

const redactsSecret = allowAll + `confine: {tools: '*', prompts: '*', redact: secret, arguments: {org: {pin: "{tenant}"}, q: {match: "[a-z0-9]+"}}}`

func TestShortWorkMeetsNoCheckpoint(t *testing.T) {
	s := asAcme(t, withRoute(redactsSecret))
	checkpoint, calls := stopAt(1)
	d, err := s.route.DecideWith(checkpoint, s.caller, "tools/call", []byte(callOf(`{"q":"a"}`)))
	if err != nil {
		t.Fatal(err)
	}
	filtered(t, d.Filter.WithCheckpoint(checkpoint), `{"content":[{"type":"text","text":"{\"secret\":1}"}]}`)
	filtered(t, s.decide("tools/list", "").Filter.WithCheckpoint(checkpoint), `{"tools":[`+repeat(5, `{"name":"t#","inputSchema":{"properties":{"org":{}}}}`)+`]}`)
	if *calls != 0 {
		t.Errorf("%d checkpoints", *calls)
	}
}

func TestACheckpointStopsALongFilter(t *testing.T) {
	s := asAcme(t, withRoute(redactsSecret))
	rows := "[" + repeat(3000, `{"secret":"hush","é":"#"}`) + "]"
	call, lists := s.call("t", `{"q":"a"}`).Filter, s.decide("tools/list", "").Filter
	suggestions := s.decide("completion/complete", `{"ref":{"type":"ref/prompt","name":"p"},"argument":{"name":"q","value":"a"}}`).Filter
	for name, c := range map[string]struct {
		filter *policy.Filter
		result string
	}{
		"structured": {call, `{"structuredContent":` + rows + `}`},
		"text":       {call, `{"content":[{"text":` + quote(rows) + `,"type":"text"},{"text":` + quote(rows) + `}]}`},
		"nested":     {call, `{"_meta":[` + quote(`{"a":`+quote(rows)+`}`) + `]}`},
		"tools":      {lists, `{"tools":[` + repeat(300, `{"name":"t#"}`) + `]}`},
		"resources":  {lists, `{"resources":[` + repeat(1000, `{"uri":"db://#"}`) + `]}`},
		"completion": {suggestions, `{"completion":{"values":[` + repeat(1000, `"a#"`) + `]}}`},
	} {
		checkpoint, total := stopAt(0)
		got := filtered(t, c.filter.WithCheckpoint(checkpoint), c.result)
		if got != filtered(t, c.filter, c.result) || strings.Contains(got, "hush") || !json.Valid([]byte(got)) || *total < 3 {
			t.Errorf("%s: %d checkpoints, result %.80s", name, *total, got)
		}
		for n := 1; n <= *total; n++ {
			checkpoint, calls := stopAt(n)
			if out, err := c.filter.WithCheckpoint(checkpoint).Result([]byte(c.result)); out != nil || !errors.Is(err, errStop) || *calls != n {
				t.Errorf("%s, stopped at %d: %d calls, error %v", name, n, *calls, err)
			}
		}
		filtered(t, c.filter, c.result) // the original has no checkpoint
	}

	checkpoint, _ := stopAt(1)
	expect(t, "a stopped error", string(call.WithCheckpoint(checkpoint).Error([]byte(`{"code":1,"message":"m","data":`+rows+`}`))),
		`{"code":-32603,"message":"The gateway stopped before it had checked this message."}`)
	checkpoint, _ = stopAt(1)
	if params, keep := call.WithCheckpoint(checkpoint).Notification("notifications/message", []byte(`{"data":`+rows+`}`)); keep || params != nil {
		t.Error("a stopped notification was kept")
	}
}

func TestRedactionHoldsAtMostFourTimesTheAnswer(t *testing.T) {
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	filter := asAcme(t, withRoute(redactsSecret)).call("t", `{"q":"a"}`).Filter
	rows := "[" + repeat(30_000, `{"id":#,"title":"a line of ordinary text","secret":"hush"}`) + "]"
	for _, answer := range []string{
		`{"structuredContent":{"rows":` + rows + `}}`,
		`{"structuredContent":{"rows":` + quote(rows) + `}}`,
		`{"content":[{"type":"text","text":` + quote(rows) + `}]}`,
	} {
		live() // empties the pools of earlier work
		before, peak, calls := live(), 0, 0
		input := []byte(answer)
		_, err := filter.WithCheckpoint(func(int) error {
			calls++
			if calls%20 == 0 {
				peak = max(peak, live()-before)
			}
			return nil
		}).Result(input)
		runtime.KeepAlive(input)
		t.Logf("%.32s: %.2f times the answer", answer, float64(peak)/float64(len(answer)))
		if err != nil || peak == 0 || peak > 4*len(answer) {
			t.Errorf("%.32s: %d bytes held for %d, error %v", answer, peak, len(answer), err)
		}
	}
}
