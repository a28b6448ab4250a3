package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	gt "mcp-gateway/internal/test/gatewaytest"
)

// processDescriptors counts the kinds of descriptor that a child costs.
func processDescriptors() (count int) {
	names, _ := filepath.Glob("/proc/self/fd/*")
	for _, name := range names {
		if target, _ := os.Readlink(name); strings.HasPrefix(target, "pipe:") || strings.Contains(target, "pidfd") {
			count++
		}
	}
	return count
}

// It counts for the whole test binary, so it does not run in parallel.
func TestNothingIsLeftOfAProcess(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would close what was forgotten
	for name, end := range map[string]func(bridge){
		"after idling":   func(b bridge) { b.clock.Advance(time.Hour) },
		"after shutdown": func(b bridge) { b.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridgeAlone(t, withUpstream(stdio))
			b.Caller(t, "dev-1", "acme").With("Connection", "close").Post(ping).OK(t) // fetches the provider's keys
			goroutines, descriptors := goleak.IgnoreCurrent(), processDescriptors()

			pids := map[string]int{}
			for i, arguments := range []string{`{}`, `{"do":"die"}`, `{"do":"flood"}`} {
				tenant := fmt.Sprint("tenant-", i)
				c := b.Caller(t, "dev-1", tenant).With("Connection", "close")
				c.Tool("echo", arguments)
				pids[tenant] = pidOf(t, c)
				begin(c.Speaking(gt.Modern), "abandoned").Close()
				report(t, c, `{"await":"notifications/cancelled"}`)
				defer spawn(t, c)()
			}
			if processDescriptors() < descriptors+9 {
				t.Fatal("the pipes of three processes were not counted")
			}
			end(b)
			for tenant, pid := range pids {
				b.awaitEnd(t, tenant, pid)
			}
			goleak.VerifyNone(t, goroutines)
			equal(t, "descriptors", processDescriptors(), descriptors)
		})
	}
}
