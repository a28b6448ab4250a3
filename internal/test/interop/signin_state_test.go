//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"mcp-gateway/internal/account/login/logintest"
	sampleprovider "mcp-gateway/internal/cli/demo/provider"
	"mcp-gateway/internal/test/gatewaytest"
	"mcp-gateway/internal/test/valkeytest"
)

// A fleet is gateway processes that share a file and a provider. Its Site
// speaks to the one that was started last.
type fleet struct {
	*logintest.Site
	t    *testing.T
	file string
}

func newFleet(t *testing.T, settings string) *fleet {
	sso, err := sampleprovider.Start(logintest.ProviderOptions())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sso.Close)
	f := &fleet{&logintest.Site{T: t, URL: logintest.PublicURL, Issuer: sso.URL()}, t, filepath.Join(t.TempDir(), "gateway.yaml")}
	err = os.WriteFile(f.file, []byte(`
version: 1
listen: 127.0.0.1:0
public_url: `+f.URL+`
auth:
  issuers: {url: "`+f.Issuer+`"}
  login: {issuer: "`+f.Issuer+`", client_id: `+logintest.ClientID+`, client_secret: "`+logintest.ClientSecret+`", broker: true}
upstreams: {main: {url: "`+gatewaytest.StartUpstream(t).URL+`"}}
routes: {path: /mcp, upstream: main, allow: {tools: echo}}
`+settings), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func onValkey(server *valkeytest.Server) string {
	return "secret: the-secret-that-all-the-replicas-share\nstore: " + server.URL
}

func (f *fleet) start() *process {
	p := start(f.t, "the gateway", command(f.t, gatewayBinary(f.t), "serve", "--config", f.file))
	f.Address = "http://" + p.awaitAddress(f.t)
	return p
}

func (f *fleet) call(status int, header, value string) {
	f.t.Helper()
	const echo = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`
	f.Do("POST", "/mcp", echo, "Content-Type", "application/json", header, value).Want(f.t, status)
}

func (f *fleet) callWith(status int, tokens logintest.Page) {
	f.t.Helper()
	f.call(status, "Authorization", "Bearer "+tokens.Field("access_token"))
}

func TestSessionsAndGrantsSurviveAKill(t *testing.T) {
	for name, settings := range map[string]string{"bbolt": "state_dir: state", "Valkey": onValkey(valkeytest.Start(t))} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, settings)
			gateway := f.start()
			editor, browser, gone := f.Client("Notebook"), f.SignIn("dev-1"), f.SignIn("dev-1")
			tokens, revoked, oldCookie := editor.Refresh(editor.Tokens("dev-1")), editor.Tokens("dev-1"), gone.Cookie()
			editor.Post("/auth/revoke", "token", revoked.Field("access_token")).Want(t, 200)
			gone.Post("/auth/logout", "").Want(t, 303)
			if err := gateway.cmd.Process.Kill(); err != nil {
				t.Fatal(err)
			}
			<-gateway.exited

			f.start()
			f.call(200, "Cookie", browser.Cookie())
			f.callWith(200, tokens)
			f.callWith(200, editor.Refresh(tokens))
			browser.Get("/").Want(t, 200, "Notebook")
			f.call(401, "Cookie", oldCookie)
			f.callWith(401, revoked)
		})
	}
}

func TestASignInBegunOnOneReplicaFinishesOnAnother(t *testing.T) {
	server := valkeytest.Start(t)
	f := newFleet(t, onValkey(server))
	f.start()
	other := *f.Site
	f.start()
	swap := func() { f.Address, other.Address = other.Address, f.Address }

	browser, editor := f.Browser(), f.Client("Notebook")
	callback := browser.AtProvider(browser.Get("/auth/login"), "dev-1")
	swap()
	browser.Get(callback).Want(t, 303)
	consent := browser.Get(editor.Request())
	swap()
	f.call(200, "Cookie", browser.Cookie())
	callback = browser.AtProvider(browser.Allow(consent), "dev-1")
	swap()
	code := browser.Get(callback).Param("code")
	swap()
	first := editor.Redeem(code).Want(t, 200)

	// The provider takes each refresh token once, so only one replica may ask it.
	var answers [8]logintest.Page
	var processes sync.WaitGroup
	for i := range answers {
		through := logintest.Client{Site: []*logintest.Site{f.Site, &other}[i%2], ID: editor.ID}
		processes.Go(func() { answers[i] = through.Refresh(first) })
	}
	processes.Wait()
	for _, tokens := range answers {
		f.callWith(200, tokens.Want(t, 200))
	}

	server.Stop()
	f.callWith(503, first)
	f.call(503, "Cookie", browser.Cookie())
	server.Restart()
	f.callWith(200, first)
	browser.Post("/auth/clients/revoke", logintest.Form("client", browser.Get("/").Input("client"))).Want(t, 303)
	swap()
	f.callWith(401, first)
}
