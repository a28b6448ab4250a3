//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestAnOperatorReadsTheAdminPageAndTriesACaller(t *testing.T) {
	upstream, address := startNodeEverything(t), freeAddress(t)
	url := "http://" + address
	provider := start(t, "oidc-provider", node(t, nodeFile(t, "login-provider.js"), url+"/auth/callback"))
	startGateway(t, fmt.Sprintf(signInConfig, address, url, "http://"+provider.awaitAddress(t), upstream)+"admin: {who: {tenants: acme, roles: developer}}\n")

	b := startBrowser(t)
	b.open(url + "/auth/admin")
	b.pickUser("acme-dev")
	b.shows("This replica")
	for _, tool := range []string{"echo", "get-env", strings.Repeat("long", 100)} {
		b.call(url+"/everything/mcp", tool)
	}
	b.check(chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS("[name=tenant]"), "globex"), chromedp.SendKeys(chromedp.CSS("[name=roles]"), "developer")))
	b.follow("form .primary")
	b.shows("get-sum", "get-env", "not_allowed")
	b.looksRight("admin")
	if hidden := evaluate[int](b, `Math.max(...[...document.querySelectorAll(".scroll")].map(e => e.scrollWidth - e.clientWidth))`); hidden > 0 {
		b.t.Errorf("a long name pushes %d pixels of a table out of sight", hidden)
	}
}
