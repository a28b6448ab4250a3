package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

func TestConnectionsCanBeKeptToOneTenant(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"peer":"`+r.RemoteAddr+`"}}`)
	}))
	defer server.Close()
	for connections, shared := range map[string]bool{"shared": true, "tenant": false} {
		g := gt.Start(t, gt.Base+`
upstreams: {main: {url: "`+server.URL+`", connections: `+connections+`}}
routes: {path: /mcp, upstream: main}`, gt.Options{})
		peer := func(subject, tenant string) string {
			return g.Caller(t, subject, tenant).Call("ping", "{}").OK(t).Message.Text("result", "peer")
		}
		first := peer("dev-1", "acme")
		equal(t, "a colleague's connection", peer("dev-2", "acme"), first)
		equal(t, connections+": another tenant has the same", peer("dev-1", "globex") == first, shared)
	}
}

func TestConnectionsBelongToOneTenantByDefault(t *testing.T) {
	g := start(t, standard)
	peers := map[string]string{}
	for _, tenant := range []string{"acme", "globex", "acme", "globex"} {
		g.Caller(t, "dev-1", tenant).Post(ping).OK(t)
		peer := g.Upstream.One(t).RemoteAddr
		if owner, seen := peers[peer]; seen && owner != tenant {
			t.Errorf("%s got a connection of %s", tenant, owner)
		}
		peers[peer] = tenant
	}
}

// A server that refuses a request before reading its body takes that body for
// the start of the next request, and may quote it to whoever sent that one.
func TestAConnectionIsNotUsedAgainAfterAnErrorStatus(t *testing.T) {
	g := start(t, withUpstream(`url: "${UPSTREAM}", connections: shared`))
	c := g.Caller(t, "dev-1", "acme")
	for _, status := range []int{307, 400, 404, 429, 500} {
		for _, body := range []string{"", `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"no"}}`} {
			g.Upstream.Handle(answering(status, body))
			c.Post(ping)
			refused := g.Upstream.One(t).RemoteAddr
			g.Upstream.Handle(gt.Result(`{}`))
			c.Post(ping).OK(t)
			if g.Upstream.One(t).RemoteAddr == refused {
				t.Errorf("the connection was used again after a %d with the body %q", status, body)
			}
		}
	}
}
