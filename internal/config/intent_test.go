package config

import (
	"strings"
	"testing"
)

func TestFreeAloneAllowsAnyValueAndWeakensNoCheck(t *testing.T) {
	for rule, optional := range map[string]bool{"{free: true}": true, `{free: true, match: "[a-z]+"}`: false} {
		f := mustLoad(t, withArgument("org: "+rule), nil)
		if a := f.Rules.Routes[0].Confine[0].Arguments[0]; a.Optional != optional || !f.Intents[a.Source].Free {
			t.Errorf("%s reads as %+v, %+v", rule, a, f.Intents)
		}
	}
	for _, rule := range []string{"pin: x", "forbid: true", "one_of: x", "within: /srv"} {
		if _, err := load(withArgument("org: {free: true, "+rule+"}"), nil); err == nil || !strings.Contains(err.Error(), "free: this contradicts") {
			t.Errorf("free with %s: %v", rule, err)
		}
	}
}
