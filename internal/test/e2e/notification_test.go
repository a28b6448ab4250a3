package e2e

import "testing"

func TestARequestCannotPassAsANotification(t *testing.T) {
	g := start(t, standard)
	g.Caller(t, "dev-1", "acme").Call("notifications/../tools/call", `{"name":"x"}`).Want(t, 200, -32601)
	g.Upstream.None(t)
}
