package e2e

import (
	"testing"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// openToAdmins lets admins read any resource, and others only their tenant's.
const openToAdmins = gt.Base + `
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - path: /mcp
    upstream: main
    allow:
      - {tools: "*", resources: "branch://{tenant}/*"}
      - {who: {roles: admin}, resources: "*"}
`

func TestAnEncodedSlashReachesTheServerOnlyForWhoMayReadEverything(t *testing.T) {
	g := start(t, openToAdmins)
	g.Upstream.Handle(gt.Result(`{"contents":[{"uri":"branch://acme/feature%2Flogin","text":"the branch"}]}`))
	const params = `{"uri":"branch://acme/feature%2Flogin"}`
	versions := []string{gt.Legacy, gt.Modern}
	for _, version := range versions {
		denied(t, g, g.Caller(t, "dev-1", "acme").Speaking(version).Call("resources/read", params), "unsafe_uri")
	}
	for _, version := range versions {
		holds(t, g.Caller(t, "dev-2", "acme", "admin").Speaking(version).Call("resources/read", params).Body, "the branch")
	}
}

func TestAToolLinksToItsInterfaceOnlyForWhoMayReadIt(t *testing.T) {
	g := start(t, openToAdmins)
	g.Upstream.Handle(gt.Result(`{"tools":[{"name":"chart","inputSchema":{},"_meta":{"ui":{"resourceUri":"ui://charts/app"}}}]}`))
	inBothEras(t, func(t *testing.T, version string) {
		holds(t, g.Caller(t, "dev-2", "acme", "admin").Speaking(version).Call("tools/list", `{}`).Body, `"resourceUri":"ui://charts/app"`)
		listed := g.Caller(t, "dev-1", "acme").Speaking(version).Call("tools/list", `{}`).Body
		holds(t, listed, `"chart"`)
		lacks(t, listed, "ui://")
	})
}
