package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/policy"
)

// A willingLink stands for a process that answers every request with a greeting.
type willingLink struct{}

func (willingLink) call(context.Context, sender, jsonrpc.Message, func([]byte) bool) (jsonrpc.Message, error) {
	return jsonrpc.Message{Result: []byte(`{"protocolVersion":"2025-11-25"}`)}, nil
}
func (willingLink) notify(context.Context, sender, jsonrpc.Message) error { return nil }
func (willingLink) close()                                                {}

// An unusedCommand marks a Bridge as that of a process. These tests bring their own links.
type unusedCommand struct{ Command }

func testPool(t *testing.T) *Pool {
	pool := NewPool(slog.New(slog.DiscardHandler), clock.System{})
	t.Cleanup(pool.Close)
	return pool
}

func joinProcess(u *Bridge, tenant string) (*session, error) {
	id := sessionID{slot: tenant, settings: u.Fingerprint, tenant: tenant}
	return u.pool.join(id, sender{bridge: u, caller: &policy.Caller{}}, func(context.Context, sender, hooks) (link, error) { return willingLink{}, nil })
}

// reloadWith serves a command in a file whose one tenant is "default".
func reloadWith(t *testing.T, pool *Pool, program string) *Bridge {
	t.Helper()
	u := pool.NewBridge(Config{Name: "main", Fingerprint: program, Command: unusedCommand{}, Timeout: time.Hour, Idle: time.Hour})
	current, problems := policy.Compile(policy.Config{})
	if current == nil {
		t.Fatal(problems)
	}
	pool.Keep(map[string]*Bridge{"main": u}, current)
	return u
}

func TestARequestFromBeforeAReloadLeavesNoProcess(t *testing.T) {
	pool := testPool(t)
	old := reloadWith(t, pool, "old")
	reloadWith(t, pool, "new")
	if _, err := joinProcess(old, "removed"); !errors.Is(err, errTenantGone) {
		t.Errorf("for a removed tenant: got %v", err)
	}
	s, err := joinProcess(old, policy.DefaultTenant)
	if err != nil {
		t.Fatal(err)
	}
	<-s.ready
	pool.release(s)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if s.err != nil || !s.ending {
		t.Errorf("under old settings: error %v, ended after its call: %v", s.err, s.ending)
	}
}

func TestAHomeStaysTakenThoughASuccessorGivesUp(t *testing.T) {
	pool := testPool(t)
	var started []*session
	for _, program := range []string{"busy", "impatient", "last"} {
		s, err := joinProcess(reloadWith(t, pool, program), policy.DefaultTenant)
		if err != nil {
			t.Fatal(err)
		}
		if started = append(started, s); program == "busy" {
			<-s.ready
		}
	}
	busy, impatient, last := started[0], started[1], started[2]
	pool.release(impatient)
	<-impatient.gone
	if pool.takeTurn(last) != busy {
		t.Error("a second process may start in a HOME that is in use")
	}
	pool.release(busy)
	if <-last.ready; last.err != nil {
		t.Error(last.err)
	}
}

func TestCallsInOneSessionAreCapped(t *testing.T) {
	u := reloadWith(t, testPool(t), "server")
	for i := range maxCallsPerSession + 1 {
		if _, err := joinProcess(u, policy.DefaultTenant); errors.Is(err, backend.ErrBusy) != (i == maxCallsPerSession) {
			t.Fatalf("call %d: %v", i+1, err)
		}
	}
}

// A brokenLink panics when it is closed.
type brokenLink struct{ willingLink }

func (brokenLink) close() { panic("injected") }

func TestAPanicInEndingASessionLeavesItsSlotFree(t *testing.T) {
	pool := testPool(t)
	from := sender{bridge: reloadWith(t, pool, "server"), caller: &policy.Caller{}}
	s, err := pool.join(sessionID{slot: "home", tenant: policy.DefaultTenant}, from, func(context.Context, sender, hooks) (link, error) { return brokenLink{}, nil })
	if err != nil {
		t.Fatal(err)
	}
	<-s.ready
	pool.retire(s)
	pool.release(s)
	<-s.gone
	if processes, _ := pool.Count(); processes != 0 {
		t.Errorf("%d processes are counted", processes)
	}
}

func TestRoomIsKeptForATenantThatHasNoSession(t *testing.T) {
	pool := testPool(t)
	b := pool.NewBridge(Config{Command: unusedCommand{}, Timeout: time.Hour, Idle: time.Hour, Capacity: Capacity{Total: 128, PerTenant: 32}})
	started := 0
	join := func(tenant string, caller int) error {
		_, err := pool.join(sessionID{slot: fmt.Sprint(tenant, caller), tenant: tenant}, sender{bridge: b, caller: &policy.Caller{}}, func(context.Context, sender, hooks) (link, error) { return willingLink{}, nil })
		if err == nil {
			started++
		}
		return err
	}
	for caller := range 32 {
		for _, loud := range []string{"a", "b", "c", "d"} {
			if err := join(loud, caller); err != nil && !errors.Is(err, backend.ErrBusy) {
				t.Fatal(err)
			}
		}
	}
	if started != 4+112 {
		t.Errorf("the four tenants have %d processes", started)
	}
	for quiet := range 12 {
		if err := join(fmt.Sprint("quiet-", quiet), 0); err != nil {
			t.Fatal(err)
		}
	}
	if err := join("late", 0); !errors.Is(err, backend.ErrBusy) {
		t.Errorf("past the total: %v", err)
	}
}
