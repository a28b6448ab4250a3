package credential

import (
	"context"
	"sync"
	"time"

	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/panics"
	"mcp-gateway/internal/seal"
)

// rotationRetry is the pause after an attempt to encrypt the credentials anew has failed.
const rotationRetry = 30 * time.Second

// A rotation is the work of encrypting the stored credentials with the newest secret.
type rotation struct {
	mu sync.Mutex // guards the rest
	// secrets is a digest of those that the last rotation was begun for.
	secrets string
	stop    context.CancelFunc
}

// newestSecret is empty if the file sets no secret.
func newestSecret(s *live.Snapshot) string {
	if s.Secrets == nil {
		return ""
	}
	return string(s.Secrets[0])
}

// FollowSecrets must be called at the start, and after each reload. If the file has a new
// list of several secrets, it begins to encrypt the stored credentials with the first.
// A credential that nobody uses would otherwise be lost when the old secret is removed.
func (s *Service) FollowSecrets() {
	r := &s.rotation
	r.mu.Lock()
	defer r.mu.Unlock()
	snapshot := s.Current()
	if snapshot.Login == nil {
		return
	}
	var secrets []string
	for _, secret := range snapshot.Secrets {
		secrets = append(secrets, string(secret))
	}
	digest := seal.Digest(secrets...)
	if digest == r.secrets {
		return
	}
	if r.stop != nil {
		r.stop()
	}
	r.secrets = digest
	if len(secrets) < 2 || !s.begin() {
		return
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(s.closed)
	go func() {
		defer s.work.Done()
		_ = panics.Catch(s.Logger, func() { s.rotate(ctx, snapshot) }) // Catch has logged it
	}()
}

func (s *Service) rotate(ctx context.Context, snapshot *live.Snapshot) {
	for {
		count := 0
		table, err := s.table(snapshot)
		if err == nil {
			count, err = table.Reencrypt(ctx)
		}
		if ctx.Err() != nil {
			return
		} else if err == nil {
			s.Logger.Info("the stored credentials are encrypted with the first secret", "changed", count)
			return
		}
		again := make(chan struct{})
		stopTimer := s.Clock.AfterFunc(rotationRetry, func() { close(again) })
		s.Logger.Error("cannot encrypt the stored credentials with the first secret; keep the old one until this has worked", "error", err)
		select {
		case <-again:
		case <-ctx.Done():
			stopTimer()
			return
		}
	}
}
