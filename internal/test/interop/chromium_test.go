//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// A browser is a headless Chromium with an empty profile, which can reach only loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; docs/development.md lists what these tests need", err)
	}
	// chromedp's defaults turn off sync and background networking, and, for root alone, the sandbox.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(startLimit),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(options, more...)...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func (b browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("Chromium: %v", err)
	}
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	b.check(err)
	return value
}

func (b browser) open(url string) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

// follow clicks a link or a button, and returns the status of the page that it leads to.
func (b browser) follow(selector string) int {
	b.t.Helper()
	if !evaluate[bool](b, fmt.Sprintf("!!document.querySelector(%q)", selector)) {
		b.t.Fatalf("there is no %s on this page:\n%s", selector, b.text())
	}
	response, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(selector)))
	b.check(err)
	return int(response.Status)
}

// fill types text into a field.
func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS(selector), text)))
}

// tick clicks a checkbox or a radio button.
func (b browser) tick(selector string) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(selector))))
}

// pickUser is the step at the provider.
func (b browser) pickUser(subject string) int {
	b.t.Helper()
	return b.follow(fmt.Sprintf("[data-subject=%q]", subject))
}

// signIn goes from the welcome page to the portal.
func (b browser) signIn(gatewayURL, subject string) {
	b.t.Helper()
	b.open(gatewayURL)
	b.follow(`a[href$="/auth/login"]`)
	b.pickUser(subject)
}

func (b browser) text() string {
	b.t.Helper()
	return evaluate[string](b, "document.body.innerText")
}

// shows requires each of texts on the page.
func (b browser) shows(texts ...string) {
	b.t.Helper()
	page := b.text()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			b.t.Fatalf("want %q on this page:\n%s", text, page)
		}
	}
}

func (b browser) lacks(text string) {
	b.t.Helper()
	if page := b.text(); strings.Contains(page, text) {
		b.t.Errorf("want no %q on this page:\n%s", text, page)
	}
}

// cookies returns those that would be sent to url.
func (b browser) cookies(url string) []*network.Cookie {
	b.t.Helper()
	result, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{URLs: []string{url}})
	b.check(err)
	return result.Cookies
}

// looksRight requires that the content policy lets the page's style apply, and
// that the page fits the screen, in light, in dark and on a phone. It saves a
// picture of each if MCP_GATEWAY_SCREENSHOTS names a folder.
func (b browser) looksRight(name string) {
	b.t.Helper()
	backgrounds := map[string]bool{}
	for _, view := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 360, 640}, {"dark", "dark", 1000, 640}, {"light", "light", 1000, 640}} {
		b.check(chromedp.Do(b.ctx, chromedp.EmulateViewport(view.width, view.height)))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
		})
		b.check(err)
		backgrounds[evaluate[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		if width := evaluate[int64](b, "document.documentElement.scrollWidth"); width > view.width {
			b.t.Errorf("%s is %d pixels wide on a screen of %d", name, width, view.width)
		}
		if folder := os.Getenv("MCP_GATEWAY_SCREENSHOTS"); folder != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.check(err)
			b.check(os.WriteFile(filepath.Join(folder, name+"-"+view.name+".png"), picture, 0o600)) //nolint:gosec // the developer's own folder
		}
	}
	if len(backgrounds) != 2 {
		b.t.Errorf("%s has the backgrounds %v, want one for light and one for dark", name, backgrounds)
	}
}
