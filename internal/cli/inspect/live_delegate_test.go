package inspect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestCheckLiveWantsTheDelegateToRefuseARequestWithNoCredential(t *testing.T) {
	const file = `
version: 1
auth:
  delegate: {name: app, url: %q, headers: Cookie}
tenants: {acme: {}}
upstreams: {main: {url: %q}}
routes: [{path: /mcp, upstream: main, allow: {tools: echo}}]
`
	upstream := serve(t, map[string]string{"echo": ""})
	for status, want := range map[int]string{401: "", 200: "anybody could call", 302: "redirects are not followed", 404: "status 404"} {
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, `{"sub":"guest"}`)
		}))
		t.Cleanup(app.Close)
		problems, failed := problemsOf(t, fmt.Sprintf(file, app.URL, upstream))
		if failed != (want != "") || !strings.Contains(problems, want) {
			t.Errorf("after a %d, got failed = %t and:\n%s", status, failed, problems)
		}
	}
}
