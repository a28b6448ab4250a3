//go:build interop && linux

package interop

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/oauth2"
)

const (
	keycloakURL   = "http://127.0.0.1:8080"
	keycloakRealm = "corp"
	// keycloakPassword is the administrator's and every user's.
	keycloakPassword = "password"
)

// A keycloak is a real Keycloak with one realm, set up by docs/keycloak.md.
type keycloak struct {
	host       host
	page       recipe
	bin        string   // the folder of kc.sh and kcadm.sh
	java       []string // the environment of those scripts
	home       string   // where kcadm.sh keeps its login
	adminToken oauth2.TokenSource
	secret     string // OIDC_CLIENT_SECRET=VALUE
}

// startKeycloak starts Keycloak on a database in memory, and runs the recipe's first section.
func startKeycloak(t *testing.T) *keycloak {
	t.Helper()
	k := &keycloak{host: newHost(t, "keycloak"), page: readRecipe(t, "keycloak.md"), bin: filepath.Dir(installedFile(t, "kc.sh")), home: t.TempDir()}
	// Java's optimising compiler costs more than it saves in so short a run.
	const quickStart = "-XX:TieredStopAtLevel=1"
	k.java = []string{
		"PATH=" + k.bin + ":/usr/bin:/bin", "JAVA=" + installedFile(t, "java"),
		"JAVA_OPTS_APPEND=" + quickStart, "KC_OPTS=" + quickStart + " -Duser.home=" + k.home,
	}
	cmd := k.host.command(t, k.bin+"/kc.sh", "start", "--optimized", "--cache=local",
		"--http-enabled=true", "--http-host=127.0.0.1", "--hostname="+keycloakURL)
	cmd.Env = append(append(cmd.Env, k.java...), "KC_BOOTSTRAP_ADMIN_USERNAME=admin", "KC_BOOTSTRAP_ADMIN_PASSWORD="+keycloakPassword)
	start(t, "Keycloak", cmd).awaitOutputWithin(t, 2*runLimit, `(?s)Created temporary admin user.*Listening on|Listening on.*Created temporary admin user`)

	login := k.host.command(t, k.bin+"/kcadm.sh", "config", "credentials", "--server", keycloakURL, "--realm", "master", "--user", "admin", "--password", keycloakPassword)
	login.Env = append(login.Env, k.java...)
	mustRun(t, login)

	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, k.host.loopbackClient(t))
	config := oauth2.Config{ClientID: "admin-cli", Endpoint: oauth2.Endpoint{
		TokenURL: keycloakURL + "/realms/master/protocol/openid-connect/token", AuthStyle: oauth2.AuthStyleInParams,
	}}
	token, err := config.PasswordCredentialsToken(ctx, "admin", keycloakPassword)
	if err != nil {
		t.Fatalf("signing in as Keycloak's administrator: %v", err)
	}
	k.adminToken = config.TokenSource(ctx, token)

	// The realm is what a company would have before it follows the recipe.
	newUserAgent(t, k.host).api(http.MethodPost, keycloakURL+"/admin/realms", map[string]any{
		"realm": keycloakRealm, "enabled": true,
		"roles":  map[string]any{"realm": []any{map[string]string{"name": "developer"}}},
		"groups": []any{map[string]string{"name": "contractors"}},
	}, nil, "Authorization", "Bearer "+token.AccessToken)
	// That token is older than the realm, so it has no rights there.
	k.adminToken = config.TokenSource(ctx, &oauth2.Token{RefreshToken: token.RefreshToken})
	k.secret = "OIDC_CLIENT_SECRET=" + strings.TrimSpace(k.follow(t, "Create the client"))
	return k
}

// follow runs the commands of one section of the recipe, and returns what they print.
func (k *keycloak) follow(t *testing.T, heading string) string {
	t.Helper()
	return mustRun(t, k.page.section(t, heading).shell(t, k.host, append([]string{"REALM=" + keycloakRealm, "PUBLIC_URL=" + recipeURL}, k.java...)...))
}

// settings returns the YAML of one section of the recipe.
func (k *keycloak) settings(t *testing.T, heading string) string {
	t.Helper()
	return k.page.section(t, heading).settings(t, keycloakURL)
}

func (k *keycloak) startSite(t *testing.T, settings string) *recipeSite {
	t.Helper()
	return startRecipeSite(t, k.host, settings, "REALM="+keycloakRealm, k.secret)
}

