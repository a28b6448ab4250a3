package bridge

import (
	"cmp"
	"log/slog"
	"os"
	"slices"

	"mcp-gateway/internal/backend/process"
)

// launch starts a process in its HOME, which is a new one if b is ephemeral.
// cleanUp must be called once the process has ended.
func (b *Bridge) launch(spec process.Spec, home string, logger *slog.Logger) (child *process.Process, cleanUp func(), err error) {
	cleanUp = func() {}
	if b.EphemeralHomes != "" {
		fresh, err := process.NewHome(b.EphemeralHomes)
		if err != nil {
			return nil, nil, err
		}
		home, cleanUp = fresh.Path, func() {
			if err := fresh.Remove(); err != nil {
				logger.Error("cannot remove an ephemeral HOME; the next start tries again", "home", fresh.Path, "error", err)
			} else {
				logger.Debug("removed an ephemeral HOME", "home", fresh.Path)
			}
		}
	}
	spec.Dir, spec.Env = cmp.Or(spec.Dir, home), append(slices.Clip(spec.Env), "HOME="+home)
	if err = cmp.Or(os.MkdirAll(home, 0o700), os.MkdirAll(spec.Dir, 0o700)); err == nil {
		child, err = process.Start(spec)
	}
	if err != nil {
		cleanUp()
		return nil, nil, err
	}
	return child, cleanUp, nil
}

// A processLink is a link that cleans up after its process.
type processLink struct {
	link
	cleanUp func()
}

func (l processLink) close() {
	defer l.cleanUp()
	l.link.close()
}
