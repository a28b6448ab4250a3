//go:build interop && linux

package interop

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	glewlwydURL    = "http://127.0.0.1:4593"
	glewlwydSecret = "OIDC_CLIENT_SECRET=the-secret-of-the-gateways-client"
	// glewlwydPassword is the one that a new database gives admin. The tests' users have it too.
	glewlwydPassword = "password"
)

// A glewlwyd is Debian's Glewlwyd, set up by docs/glewlwyd.md.
type glewlwyd struct {
	host            host
	program, config string
	server          *process
	settings        string // the gateway's
}

// installedFile follows the links to a program on PATH.
func installedFile(t *testing.T, program string) string {
	t.Helper()
	file, err := exec.LookPath(program)
	if err == nil {
		file, err = filepath.EvalSymlinks(file)
	}
	if err != nil {
		t.Fatalf("%v; docs/development.md lists what these tests need", err)
	}
	return file
}

func startGlewlwyd(t *testing.T) *glewlwyd {
	t.Helper()
	dir := t.TempDir()
	g := &glewlwyd{host: newHost(t, "glewlwyd"), program: installedFile(t, "glewlwyd"), config: filepath.Join(dir, "glewlwyd.conf")}
	usr, database := filepath.Dir(filepath.Dir(g.program)), filepath.Join(dir, "glewlwyd.db")

	create := command(t, "sqlite3", "-bail", database)
	create.Stdin = strings.NewReader("BEGIN;\n" + fileText(t, usr+"/share/dbconfig-common/data/glewlwyd/install/sqlite3") + "\nCOMMIT;")
	mustRun(t, create)
	// These are Debian's own settings, but for the URL, the paths and the log.
	putFile(t, g.config, strings.NewReplacer(
		"_G_EXTRNAL_URL_", glewlwydURL,
		`"/usr/lib/`, `"`+usr+"/lib/",
		`log_mode="file"`, `log_mode="console"`,
		`@include "/etc/glewlwyd/glewlwyd-db.conf"`, fmt.Sprintf(`database = {type = "sqlite3"; path = %q;};`, database),
	).Replace(fileText(t, usr+"/share/glewlwyd/templates/glewlwyd-debian.conf.properties")))
	g.start(t)

	page := readRecipe(t, "glewlwyd.md")
	mustRun(t, page.shell(t, g.host, "GLEWLWYD_URL="+glewlwydURL, "ADMIN_PASSWORD="+glewlwydPassword, "PUBLIC_URL="+recipeURL, glewlwydSecret))
	g.settings = page.settings(t, glewlwydURL)
	return g
}

func (g *glewlwyd) start(t *testing.T) {
	t.Helper()
	g.server = start(t, "Glewlwyd", g.host.command(t, g.program, "--config-file", g.config))
	g.server.awaitOutput(t, "Glewlwyd started")
}

// session returns a browser that is signed in to Glewlwyd. Debian ships no login
// page, so the tests make the API calls that the page would make.
func (g *glewlwyd) session(t *testing.T, username string) userAgent {
	t.Helper()
	user := newUserAgent(t, g.host)
	user.api(http.MethodPost, glewlwydURL+"/api/auth", map[string]string{"username": username, "password": glewlwydPassword}, nil)
	return user
}

func glewlwydUser(username string) map[string]any {
	return map[string]any{
		"username": username, "password": glewlwydPassword, "email": username + "@corp.example",
		"scope": []string{"openid", "g_profile"}, "enabled": true,
	}
}

func (g *glewlwyd) newUser(t *testing.T, username string) userAgent {
	t.Helper()
	g.session(t, "admin").api(http.MethodPost, glewlwydURL+"/api/user", glewlwydUser(username), nil)
	return g.session(t, username)
}

func (g *glewlwyd) authorize(s *recipeSite, user userAgent) *brokerClient {
	user.t.Helper()
	return s.authorize(user, func(login webPage) webPage {
		query := login.url.Query()
		user.api(http.MethodPut, glewlwydURL+"/api/auth/grant/"+query.Get("client_id"), map[string]string{"scope": query.Get("scope")}, nil)
		return user.get(query.Get("callback_url") + "&g_continue")
	})
}

func TestGlewlwyd(t *testing.T) {
	g := startGlewlwyd(t)
	newSite := func(t *testing.T) *recipeSite { return startRecipeSite(t, g.host, g.settings, glewlwydSecret) }

	t.Run("ClientSignsInAndRefreshesWithTheRolesOfItsEmail", func(t *testing.T) {
		client := g.authorize(newSite(t), g.newUser(t, "dev"))
		// Glewlwyd sends no new refresh token, so the second round shows that the gateway kept the old one.
		for range 2 {
			client.can("deploy", "default")
			client.refreshes()
		}
		client.can("deploy", "default")
	})

	t.Run("PortalNamesTheUser", func(t *testing.T) {
		newSite(t)
		user := g.newUser(t, "visitor")
		user.api(http.MethodPut, glewlwydURL+"/api/auth/grant/mcp-gateway", map[string]string{"scope": "openid"}, nil)
		portal := user.get(user.get(recipeURL+"/auth/login").url.Query().Get("callback_url") + "&g_continue")
		if !strings.Contains(portal.body, "visitor@corp.example") || !strings.Contains(portal.body, recipeRoute) {
			t.Errorf("the sign-in ended at %s (%d):\n%s", portal.url, portal.status, portal.body)
		}
	})

	t.Run("UserCannotTakeARoleByEditingTheirProfile", func(t *testing.T) {
		user := g.newUser(t, "climber")
		user.api(http.MethodPut, glewlwydURL+"/api/profile", map[string]any{"name": "x", "email": "dev@corp.example", "roles": []string{"developer"}}, nil)
		client := g.authorize(newSite(t), user)
		client.can("read", "default")
		client.cannot("deploy", "default", http.StatusOK)
	})

	t.Run("RevokedRefreshTokenEndsTheGrant", func(t *testing.T) {
		user := g.newUser(t, "revoker")
		client := g.authorize(newSite(t), user)
		client.refreshes()
		user.api(http.MethodDelete, glewlwydURL+"/api/oidc/token/", nil, nil)
		client.endsAtRefresh()
		client.site.gateway.awaitOutput(t, `token endpoint answered 400 \\"\\"`) // with no OAuth error code
	})

	t.Run("DisabledUserGoesOnUntilDeleted", func(t *testing.T) {
		client, admin := g.authorize(newSite(t), g.newUser(t, "leaver")), g.session(t, "admin")
		disabled := glewlwydUser("leaver")
		disabled["enabled"] = false
		admin.api(http.MethodPut, glewlwydURL+"/api/user/leaver", disabled, nil)
		client.refreshes()
		admin.api(http.MethodDelete, glewlwydURL+"/api/user/leaver", nil, nil)
		client.endsAtRefresh()
	})

	t.Run("WrongClientSecretEndsTheGrant", func(t *testing.T) {
		client := g.authorize(newSite(t), g.newUser(t, "unlucky"))
		client.site.restartGateway(t, "OIDC_CLIENT_SECRET=wrong")
		client.can("read", "default")
		client.endsAtRefresh()
	})

	// This one is last, since the Glewlwyd that it starts ends with it.
	t.Run("OutageKeepsTheGrant", func(t *testing.T) {
		client := g.authorize(newSite(t), g.newUser(t, "patient"))
		_ = g.server.stop() // how it ends does not matter
		client.refreshFails(http.StatusServiceUnavailable)
		g.start(t)
		client.refreshes()
		client.can("read", "default")
	})
}