// admin calls the realm's admin API, as [userAgent.api] does.
func (k *keycloak) admin(t *testing.T, method, resource string, in, out any) webPage {
	t.Helper()
	token, err := k.adminToken.Token()
	if err != nil {
		t.Fatalf("refreshing the administrator's token: %v", err)
	}
	return newUserAgent(t, k.host).api(method, keycloakURL+"/admin/realms/"+keycloakRealm+resource, in, out, "Authorization", "Bearer "+token.AccessToken)
}

// find returns the object in one of the admin API's lists whose key has that value.
func (k *keycloak) find(t *testing.T, list, key, value string) map[string]any {
	t.Helper()
	var objects []map[string]any
	k.admin(t, http.MethodGet, list, nil, &objects)
	for _, object := range objects {
		if object[key] == value {
			return object
		}
	}
	t.Fatalf("%s has no %s %q: %v", list, key, value, objects)
	return nil
}

// id is [keycloak.find] for the object's id alone.
func (k *keycloak) id(t *testing.T, list, key, value string) string {
	t.Helper()
	id, _ := k.find(t, list, key, value)["id"].(string)
	return id
}

// A keycloakUser is an account in the realm, and its owner's browser.
type keycloakUser struct {
	userAgent
	keycloak  *keycloak
	name, id  string
	passwords int // how often Keycloak has asked for the password
}

func (k *keycloak) newUser(t *testing.T, name string) *keycloakUser {
	t.Helper()
	created := k.admin(t, http.MethodPost, "/users", map[string]any{
		"username": name, "enabled": true, "firstName": name, "lastName": "Test", "email": name + "@corp.example", "emailVerified": true,
		"credentials": []any{map[string]string{"type": "password", "value": keycloakPassword}},
	}, nil)
	return &keycloakUser{userAgent: newUserAgent(t, k.host), keycloak: k, name: name, id: path.Base(created.header.Get("Location"))}
}

// admin has the administrator change the user, or something under the user.
func (u *keycloakUser) admin(method, resource string, in any) {
	u.t.Helper()
	u.keycloak.admin(u.t, method, "/users/"+u.id+resource, in, nil)
}

// role grants a realm role with POST, and takes it away with DELETE.
func (u *keycloakUser) role(method, name string) {
	u.t.Helper()
	u.admin(method, "/role-mappings/realm", []any{u.keycloak.find(u.t, "/roles", "name", name)})
}

func (u *keycloakUser) members(alias string) string {
	u.t.Helper()
	return "/organizations/" + u.keycloak.id(u.t, "/organizations", "alias", alias) + "/members"
}

func (u *keycloakUser) join(alias string) {
	u.t.Helper()
	u.keycloak.admin(u.t, http.MethodPost, u.members(alias), u.id, nil)
}

func (u *keycloakUser) leave(alias string) {
	u.t.Helper()
	u.keycloak.admin(u.t, http.MethodDelete, u.members(alias)+"/"+u.id, nil, nil)
}

// logIn fills in whichever of Keycloak's forms it is shown. A realm with
// organisations asks for the name and the password on two pages.
func (u *keycloakUser) logIn(page webPage) webPage {
	u.t.Helper()
	for _, field := range []string{"username", "password"} {
		if !page.asksFor(field) {
			continue
		}
		if page.asksFor("password") {
			u.passwords++
		}
		page = u.submit(page, field, map[string]string{"username": u.name, "password": keycloakPassword})
	}
	return page
}

func (u *keycloakUser) authorize(s *recipeSite) *brokerClient {
	u.t.Helper()
	return s.authorize(u.userAgent, u.logIn)
}

// signInClaudeCode takes the user's steps in b, for the server that claude knows by that name and URL.
func (u *keycloakUser) signInClaudeCode(claude claudeCode, b browser, server, url string) {
	u.t.Helper()
	login, link := claude.startLogin(server)
	b.open(link)
	b.shows("Claude Code", url)
	b.follow(allowButton)
	b.fill("#username", u.name)
	b.fill("#password", keycloakPassword)
	b.follow("#kc-login")
	login.awaitSuccess(u.t)
}

// TestKeycloak shares one Keycloak among its parts, since a start is slow.
// Each part has users of its own.
func TestKeycloak(t *testing.T) {
	k := startKeycloak(t)
	t.Run("ClaudeCodeSignsInAndIsRevoked", k.testClaudeCode)
	t.Run("Tutorial", k.testTutorial)
	t.Run("RolesAndGroupsFollowEachRefresh", k.testRolesAndGroups)
	t.Run("TokenExchange", k.testExchange)
	t.Run("Revocation", k.testRevocation)
	t.Run("RefreshTokensThatWorkOnce", k.testRotation)
	t.Run("WrongClientSecretKeepsTheGrant", k.testWrongSecret)
	t.Run("SingleSignOnSurvives", k.testSingleSignOn)
	t.Run("OfflineAccessEndsSingleSignOn", k.testOfflineAccess)
	t.Run("PersonalTokens", k.testPersonalTokens)
	// This one is last, since organisations change the realm's login pages.
	t.Run("OrganisationsAreTenants", k.testOrganisations)
}

