package login

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/seal"
	"mcp-gateway/internal/store"
)

// A flakyStore fails its writes while down is set, and counts them.
type flakyStore struct {
	store.Store
	down   bool
	writes int
}

func (s *flakyStore) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	s.writes++
	if s.down {
		return false, store.ErrUnavailable
	}
	return s.Store.Swap(ctx, key, old, value, ttl)
}

type fixture struct {
	*Sessions
	t     *testing.T
	now   *clock.Fake
	store *flakyStore
	id    string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func snapshotWith(secrets ...[]byte) *live.Snapshot {
	keys := &live.Keys{Secrets: secrets, Records: seal.Secrets(secrets).Box("records")}
	settings := &config.Login{Providers: []*config.Provider{{}}, Browser: config.Lifetime{Idle: time.Hour, Max: time.Hour}}
	return &live.Snapshot{File: &config.File{Login: settings}, Keys: func() *live.Keys { return keys }}
}

// newFixture stores one session with this refresh token and lease.
func newFixture(t *testing.T, token, leaseID string) *fixture {
	now := clock.NewFake(time.Unix(1_800_000_000, 0))
	embedded, err := store.OpenEmbedded(t.TempDir(), now.Now)
	check(t, err)
	t.Cleanup(func() { check(t, embedded.Close()) })
	f := &fixture{t: t, now: now, store: &flakyStore{Store: embedded}}
	service := New(func(*live.Snapshot) (store.Store, error) { return f.store, nil }, now)
	f.Sessions, err = service.Sessions(snapshotWith([]byte("first")))
	check(t, err)
	s := &Session{RefreshToken: token, LeaseID: leaseID, Started: now.Now(), Seen: now.Now()}
	if leaseID != "" {
		s.LeaseExpires = now.Now().Add(leaseLife)
	}
	check(t, f.Create(t.Context(), s))
	f.id = s.ID
	return f
}

// rotation is a refresh under the lease "mine" that traded the token "old" for "new".
func (f *fixture) rotation() *refresh {
	return &refresh{sessionID: f.id, leaseID: "mine", oldToken: "old", newToken: "new", answered: f.now.Now(), onSuccess: func(*Session) {}}
}

func (f *fixture) want(token, leaseID string) {
	f.t.Helper()
	s, err := f.Get(f.t.Context(), f.id)
	check(f.t, err)
	if s.RefreshToken != token || s.LeaseID != leaseID || s.LeaseExpires.IsZero() != (leaseID == "") {
		f.t.Errorf("got token %q and lease %q until %v, want %q and %q", s.RefreshToken, s.LeaseID, s.LeaseExpires, token, leaseID)
	}
}

func TestALateResultKeepsOtherLeasesAndNewerTokens(t *testing.T) {
	for _, c := range []struct {
		name, token, lease   string
		failure              error
		wantToken, wantLease string
		want                 error
	}{
		{"in time", "old", "mine", nil, "new", "", nil},
		{"lease taken over", "old", "theirs", nil, "new", "theirs", errBusy},
		{"newer token", "newer", "", nil, "newer", "", errBusy},
		{"outage, lease taken over", "old", "theirs", errProviderDown, "old", "theirs", errBusy},
		{"outage, newer token", "newer", "mine", errProviderDown, "newer", "", errProviderDown},
		{"refusal, lease taken over", "old", "theirs", ErrEnded, "old", "theirs", errBusy},
		{"refusal, newer token", "newer", "mine", ErrEnded, "newer", "", errBusy},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, c.token, c.lease)
			r := f.rotation()
			if c.failure != nil {
				r.failure, r.newToken = c.failure, r.oldToken
			}
			if _, err := f.save(t.Context(), r); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			f.want(c.wantToken, c.wantLease)
		})
	}
}

func TestAFullBacklogRedeemsNoTokenAndDrains(t *testing.T) {
	f := newFixture(t, "old", "")
	b := &f.service.backlog
	for i := range maxBacklog {
		check(t, b.reserve(strconv.Itoa(i)))
		b.finish(&refresh{sessionID: strconv.Itoa(i)}, true)
		b.deleteLater("deleted " + strconv.Itoa(i))
	}
	b.deleteLater("one too many")
	if _, err := f.Refresh(t.Context(), f.id, nil, nil); !errors.Is(err, errBacklogFull) || len(b.deletions) != maxBacklog {
		t.Errorf("got %v and %d deletions, want a full backlog", err, len(b.deletions))
	}
	f.want("old", "")
	f.now.Advance(saveRetry)
	if len(b.refreshes)+len(b.deletions) != 0 || b.stopTimer != nil {
		t.Errorf("%d refreshes and %d deletions are left, or the timer runs", len(b.refreshes), len(b.deletions))
	}
}

func TestTheBacklogWritesWithTheLatestSecret(t *testing.T) {
	f := newFixture(t, "old", "mine")
	f.service.backlog.finish(f.rotation(), true)
	_, err := f.service.Sessions(snapshotWith([]byte("second"), []byte("first")))
	check(t, err)
	f.now.Advance(saveRetry)
	f.Sessions, err = f.service.Sessions(snapshotWith([]byte("second")))
	check(t, err)
	f.want("new", "")
}

func TestCloseTriesOnceMoreAndStopsRetrying(t *testing.T) {
	f := newFixture(t, "old", "mine")
	f.service.backlog.finish(f.rotation(), true)
	check(t, f.service.Close())
	f.want("new", "")

	f = newFixture(t, "old", "mine")
	f.service.backlog.finish(f.rotation(), true)
	f.store.down, f.store.writes = true, 0
	err := f.service.Close()
	f.now.Advance(time.Minute)
	if !errors.Is(err, store.ErrUnavailable) || f.store.writes != 1 {
		t.Errorf("got %v after %d writes, want one failed write", err, f.store.writes)
	}
}
