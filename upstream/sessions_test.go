package upstream

import (
	"context"
	"errors"
	"testing"

	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/policy"
)

// A willingLink stands for a process that answers every request with a greeting.
type willingLink struct{}

func (willingLink) call(context.Context, via, jsonrpc.Message, func([]byte) bool) (jsonrpc.Message, error) {
	return jsonrpc.Message{Result: []byte(`{"protocolVersion":"2025-11-25"}`)}, nil
}
func (willingLink) notify(context.Context, via, jsonrpc.Message) error { return nil }
func (willingLink) close()                                             {}

func joinProcess(u *Upstream, tenant string) (*session, error) {
	id := sessionID{slot: tenant, content: u.fingerprint, tenant: tenant}
	return u.pool.sessions.join(id, via{upstream: u}, func(func(error)) (link, error) { return willingLink{}, nil })
}

// reloadWith serves a command in a file whose one tenant is "default".
func reloadWith(t *testing.T, pool *Pool, program string) *Upstream {
	t.Helper()
	u, err := pool.New(Config{Name: "main", Command: []string{program}}, Environment{})
	if err != nil {
		t.Fatal(err)
	}
	current, problems := policy.Compile(policy.Config{})
	if current == nil {
		t.Fatal(problems)
	}
	pool.Keep(map[string]*Upstream{"main": u}, current)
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
	pool.sessions.release(s)
	pool.sessions.mu.Lock()
	defer pool.sessions.mu.Unlock()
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
	pool.sessions.release(impatient)
	<-impatient.gone
	if pool.sessions.takeTurn(last) != busy {
		t.Error("a second process may start in a HOME that is in use")
	}
	pool.sessions.release(busy)
	if <-last.ready; last.err != nil {
		t.Error(last.err)
	}
}

func TestCallsInOneSessionAreCapped(t *testing.T) {
	u := reloadWith(t, testPool(t), "server")
	for i := range maxCallsPerSession + 1 {
		if _, err := joinProcess(u, policy.DefaultTenant); errors.Is(err, ErrBusy) != (i == maxCallsPerSession) {
			t.Fatalf("call %d: %v", i+1, err)
		}
	}
}