func (k *keycloak) testClaudeCode(t *testing.T) {
	k.startSite(t, k.settings(t, "Create the client"))
	user, b, claude := k.newUser(t, "editor"), k.host.startBrowser(t), newClaudeCode(t, k.host)
	claude.mcp("add", "--transport", "http", "notes", recipeRoute)
	claude.lists("notes", "Needs authentication")

	user.signInClaudeCode(claude, b, "notes", recipeRoute)
	claude.lists("notes", "Connected")

	// The browser still has its session at Keycloak, so the portal needs no password.
	b.open(recipeURL + "/auth/login")
	b.shows("editor@corp.example", "Claude Code")
	b.follow(`button[name="client"]`)
	claude.lists("notes", "Needs authentication")
}

func (k *keycloak) testRolesAndGroups(t *testing.T) {
	user := k.newUser(t, "mover")
	contractors := "/groups/" + k.id(t, "/groups", "name", "contractors")
	user.role(http.MethodPost, "developer")
	user.admin(http.MethodPut, contractors, nil)
	client := user.authorize(k.startSite(t, k.settings(t, "Create the client")))
	client.can("deploy", "default")
	client.cannot("export", "default", http.StatusOK)

	user.role(http.MethodDelete, "developer")
	user.admin(http.MethodDelete, contractors, nil)
	client.refreshes()
	client.cannot("deploy", "default", http.StatusOK)
	client.can("export", "default")

	user.role(http.MethodPost, "developer")
	user.admin(http.MethodPut, contractors, nil)
	client.refreshes()
	client.can("deploy", "default")
	client.cannot("export", "default", http.StatusOK)
}

func (k *keycloak) testRevocation(t *testing.T) {
	site := k.startSite(t, k.settings(t, "Create the client"))
	bystander := k.newUser(t, "bystander").authorize(site)
	for name, revoke := range map[string]func(*keycloakUser){
		"SignedOut": func(u *keycloakUser) { u.admin(http.MethodPost, "/logout", nil) },
		"Disabled":  func(u *keycloakUser) { u.admin(http.MethodPut, "", map[string]bool{"enabled": false}) },
		"Deleted":   func(u *keycloakUser) { u.admin(http.MethodDelete, "", nil) },
	} {
		t.Run(name, func(t *testing.T) {
			user := k.newUser(t, strings.ToLower(name))
			client := user.authorize(site)
			client.refreshes()
			client.can("read", "default")
			revoke(user)
			client.endsAtRefresh()
		})
	}
	bystander.refreshes()
	bystander.can("read", "default")
}

func (k *keycloak) testRotation(t *testing.T) {
	k.admin(t, http.MethodPut, "", map[string]bool{"revokeRefreshToken": true}, nil)
	t.Cleanup(func() { k.admin(t, http.MethodPut, "", map[string]bool{"revokeRefreshToken": false}, nil) })
	site, user := k.startSite(t, k.settings(t, "Create the client")), k.newUser(t, "rotator")
	// Both grants belong to one session at Keycloak.
	clients := []*brokerClient{user.authorize(site), user.authorize(site)}
	for range 3 {
		for _, client := range clients {
			client.refreshes()
			client.can("read", "default")
		}
	}
}

func (k *keycloak) testWrongSecret(t *testing.T) {
	client := k.newUser(t, "unlucky").authorize(k.startSite(t, k.settings(t, "Create the client")))
	client.site.restartGateway(t, "REALM="+keycloakRealm, "OIDC_CLIENT_SECRET=wrong")
	client.refreshFails(http.StatusServiceUnavailable)
	client.site.restartGateway(t, "REALM="+keycloakRealm, k.secret)
	client.refreshes()
	client.can("read", "default")
}

func (k *keycloak) testSingleSignOn(t *testing.T) {
	site, user := k.startSite(t, k.settings(t, "Create the client")), k.newUser(t, "online")
	user.authorize(site).refreshes()
	user.authorize(site).can("read", "default")
	if user.passwords != 1 {
		t.Errorf("two sign-ins asked for the password %d times, want once", user.passwords)
	}
}

