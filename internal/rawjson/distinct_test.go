package rawjson

import (
	"slices"
	"testing"
)

func TestDistinctKeepsTheFirstSpellingOfEachValue(t *testing.T) {
	values := slices.Collect(Elements([]byte(`[1,"1",1.0,{"a":1,"b":2},"\u0031",{"b":2,"a":1},[1,2],[2,1]]`)))
	if got, want := string(List(Distinct(values))), `[1,"1",{"a":1,"b":2},[1,2],[2,1]]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
