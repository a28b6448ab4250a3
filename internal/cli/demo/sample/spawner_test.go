package sample_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"mcp-gateway/internal/cli/demo/sample"
)

func TestSpawnerToolsWorkOnTheSimulatedCluster(t *testing.T) {
	const ns, spec = `"namespace":"team-acme"`, `{"containers":[{"name":"c","image":"img:1","command":["sh"]}]}`
	run(t, dial(t, sample.NewSpawner(sample.SpawnerOptions{})),
		step{"create_template", `{` + ns + `,"name":"go","spec":` + spec + `}`, `"version":1`},
		step{"create_template", `{"namespace":"a b","name":"go","spec":` + spec + `}`, "error: lower-case"},
		step{"spawn_workspace", `{` + ns + `,"id":"w","templateRef":"team-acme/go","undeclared":1}`, `"ws-guest-w"`},
		step{"spawn_workspace", `{` + ns + `,"id":"w","templateRef":"team-acme/go"}`, "error: in use"},
		step{"spawn_workspace", `{` + ns + `,"id":"x"}`, "error: templateRef or spec"},
		step{"spawn_workspace", `{` + ns + `,"id":"x","templateRef":"team-acme/checkout"}`, "error: needs GIT_REPO_URL"},
		step{"spawn_workspace", `{` + ns + `,"id":"x","templateRef":"node"}`, "error: not found"},
		step{"update_template", `{` + ns + `,"name":"go","description":"new"}`, `"version":2`},
		step{"upgrade_workspace", `{` + ns + `,"id":"w"}`, `"upgraded":true`},
		step{"upgrade_all_workspaces", `{` + ns + `}`, `["storefront"]`},
		step{"get_workspace", `{` + ns + `,"id":"w"}`, `"templateVersion":2`},
		step{"get_workspace_events", `{` + ns + `,"id":"w"}`, "Started"},
		step{"stop_workspace", `{` + ns + `,"id":"storefront"}`, "Terminating"},
		step{"get_workspace", `{` + ns + `,"id":"storefront"}`, "error: not found"},
		step{"list_workspaces", `{}`, `{"workspaces":[]}`},
		step{"create_pod_from_template", `{` + ns + `,"name":"p","templateRef":"pod-template://team-acme/go"}`, "img:1"},
		step{"patch_pod", `{` + ns + `,"name":"p","patch":{"spec":{"hostPID":true}}}`, `"hostPID":true`},
		step{"get_pod", `{` + ns + `,"name":"p"}`, "img:1"},
		step{"get_pod_logs", `{` + ns + `,"name":"p"}`, "ready"},
		step{"delete_pod", `{` + ns + `,"name":"p"}`, "deleted"},
		step{"get_pod", `{` + ns + `,"name":"p"}`, "error: not found"},
		step{"create_pod", `{"name":"q","containers":[{"name":"c"}]}`, `"namespace":"nogoo9"`},
		step{"list_pods", `{}`, `"podName":"q"`},
		step{"list_templates", `{` + ns + `}`, `"new"`},
		step{"delete_template", `{` + ns + `,"name":"go"}`, "deleted"},
		step{"get_template", `{` + ns + `,"name":"go"}`, "error: not found"},
		step{"list_namespaces", `{}`, "team-globex"},
		step{"list_registry_images", `{"repository":"acme/node"}`, `["registry.example/acme/node:2"]`},
		step{"current_namespace", `{}`, "nogoo9"},
		step{"check_permissions", `{}`, "create"},
		step{"get_capabilities", `{}`, `"subject":"guest"`},
	)
}

// guarded is a spawner with authentication on, and the key that it trusts.
type guarded struct {
	t       *testing.T
	url     string
	key     *ecdsa.PrivateKey
	kid     atomic.Value
	elapsed atomic.Int64
}

