package inspect

import (
	"context"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/store"
)

// checkStore tries the store, if the file uses one.
func (r *Report) checkStore(ctx context.Context, f *config.File) {
	var err error
	switch {
	case f.Store != "":
		err = store.ProbeShared(ctx, f.Store)
	case f.Login != nil:
		err = store.ProbeEmbedded(f.StateDir)
	default:
		return
	}
	if err != nil {
		r.errorf(f.Declared[config.StoreKey], "store: %v", err)
	} else {
		r.Reached = append(r.Reached, "the store")
	}
}