// testOfflineAccess holds the recipe's reason for leaving that scope out, and
// what it says of those who ask for it anyway.
func (k *keycloak) testOfflineAccess(t *testing.T) {
	defaultScopes := replaceRequired(t, k.settings(t, "Create the client"), "scopes: [email, profile]", "")
	site, user := k.startSite(t, defaultScopes), k.newUser(t, "offline")
	client := user.authorize(site)
	user.authorize(site)
	if user.passwords != 2 {
		t.Errorf("two sign-ins asked for the password %d times, but the recipe says that each does", user.passwords)
	}
	client.refreshes()
	client.can("read", "default")
	user.admin(http.MethodDelete, "/consents/mcp-gateway", nil)
	client.endsAtRefresh()

	// This grant comes from a session that the browser already had, and outlives it.
	user = k.newUser(t, "lingerer")
	site.stopGateway(t)
	user.authorize(k.startSite(t, k.settings(t, "Create the client"))).site.stopGateway(t)
	client = user.authorize(k.startSite(t, defaultScopes))
	k.admin(t, http.MethodDelete, "/sessions/"+k.id(t, "/users/"+user.id+"/sessions", "username", user.name), nil, nil)
	client.refreshes()
	client.can("read", "default")
}

func (k *keycloak) testOrganisations(t *testing.T) {
	k.follow(t, "Organisations as tenants")
	k.admin(t, http.MethodPost, "/organizations", map[string]string{"name": "Globex", "alias": "globex"}, nil)
	site := k.startSite(t, k.settings(t, "Organisations as tenants"))

	// run requires Keycloak's claim to begin with opening, and then follows a user through both organisations.
	run := func(t *testing.T, name, opening string) {
		user := k.newUser(t, name)
		user.join("acme")
		if claim := k.organisationClaim(t, user); !strings.HasPrefix(claim, opening) {
			t.Fatalf("the claim is %s, want it to begin with %s", claim, opening)
		}
		client := user.authorize(site)
		client.can("read", "acme")
		for _, other := range []string{"globex", "id", "default", k.id(t, "/organizations", "alias", "acme")} {
			client.cannot("read", other, http.StatusForbidden)
		}

		// A sign-in with one organisation is bound to it.
		user.join("globex")
		client.refreshes()
		client.cannot("read", "globex", http.StatusForbidden)

		user.userAgent = newUserAgent(t, k.host) // another browser, and so another session at Keycloak
		both := site.authorize(user.userAgent, func(page webPage) webPage {
			return user.submit(user.logIn(page), "tenant", map[string]string{"tenant": "globex"})
		})
		both.can("read", "acme")
		both.can("read", "globex")
		if answer := both.call("read", ""); !strings.Contains(answer.body, "read as globex") {
			t.Errorf("a call that names no tenant got %d %s, want the chosen one", answer.status, answer.body)
		}

		user.leave("acme")
		client.endsAtRefresh()
		both.refreshes()
		both.cannot("read", "acme", http.StatusForbidden)
		both.can("read", "globex")

		user.leave("globex")
		both.refreshes()
		both.cannot("read", "globex", http.StatusForbidden)
	}
	t.Run("List", func(t *testing.T) { run(t, "listed", `["acme"]`) })

	mappers := "/client-scopes/" + k.id(t, "/client-scopes", "name", "organization") + "/protocol-mappers/models"
	mapper := k.find(t, mappers, "name", "organization")
	mapper["config"].(map[string]any)["addOrganizationId"] = "true"
	k.admin(t, http.MethodPut, mappers+"/"+mapper["id"].(string), mapper, nil)
	t.Run("Map", func(t *testing.T) { run(t, "mapped", `{"acme":{"id":`) })

	t.Run("None", func(t *testing.T) {
		outsider := k.newUser(t, "outsider")
		_, last := site.beginAuthorizing(recipeRoute, outsider.userAgent, outsider.logIn, oauth2.GenerateVerifier())
		if last.status != http.StatusForbidden || !strings.Contains(last.body, "you belong to no tenant") || strings.Contains(last.body, "mcpb1_") {
			t.Errorf("the sign-in ended in %d %s, want a page that refuses it", last.status, last.body)
		}
	})
}

// organisationClaim returns the JSON that Keycloak would put in the user's ID token.
func (k *keycloak) organisationClaim(t *testing.T, user *keycloakUser) string {
	t.Helper()
	var token struct {
		Organization json.RawMessage `json:"organization"`
	}
	client := "/clients/" + k.id(t, "/clients", "clientId", "mcp-gateway")
	k.admin(t, http.MethodGet, client+"/evaluate-scopes/generate-example-id-token?scope=openid+organization:*&userId="+user.id, nil, &token)
	return string(token.Organization)
}
