package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// The default timeout is longer than the test's patience.
func TestAnIdleConnectionIsClosedAfterTheIdleTimeout(t *testing.T) {
	g := start(t, standard+"limits: {idle_timeout: 50ms}\n")
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(gt.Patience)); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	answer, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	holds(t, string(answer), "200 OK")
	lacks(t, string(answer), "Connection: close")
}
