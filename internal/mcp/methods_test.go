package mcp

import "testing"

func TestAMethodWithoutARowIsRefusedAndLendsNoLabel(t *testing.T) {
	for _, name := range []string{"admin/reset", "Tools/Call", "tools/call ", "resources/purge", "skills/list", "tasks/search"} {
		if m := Lookup(name); m.Access != ByMethodRule || m.Name != OtherName {
			t.Errorf("%q has the row %+v", name, m)
		}
	}
}

func TestEverySpellingOfATaskMethodNeedsASealedID(t *testing.T) {
	for _, name := range []string{"tasks/get", "tasks/search", "Tasks/List", " tasks/list", "taſks/list", "tasKs/list", "tasks/list\x00"} {
		if m := Lookup(name); m.Tasks != NamesTask || m.Bridge != NotFound {
			t.Errorf("%q has the row %+v", name, m)
		}
	}
}

func TestNoRuleUnderMethodsCanAllowAMethodThatHasItsOwn(t *testing.T) {
	for name, m := range methods {
		if BuiltIn(Loosen(name)) != (m.Access != ByMethodRule) {
			t.Errorf("%q has the row %+v", name, m)
		}
	}
}
