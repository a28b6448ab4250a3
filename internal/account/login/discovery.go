package login

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/oidc"
)

const (
	discoveryLife  = time.Hour
	discoveryRetry = 2 * time.Second
)

// A discovery is the cached result of discovery at one provider, which may
// be an error.
type discovery struct {
	source oidc.Source
	keys   *oidc.KeyCache
	at     time.Time
	err    error

	client   *http.Client
	metadata *oidc.Metadata
}

// discoveries holds the discovery of each provider, by the issuer's URL.
type discoveries struct {
	mu    sync.Mutex
	slots map[string]*discoverySlot
}

// A discoverySlot is locked during a fetch. Each provider has its own, so that
// a slow provider does not hold up sign-ins at the others.
type discoverySlot struct {
	mu     sync.Mutex
	latest *discovery
}

// slot returns an issuer's slot. When it adds one, it drops those of providers that settings no longer has.
func (d *discoveries) slot(settings *config.Login, issuer string) *discoverySlot {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.slots[issuer] == nil {
		maps.DeleteFunc(d.slots, func(other string, _ *discoverySlot) bool { return settings.Provider(other) == nil })
		d.slots[issuer] = &discoverySlot{}
	}
	return d.slots[issuer]
}

// discover returns the provider's metadata, and fetches it again after
// discoveryLife. If that fetch fails, the previous metadata stays in use.
func (s *Service) discover(ctx context.Context, settings *config.Login, provider *config.Provider) (*discovery, error) {
	issuer := provider.Issuer
	source := oidc.Source{Issuer: issuer.URL, DiscoveryURL: issuer.DiscoveryURL, JWKSURL: issuer.JWKSURL, JWKSFile: issuer.JWKSFile, CAFile: issuer.CAFile}
	slot := s.discoveries.slot(settings, issuer.URL)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	old := slot.latest
	if old != nil && old.source != source {
		old = nil
	}
	if old != nil {
		if age := s.clock.Now().Sub(old.at); age < discoveryRetry || (old.err == nil && age < discoveryLife) {
			return old, old.err
		}
	}
	d := &discovery{source: source}
	if old != nil {
		d.keys = old.keys
	} else {
		// The cache needs no log, since its errors reach the audit through the sign-in.
		keys, err := oidc.NewKeyCache(source, s.clock.Now, slog.New(slog.DiscardHandler))
		if err != nil {
			return nil, err
		}
		d.keys = keys
	}
	// Other requests use the result too, so this one must not cancel the fetch.
	d.err = d.fetch(context.WithoutCancel(ctx))
	if d.err != nil && old != nil && old.err == nil {
		*d = *old
	}
	d.at, slot.latest = s.clock.Now(), d
	return d, d.err
}

func (d *discovery) fetch(ctx context.Context) (err error) {
	if d.client, err = d.source.EndpointClient(); err != nil {
		return err
	}
	if d.metadata, err = d.source.Discover(ctx); err != nil {
		return fmt.Errorf("discovery at %s: %w", d.source.Issuer, err)
	}
	return d.metadata.CheckLogin()
}
