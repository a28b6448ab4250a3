package live

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/seal"
	"mcp-gateway/upstream"
)

// Options are what outlives each snapshot.
type Options struct {
	Path   string
	Config config.Options
	Pool   *upstream.Pool
	Clock  clock.Clock
	Logger *slog.Logger
}

// A Holder holds the current snapshot, and replaces it when the files change. It is safe for concurrent use.
type Holder struct {
	options Options
	current atomic.Pointer[Snapshot]
	status  atomic.Pointer[Status]

	// mu is held while a snapshot is built. Nothing under it may wait on the
	// network, or one slow reload would delay the next, which may revoke access.
	mu      sync.Mutex
	address string
	watch   watch

	secretMu sync.Mutex
	kept     seal.Secrets // the secret of a file that sets none
}

// Open loads the file.
func Open(options Options) (*Holder, error) {
	h := &Holder{options: options}
	h.status.Store(&Status{Loaded: options.Clock.Now()})
	f, err := h.read()
	if err != nil {
		return nil, err
	}
	h.warn(f)
	return h, h.install(f)
}

func (h *Holder) warn(f *config.File) {
	for _, warning := range f.Warnings {
		h.options.Logger.Warn(warning.Message, "at", warning.Source.String())
	}
}

// Load returns the current snapshot.
func (h *Holder) Load() *Snapshot { return h.current.Load() }

func (h *Holder) install(f *config.File) error {
	s, err := h.build(f)
	if err == nil {
		h.current.Store(s)
		h.options.Pool.Keep(s.Servers, s.Policy)
	}
	return err
}

// SetAddress says where the gateway really listens, for the default public URL.
func (h *Holder) SetAddress(address string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.address = address
	if s := h.Load(); s.URL != PublicURL(s.File, address) {
		return h.install(s.File)
	}
	return nil
}

func (h *Holder) secrets(f *config.File) (seal.Secrets, error) {
	if f.Secrets != nil {
		return f.Secrets, nil
	}
	h.secretMu.Lock()
	defer h.secretMu.Unlock()
	var err error
	if h.kept == nil {
		h.kept, err = seal.LoadOrCreate(f.StateDir)
	}
	return h.kept, err
}

// secretsOrTemporary falls back on a secret that lives only in memory. That
// will do for sealed ids, since losing their secret costs only a new handshake.
func (h *Holder) secretsOrTemporary(f *config.File) seal.Secrets {
	secrets, err := h.secrets(f)
	if err == nil {
		return secrets
	}
	h.secretMu.Lock()
	defer h.secretMu.Unlock()
	if h.kept == nil {
		h.options.Logger.Warn("session and task ids will not survive a restart", "error", err)
		h.kept = seal.Secrets{seal.NewSecret()}
	}
	return h.kept
}
