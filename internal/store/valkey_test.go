//go:build interop

package store

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"mcp-gateway/internal/test/valkeytest"
)

func TestTheSharedStore(t *testing.T) {
	server := valkeytest.Start(t)
	testStore(t, func(*testing.T, func() time.Time) Store { return must(OpenShared(server.URL)) })
}

func TestValkeyIsToldWhenAValueExpires(t *testing.T) {
	s := must(OpenShared(valkeytest.Start(t).URL))
	defer s.Close()
	must(s.Swap(t.Context(), "key", nil, []byte("x"), time.Hour))
	left := must(s.do(t.Context(), func(ctx context.Context, c valkey.Client) valkey.ValkeyResult {
		return c.Do(ctx, c.B().Ttl().Key("mcp-gateway:1:key").Build())
	}))
	if seconds := must(left.AsInt64()); seconds <= 0 || seconds > 3600 {
		t.Errorf("the TTL is %d", seconds)
	}
}

func TestTheSharedStoreComesBackAfterAnOutage(t *testing.T) {
	server := valkeytest.Start(t)
	s := must(OpenShared(server.URL))
	defer s.Close()
	must(s.Swap(t.Context(), "key", nil, []byte("x"), time.Hour))
	server.Stop()
	late := must(OpenShared(server.URL))
	defer late.Close()
	for _, s := range []*Shared{s, late} {
		if _, err := s.Get(t.Context(), "key"); !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), server.Password) {
			t.Errorf("while it is down: got %v", err)
		}
	}
	server.Restart()
	late.failed = time.Time{} // as if redialDelay had passed
	for _, s := range []*Shared{s, late} {
		if value, err := s.Get(t.Context(), "key"); string(value) != "x" {
			t.Errorf("once it is back: got %q, %v", value, err)
		}
	}
}
