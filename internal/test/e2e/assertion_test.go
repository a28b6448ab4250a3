package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func publishedKeys(t *testing.T, g *gt.Gateway) (keys jose.JSONWebKeySet) {
	t.Helper()
	answer := g.Anonymous(t).At("/.well-known/jwks.json").Do(http.MethodGet, "").Want(t, 200, 0)
	lacks(t, answer.Body, `"d"`)
	if err := json.Unmarshal([]byte(answer.Body), &keys); err != nil {
		t.Fatal(err)
	}
	return keys
}

func verify(keys jose.JSONWebKeySet, assertion string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(assertion, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return nil, err
	}
	return signed.Verify(keys)
}

// verified returns the claims of an assertion that g's published keys verify.
func verified(t *testing.T, g *gt.Gateway, assertion string) gt.JSON {
	t.Helper()
	claims, err := verify(publishedKeys(t, g), assertion)
	if err != nil {
		t.Fatal(err)
	}
	return gt.JSON(claims)
}

func assertionOf(t *testing.T, g *gt.Gateway, c gt.Client) string {
	t.Helper()
	c.Post(ping).OK(t)
	return g.Upstream.One(t).Header.Get("X-Auth-Assertion")
}

func TestAnAssertionVouchesForTheCaller(t *testing.T) {
	g, _ := startWithClock(t, withUpstream(`url: "${UPSTREAM}", assertion: {}`))
	claims := verified(t, g, assertionOf(t, g, g.Caller(t, "dev-1", "acme", "developer").With("X-Auth-Assertion", "forged")))
	equal(t, "the claims", string(claims),
		`{"aud":"main","exp":1788264120,"iat":1788264000,"iss":"`+g.URL+`","roles":["developer"],"sub":"dev-1","tenant":"acme"}`)
}

func TestExtraClaimsAreLaidOverForThoseTheyName(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}", assertion: {
    header: Authorization, audience: spawner,
    claims: {sub: "{caller_id}", scope: read, realm_access: {roles: [user], realm: main}},
    extra: [{who: {roles: admin}, claims: {scope: read admin, realm_access: {roles: [user, admin]}}}]}`))
	claimsOf := func(c gt.Client) gt.JSON {
		c.Post(ping).OK(t)
		assertion, prefixed := strings.CutPrefix(g.Upstream.One(t).Header.Get("Authorization"), "Bearer ")
		equal(t, "the Bearer prefix", prefixed, true)
		return verified(t, g, assertion)
	}
	admin, user := claimsOf(g.Caller(t, "dev-1", "acme", "admin")), claimsOf(g.Caller(t, "dev-1", "acme"))
	holds(t, admin, `"aud":"spawner"`, `"scope":"read admin"`, `"realm_access":{"roles":["user","admin"],"realm":"main"}`)
	holds(t, user, `"scope":"read"`, `"sub":"c-`)
	lacks(t, user, "admin")
	equal(t, "sub with other roles", user.Text("sub"), admin.Text("sub"))
	if claimsOf(g.Caller(t, "dev-1", "globex")).Text("sub") == user.Text("sub") {
		t.Error("the same subject in another tenant has the same caller_id")
	}
}

// ES256 signatures are random, so an equal assertion was not signed again.
func TestAnAssertionIsSignedOnceAndRenewedBeforeItExpires(t *testing.T) {
	g, now := startWithClock(t, withUpstream(`url: "${UPSTREAM}", assertion: {}`))
	c := g.Caller(t, "dev-1", "acme")
	first := assertionOf(t, g, c)
	now.Advance(59 * time.Second)
	equal(t, "the second assertion", assertionOf(t, g, c), first)
	now.Advance(time.Second)
	equal(t, "the renewed iat", verified(t, g, assertionOf(t, g, c)).At("iat"), "1788264060")
}

func TestSecretsRotateByAppendingThenPromoting(t *testing.T) {
	t.Parallel()
	shared := gt.Options{
		Provider: gt.StartProvider(t, nil), Upstream: gt.StartUpstream(t),
		Env: map[string]string{"OLD": strings.Repeat("o", 32), "NEW": strings.Repeat("n", 32)},
	}
	with := func(secrets string) *gt.Gateway {
		return gt.Start(t, withUpstream(`url: "${UPSTREAM}", assertion: {}`)+"secret: "+secrets, shared)
	}
	steps := []*gt.Gateway{with(`"${OLD}"`), with(`["${OLD}", "${NEW}"]`), with(`["${NEW}", "${OLD}"]`), with(`"${NEW}"`)}
	for from, acceptedBy := range [][4]bool{{true, true, true, false}, {true, true, true, false}, {false, true, true, true}, {false, true, true, true}} {
		c := steps[from].Caller(t, "dev-1", "acme")
		assertion, session := assertionOf(t, steps[from], c), newSession(t, shared.Upstream, c, "session-1")
		for to, g := range steps {
			_, err := verify(publishedKeys(t, g), assertion)
			status := g.Caller(t, "dev-1", "acme").With("Mcp-Session-Id", session).Post(ping).Status
			if (err == nil) != acceptedBy[to] || (status == 200) != acceptedBy[to] {
				t.Errorf("from step %d to step %d: the assertion gives %v and the session %d", from, to, err, status)
			}
		}
		shared.Upstream.Take()
	}
}

func TestAnAssertionIsNeverACredential(t *testing.T) {
	signer := start(t, withUpstream(`url: "${UPSTREAM}", assertion: {audience: mcp-gateway}`))
	assertion := assertionOf(t, signer, signer.Caller(t, "dev-1", "acme"))
	signer.Bearer(t, assertion).Post(ping).Want(t, 401, -32001)
	signer.Upstream.None(t)

	// Not even where the signer is a trusted issuer.
	trusting := gt.Start(t, strings.Replace(standard, `"${ISSUER}"`, `"${SIGNER}", jwks_url: "${SIGNER}/.well-known/jwks.json"`, 1),
		gt.Options{Env: map[string]string{"SIGNER": signer.URL}})
	trusting.Bearer(t, assertion).Post(ping).Want(t, 401, -32001)
	trusting.Upstream.None(t)
}
