package demo

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"mcp-gateway/internal/cli/inspect"
	"mcp-gateway/internal/config"
	"mcp-gateway/proxy"
)

// lockFile is the name that all.yaml suggests for its lock.
const lockFile = "gateway.lock"

// lock records the sample servers' tools, and turns the lock on. The gateway must
// be serving already, because the spawner fetches its keys from there.
func (d *demo) lock(ctx context.Context, gateway *proxy.Gateway) error {
	text, err := os.ReadFile(d.policy)
	if err != nil {
		return err
	}
	// A policy that names a missing lock does not load, so it is replaced only once the lock exists.
	draft := filepath.Join(filepath.Dir(d.policy), "draft.yaml")
	if err := os.WriteFile(draft, []byte(strings.Replace(string(text), "# lock: "+lockFile, "lock: "+lockFile, 1)), 0o600); err != nil {
		return err
	}
	renewal, err := inspect.RenewLock(ctx, draft, "")
	if err != nil {
		return err
	} else if renewal.Failed() {
		return config.Errors(renewal.Problems)
	}
	if err := renewal.Write(); err != nil {
		return err
	}
	if err := os.Rename(draft, d.policy); err != nil {
		return err
	}
	return gateway.Reload()
}
