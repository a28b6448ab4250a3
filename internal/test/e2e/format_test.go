package e2e

import (
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"mcp-gateway/internal/account/login/logintest"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// No step here needs the provider: the fixture was written at newClock's time,
// and its refresh token has just been replaced.
func TestWhatWasWrittenInFormat1StillOpens(t *testing.T) {
	t.Parallel()
	const dir = "testdata/format1"
	packed, err := gzip.NewReader(strings.NewReader(readText(t, dir, "store.db.gz")))
	if err != nil {
		t.Fatal(err)
	}
	stored, err := io.ReadAll(packed)
	if err != nil {
		t.Fatal(err)
	}
	g := gt.Start(t, readText(t, dir, "gateway.yaml"), gt.Options{Clock: newClock(), Files: map[string]string{"state/store.db": string(stored)}})
	c := &company{t: t, g: g, Site: &logintest.Site{T: t, URL: logintest.PublicURL, Address: g.URL}}
	kept := logintest.Page{Body: readText(t, dir, "credentials.json")}
	cookie := "__Host-mcp-gateway-session=" + kept.Field("cookie")
	editor := logintest.Client{Site: c.Site, ID: kept.Field("client_id"), Redirect: "http://127.0.0.1:33418/callback"}

	equal(t, "the browser's roles", c.works(g.Anonymous(t).With("Cookie", cookie)).Get("X-Auth-Roles"), "viewer")
	c.Do("GET", "/", "", "Cookie", cookie).Want(t, 200, "Notebook")
	c.Browser().Get(editor.Request()).Want(t, 200, "Notebook")
	for _, tokens := range []logintest.Page{kept, editor.Refresh(kept), editor.Redeem(kept.Field("code"))} {
		c.unauthorized(c.byToken(tokens).At("/other"), "token_wrong_audience")
		h := c.works(c.byToken(tokens))
		equal(t, "the caller", h.Get("X-Auth-Subject")+" "+h.Get("X-Auth-Tenant")+" "+h.Get("X-Auth-Scopes"), "dev-1 acme read")
	}
}
