package bridge

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/policy"
)

var errTokenTaken = errors.New("the server has taken the token")

// A slowToRefuse is a server that holds back its 401 for an expired token until refuse is closed.
// Any other token gets errTokenTaken, which shows a test whose request the server has seen.
type slowToRefuse struct {
	refuse   chan struct{}
	refusals int
}

func (*slowToRefuse) Told(*policy.Caller) ([]string, error) { return nil, nil }

func (s *slowToRefuse) RoundTrip(_ context.Context, r *backend.Request) (*backend.Response, error) {
	if attached.Of(r.Caller).Value != "an-expired-token" {
		return nil, errTokenTaken
	}
	<-s.refuse
	s.refusals++
	return nil, backend.ErrUnauthorized
}

func TestA401AtTheOpeningGoesOnlyToCallsWithTheSameToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowToRefuse{refuse: make(chan struct{})}
		b := testPool(t).NewBridge(Config{Name: "main", Server: server, Timeout: time.Hour, Idle: time.Hour})
		call := func(token string) <-chan error {
			caller := attached.With(&policy.Caller{}, &attached.Credential{ID: "one-account", Value: token})
			outcome := make(chan error, 1)
			go func() {
				_, err := b.pool.acquire(t.Context(), sender{bridge: b, caller: caller})
				outcome <- err
			}()
			synctest.Wait() // the call is now waiting for the session
			return outcome
		}
		opener, alike, refreshed := call("an-expired-token"), call("an-expired-token"), call("a-refreshed-token")
		close(server.refuse)

		for name, outcome := range map[string]<-chan error{"that opened the session": opener, "with the same token": alike} {
			if err := <-outcome; !errors.Is(err, backend.ErrUnauthorized) {
				t.Errorf("the call %s got %v, want the 401", name, err)
			}
		}
		if err := <-refreshed; !errors.Is(err, errTokenTaken) {
			t.Errorf("the call with the refreshed token got %v, want the server's answer to that token", err)
		}
		if server.refusals != 1 {
			t.Errorf("the expired token was sent %d times, want 1", server.refusals)
		}
	})
}
