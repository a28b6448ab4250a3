package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-gateway/internal/account/login/logintest"
	gt "mcp-gateway/internal/test/gatewaytest"
)

// A storeFault is how a faultyStore fails.
type storeFault int32

const (
	storeWorks      storeFault = iota
	storeDown                  // every command fails
	storeReadOnly              // writes fail
	storeLosesReply            // the next write is made but reported as failed, and then the store is down
)

// A faultyStore speaks as much of Valkey's protocol as the gateway uses, and
// fails at the moment that a test chooses. Its keys never expire.
type faultyStore struct {
	url   string
	fault atomic.Int32
	// afterWrite, if set, runs once, between the next write and its reply.
	afterWrite atomic.Pointer[func()]

	mu     sync.Mutex
	values map[string]string
}

func startFaultyStore(t *testing.T) *faultyStore {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	s := &faultyStore{url: "redis://" + listener.Addr().String(), values: map[string]string{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

func (s *faultyStore) set(fault storeFault) { s.fault.Store(int32(fault)) }

func (s *faultyStore) serve(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for {
		var count, size int
		if _, err := fmt.Fscanf(in, "*%d\n", &count); err != nil {
			return
		}
		command := make([]string, count)
		for i := range command {
			if _, err := fmt.Fscanf(in, "$%d\n", &size); err != nil {
				return
			}
			argument := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(in, argument); err != nil {
				return
			}
			command[i] = string(argument[:size])
		}
		io.WriteString(conn, s.reply(command)+"\r\n")
	}
}

func (s *faultyStore) reply(command []string) string {
	const failure = "-ERR the store has a fault"
	fault := storeFault(s.fault.Load())
	switch name := command[0]; {
	case name == "HELLO":
		return "%2\r\n+proto\r\n:3\r\n+version\r\n+8.0.0"
	case name == "CLUSTER":
		return "-ERR This instance has cluster support disabled"
	case name != "GET" && name != "EVALSHA":
		return "+OK"
	case fault == storeDown:
		return failure
	case name == "GET":
		s.mu.Lock()
		defer s.mu.Unlock()
		if value := s.values[command[1]]; value != "" {
			return fmt.Sprintf("$%d\r\n%s", len(value), value)
		}
		return "_"
	case strings.Contains(command[3], ":rate:"):
		return ":0"
	case fault == storeReadOnly:
		return failure
	case !s.swap(command[3], command[4], command[5]):
		return ":0"
	case fault == storeLosesReply:
		s.set(storeDown)
		return failure
	}
	if hook := s.afterWrite.Swap(nil); hook != nil {
		(*hook)()
	}
	return ":1"
}

func (s *faultyStore) swap(key, old, value string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values[key] != old {
		return false
	}
	s.values[key] = value
	return true
}

// startSignInReplicas starts two gateways that share a store, a provider and a clock.
// The provider accepts each refresh token once.
func startSignInReplicas(t *testing.T) (first, second *company, store *faultyStore) {
	store = startFaultyStore(t)
	file := signInFile + "store: " + store.url
	first = startCompany(t, file)
	site := *first.Site
	second = &company{Site: &site, t: t, now: first.now, state: t.TempDir()}
	second.restart(file)
	return first, second, store
}

// duringNextRefresh runs f once, after the provider has handled a token request
// and before the gateway gets the answer.
func (c *company) duringNextRefresh(f func()) {
	c.alterAnswers(func(answer claims) int {
		c.alter.Store(nil)
		f()
		switch {
		case len(answer) == 0:
			return http.StatusServiceUnavailable
		case answer["error"] != nil:
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
}

// A signedIn is a browser or an MCP client. It makes one request that needs a
// refresh at the provider if five minutes have passed, and returns the status.
type signedIn func(replica *company) int

// forBrowserAndClient runs test for each kind of login, when a refresh is due.
func forBrowserAndClient(t *testing.T, test func(t *testing.T, first, second *company, store *faultyStore, refresh signedIn)) {
	for name, signIn := range map[string]func(*company) signedIn{
		"browser": func(c *company) signedIn {
			b := c.SignIn("dev-1")
			return func(replica *company) int { return replica.byCookie(b).Post(ping).Status }
		},
		"client": func(c *company) signedIn {
			editor := c.Client("Editor")
			tokens := editor.Tokens("dev-1")
			return func(replica *company) int {
				answer := logintest.Client{Site: replica.Site, ID: editor.ID}.Refresh(tokens)
				if answer.Status == http.StatusOK {
					tokens = answer
				}
				return answer.Status
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, second, store := startSignInReplicas(t)
			refresh := signIn(first)
			first.now.Advance(5 * time.Minute)
			test(t, first, second, store, refresh)
		})
	}
}

func TestALoginSurvivesAStoreThatFailsDuringItsRefresh(t *testing.T) {
	for name, fault := range map[string]storeFault{"down": storeDown, "read-only": storeReadOnly, "reply lost": storeLosesReply} {
		for _, next := range []string{"same replica", "other replica", "other replica, later"} {
			t.Run(name+"/"+next, func(t *testing.T) {
				t.Parallel()
				forBrowserAndClient(t, func(t *testing.T, first, second *company, store *faultyStore, refresh signedIn) {
					first.duringNextRefresh(func() { store.set(fault) })
					equal(t, "as the store fails", refresh(first), 503)
					first.now.Advance(10 * time.Minute)
					equal(t, "during the outage", refresh(first), 503)
					store.set(storeWorks)

					replica := second
					switch next {
					case "same replica":
						replica = first
					case "other replica":
						// It finds the lease expired before the first replica has tried the store again.
						store.afterWrite.Store(new(func() { first.now.Advance(time.Second) }))
					case "other replica, later":
						first.now.Advance(time.Second)
						first.g.Stop()
					}
					equal(t, "after the outage", refresh(replica), 200)
					first.now.Advance(5 * time.Minute)
					equal(t, "at the next refresh", refresh(second), 200)
				})
			})
		}
	}
}

func TestALeaseWhoseReplyWasLostHoldsNobodyUp(t *testing.T) {
	forBrowserAndClient(t, func(t *testing.T, first, second *company, store *faultyStore, refresh signedIn) {
		store.set(storeLosesReply)
		equal(t, "as the store fails", refresh(first), 503)
		store.set(storeWorks)
		first.now.Advance(time.Second)
		before := first.tokenRequests.Load()
		equal(t, "after the outage", refresh(second), 200)
		equal(t, "requests to the provider", first.tokenRequests.Load()-before, 1)
	})
}

func TestASlowRefreshDoesNotBringBackAnOlderToken(t *testing.T) {
	forBrowserAndClient(t, func(t *testing.T, first, second *company, store *faultyStore, refresh signedIn) {
		first.sso.SetDown(true)
		first.duringNextRefresh(func() {
			first.sso.SetDown(false)
			first.now.Advance(time.Minute)
			store.afterWrite.Store(new(func() { first.now.Advance(5 * time.Second) }))
			equal(t, "the replica that takes the lease over", refresh(second), 200)
		})
		refresh(first)
		first.now.Advance(5 * time.Minute)
		equal(t, "at the next refresh", refresh(first), 200)
	})
}

func TestARefusalHoldsThoughTheSessionCannotBeDeleted(t *testing.T) {
	first, second, store := startSignInReplicas(t)
	b, editor := first.SignIn("dev-1"), first.Client("Editor")
	tokens := editor.Tokens("dev-1")
	first.sso.RemoveUser("dev-1")
	first.now.Advance(5 * time.Minute)

	first.duringNextRefresh(func() { store.set(storeReadOnly) })
	first.unauthorized(first.byCookie(b), "session_ended")
	store.set(storeWorks)
	first.duringNextRefresh(func() { store.set(storeReadOnly) })
	first.oauthError(editor.Refresh(tokens), "invalid_grant")
	endedEverywhere(first, second, store, func(c *company) gt.Client { return c.byCookie(b) }, func(c *company) gt.Client { return c.byToken(tokens) })
}

func TestAReplayRevokesThoughTheGrantCannotBeDeleted(t *testing.T) {
	first, second, store := startSignInReplicas(t)
	editor := first.Client("Editor")
	stolen := editor.Tokens("dev-1")
	latest := editor.Refresh(stolen).Want(t, 200)
	first.now.Advance(time.Minute)
	store.set(storeReadOnly)
	editor.Refresh(stolen).Want(t, 503)
	endedEverywhere(first, second, store, func(c *company) gt.Client { return c.byToken(latest) })
}

// endedEverywhere checks that the first replica refuses the callers at once,
// and the second soon after the store works again.
func endedEverywhere(first, second *company, store *faultyStore, callers ...func(*company) gt.Client) {
	first.t.Helper()
	for _, caller := range callers {
		first.unauthorized(caller(first), "session_ended")
	}
	store.set(storeWorks)
	first.now.Advance(time.Second)
	for _, caller := range callers {
		second.unauthorized(caller(second), "session_ended")
	}
}

func TestATokenThatWasKeptThroughAnOutageIsStillGoodOnlyOnce(t *testing.T) {
	c, _, store := startSignInReplicas(t)
	editor := c.Client("Editor")
	kept := editor.Tokens("dev-1")
	c.duringNextRefresh(func() { store.set(storeLosesReply) })
	editor.Refresh(kept).Want(t, 503)
	store.set(storeWorks)
	c.now.Advance(time.Minute)
	latest := editor.Refresh(kept).Want(t, 200)
	c.now.Advance(time.Minute)
	c.oauthError(editor.Refresh(kept), "invalid_grant")
	c.unauthorized(c.byToken(latest), "session_ended")
}
