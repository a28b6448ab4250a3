package engine

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/mcp"
)

// A renewer is an Authenticator whose identities expire a minute after each check.
type renewer struct {
	*rig
	now    *clock.Fake
	checks int
	down   bool
}

func (r *renewer) Identify(ctx context.Context, s *live.Snapshot, route *live.Route, c *Credential) (*authn.Identity, error) {
	r.checks++
	if r.down {
		return nil, errors.New("the application is down")
	}
	id, err := r.rig.Identify(ctx, s, route, c)
	if err != nil {
		return nil, err
	}
	renewed := *id
	renewed.Issuer, renewed.Expires = "delegate:app", r.now.Now().Add(time.Minute)
	return &renewed, nil
}

// openRenewingStream starts a call with the delegate's headers, and returns its answer unread.
func openRenewingStream(t *testing.T) (*renewer, mcp.Stream) {
	r := &renewer{now: clock.NewFake(time.Now())}
	r.rig = newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mcp.TypeEvents)
		io.WriteString(w, "data: "+response+"\n\n")
	}, "a")
	r.Authenticator, r.Clock = r, r.now
	r.edit("auth: {", `auth: {delegate: {name: app, url: "https://app.example/me", headers: Cookie}, `)
	x := r.begin("jobs")
	x.Credential.Delegated = []mcp.Header{{Name: "Cookie", Value: "app=1"}}
	answer, refusal := x.Run(t.Context())
	if refusal != nil {
		t.Fatal(refusal)
	}
	t.Cleanup(func() { x.End(t.Context(), 200, nil) })
	return r, answer.Stream
}

func TestRenewalsAndOutagesNeitherHurryRechecksNorEndACall(t *testing.T) {
	for name, down := range map[string]bool{"renewed": false, "outage": true} {
		t.Run(name, func(t *testing.T) {
			r, stream := openRenewingStream(t)
			r.checks, r.down = 0, down
			r.now.Advance(20 * recheckInterval)
			if r.checks != 20 {
				t.Errorf("the credential was checked %d times, want 20", r.checks)
			}
			if _, err := stream.Next(); err != nil {
				t.Errorf("the stream ended with %v", err)
			}
		})
	}
}

// edit reloads the rig's file with one piece replaced.
func (r *rig) edit(piece, replacement string) {
	file, err := os.ReadFile(r.file)
	if err == nil {
		err = os.WriteFile(r.file, []byte(strings.Replace(string(file), piece, replacement, 1)), 0o600)
	}
	if err := errors.Join(err, r.holder.Reload()); err != nil {
		r.t.Error(err)
	}
}
