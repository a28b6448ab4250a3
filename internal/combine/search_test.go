package combine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"mcp-gateway/internal/rawjson"
)

func find(t *testing.T, query string, tools [][]byte) (names []string, matches string) {
	t.Helper()
	result, err := Find(query, tools, func() error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	for tool := range rawjson.Elements(rawjson.At(result, "structuredContent", "tools")) {
		names = append(names, textAt(tool, "name"))
	}
	return names, string(rawjson.At(result, "structuredContent", "matches"))
}

func TestTheBestMatchComesFirst(t *testing.T) {
	tools := [][]byte{
		[]byte(`{"name":"files_read","description":"Read a file. This does not create one."}`),
		[]byte(`{"name":"tracker_create_issue_comment","description":"Add a comment to entries."}`),
		[]byte(`{"name":"tracker_createIssue","description":"Open a ticket."}`),
		[]byte(`{"name":"wiki_find","title":"Suche","description":"ページを検索します"}`),
	}
	for query, want := range map[string]string{
		"Create ISSUES": "tracker_createIssue tracker_create_issue_comment files_read",
		"entry":         "tracker_create_issue_comment",
		"ticket":        "tracker_createIssue",
		"検索":            "wiki_find",
		"suche":         "wiki_find",
		"weather":       "",
		"?!":            "",
	} {
		if names, _ := find(t, query, tools); strings.Join(names, " ") != want {
			t.Errorf("%s: got %v, want %s", query, names, want)
		}
	}
}

func TestASearchReturnsAFewToolsAndCountsTheRest(t *testing.T) {
	var tools [][]byte
	for i := range 25 {
		tools = append(tools, fmt.Appendf(nil, `{"name":"tool%d"}`, i))
	}
	if names, matches := find(t, "tool", tools); len(names) != maxFound || matches != "25" {
		t.Errorf("got %v of %s", names, matches)
	}
	stop := errors.New("the client has gone")
	if _, err := Find("tool", tools, func() error { return stop }); !errors.Is(err, stop) {
		t.Errorf("the search went on, and gave %v", err)
	}
}

// Whatever call_tool is given, the member is asked for exactly the name and arguments inside it, or for nothing.
func FuzzUnwrap(f *testing.F) {
	f.Add(`{"name":"call_tool","arguments":{"name":"a_b","arguments":{"x":1}},"_meta":{}}`)
	f.Add(`{"name":"call_tool","arguments":{"name":"a_b"},"Arguments":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		params := []byte(text)
		if rawjson.Check(params) != nil || rawjson.KindOf(params) != rawjson.Object {
			return
		}
		inner, problem := unwrap(params)
		if problem != "" {
			return
		}
		for _, key := range []string{"name", "arguments"} {
			if rawjson.Check(inner) != nil || string(rawjson.At(inner, key)) != string(rawjson.At(params, "arguments", key)) {
				t.Fatalf("%s became %s", params, inner)
			}
		}
	})
}