func newGuarded(t *testing.T, sessions bool) *guarded {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	g := &guarded{t: t, key: key}
	g.kid.Store("first")
	keys := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: g.kid.Load().(string)}}})
	}))
	began := time.Now()
	g.url = serve(t, sample.NewSpawner(sample.SpawnerOptions{
		JWKSURL: keys, Audience: "spawner", Sessions: sessions,
		Now: func() time.Time { return began.Add(time.Duration(g.elapsed.Load())) },
	}))
	return g
}

func (g *guarded) bearer(changes jwt.MapClaims) string {
	claims := jwt.MapClaims{
		"sub": "dev-1", "aud": "spawner", "exp": time.Now().Add(time.Hour).Unix(),
		"scope": "nogoo9:read nogoo9:write", "realm_access": roles("viewer", "user"),
	}
	maps.Copy(claims, changes)
	token := jwt.NewWithClaims(jwt.SigningMethodES256, claims)
	token.Header["kid"] = g.kid.Load()
	signed, err := token.SignedString(g.key)
	check(g.t, err)
	return "Bearer " + signed
}

func roles(names ...string) map[string][]string { return map[string][]string{"roles": names} }

func TestSpawnerRefusesTokensThatAreNotForIt(t *testing.T) {
	g := newGuarded(t, false)
	for name, header := range map[string]string{
		"none":      "",
		"audience":  g.bearer(jwt.MapClaims{"aud": "other"}),
		"expired":   g.bearer(jwt.MapClaims{"exp": 1}),
		"no expiry": g.bearer(jwt.MapClaims{"exp": nil}),
		"other key": newGuarded(t, false).bearer(nil),
	} {
		if got := post(t, g.url, ping, "Authorization", header).StatusCode; got != http.StatusUnauthorized {
			t.Errorf("%s: got %d", name, got)
		}
	}
}

func TestSpawnerAdminsNeedTheRoleAndTheScope(t *testing.T) {
	g := newGuarded(t, false)
	for _, c := range []struct {
		scope, role string
		admin       bool
	}{
		{"nogoo9:read nogoo9:admin", "admin", true},
		{"nogoo9:read nogoo9:admin", "viewer", false},
		{"nogoo9:read", "admin", false},
		{"", "admin", true},
	} {
		bearer := g.bearer(jwt.MapClaims{"scope": c.scope, "realm_access": roles(c.role)})
		got := post(t, g.url, toolCall("list_workspaces", `{"namespace":"team-acme"}`), "Authorization", bearer).body
		if strings.Contains(got, "isError") || strings.Contains(got, "storefront") != c.admin {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	viewer := g.bearer(jwt.MapClaims{"realm_access": roles("viewer")})
	if got := post(t, g.url, toolCall("spawn_workspace", `{"id":"w","templateRef":"operator"}`), "Authorization", viewer).body; !strings.Contains(got, "forbidden") {
		t.Errorf("a viewer got %s", got)
	}
}

func TestSpawnerLearnsANewKeyOnlyAfterFiveMinutes(t *testing.T) {
	g := newGuarded(t, false)
	status := func() int { return post(t, g.url, ping, "Authorization", g.bearer(nil)).StatusCode }
	first := status()
	g.kid.Store("second")
	early := status()
	g.elapsed.Add(int64(5 * time.Minute))
	if got := [3]int{first, early, status()}; got != [3]int{200, 401, 200} {
		t.Errorf("got %v", got)
	}
}

func TestSpawnerReadsTheCallerOfEachRequestInASession(t *testing.T) {
	g := newGuarded(t, true)
	session := post(t, g.url, initialize, "Authorization", g.bearer(nil)).Header.Get("Mcp-Session-Id")
	got := post(t, g.url, toolCall("get_capabilities", `{}`), "Mcp-Session-Id", session, "Authorization", g.bearer(jwt.MapClaims{"sub": "dev-2"}))
	if !strings.Contains(got.body, `"subject":"dev-2"`) {
		t.Errorf("got %s", got.body)
	}
}
