//go:build interop

package store

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"mcp-gateway/internal/test/valkeytest"
)

func openForTest(t *testing.T, rawURL string) *Shared {
	s := must(OpenShared(rawURL))
	t.Cleanup(func() { s.Close() })
	return s
}

// administer runs a command on a connection of its own.
func administer(t *testing.T, server *valkeytest.Server, command string) {
	t.Helper()
	must(openForTest(t, server.URL).do(t.Context(), func(ctx context.Context, c valkey.Client) valkey.ValkeyResult {
		return c.Do(ctx, c.B().Arbitrary(strings.Fields(command)...).Build())
	}))
}

func wantWorking(t *testing.T, s *Shared, key string) {
	t.Helper()
	if swapped, err := s.Swap(t.Context(), key, nil, []byte("x"), time.Hour); !swapped {
		t.Fatalf("writing %s: %v", key, err)
	}
	if value, err := s.Get(t.Context(), key); string(value) != "x" {
		t.Fatalf("reading %s: got %q, %v", key, value, err)
	}
}

// A balancer is one address before several servers. Like a DNS name or a
// Kubernetes Service, it leaves open connections where they are.
type balancer struct {
	url    string
	target atomic.Pointer[valkeytest.Server]
	dials  atomic.Int64
	// loseReply, if set, runs once in place of passing on a script's result, and the connection is closed.
	loseReply atomic.Pointer[func()]
}

func startBalancer(t *testing.T, first *valkeytest.Server) *balancer {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	b := &balancer{url: strings.Replace(first.URL, first.Address, listener.Addr().String(), 1)}
	b.target.Store(first)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			b.dials.Add(1)
			go b.relay(client)
		}
	}()
	return b
}

func (b *balancer) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", b.target.Load().Address)
	if err != nil {
		return
	}
	go func() {
		io.Copy(server, client)
		server.Close()
	}()
	buffer := make([]byte, 32<<10)
	for n, err := server.Read(buffer); err == nil; n, err = server.Read(buffer) {
		if buffer[0] == ':' {
			if meanwhile := b.loseReply.Swap(nil); meanwhile != nil {
				(*meanwhile)()
				return
			}
		}
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func TestAFailoverBehindOneAddressLosesNoCommand(t *testing.T) {
	for name, staleReads := range map[string]string{"READONLY": "yes", "MASTERDOWN": "no"} {
		t.Run(name, func(t *testing.T) {
			old := valkeytest.Start(t, "--replica-serve-stale-data", staleReads)
			promoted := valkeytest.Start(t, "--requirepass", old.Password)
			b := startBalancer(t, old)
			s := openForTest(t, b.url)
			wantWorking(t, s, "before")

			b.target.Store(promoted)
			administer(t, old, "REPLICAOF "+strings.Replace(promoted.Address, ":", " ", 1))
			var callers sync.WaitGroup
			for _, key := range strings.Fields("a b c d e f g h") {
				callers.Go(func() {
					if swapped, err := s.Swap(t.Context(), key, nil, []byte("x"), time.Hour); !swapped {
						t.Errorf("writing %s: %v", key, err)
					}
				})
			}
			callers.Wait()
			if value, err := openForTest(t, strings.Replace(old.URL, old.Address, promoted.Address, 1)).Get(t.Context(), "a"); string(value) != "x" {
				t.Errorf("the new primary has %q, %v", value, err)
			}
		})
	}
}

func TestAnAddressThatStillLeadsToAReplicaIsNotDialledForEachCommand(t *testing.T) {
	replica, primary := valkeytest.Start(t), valkeytest.Start(t)
	administer(t, replica, "REPLICAOF "+strings.Replace(primary.Address, ":", " ", 1))
	b := startBalancer(t, replica)
	s := openForTest(t, b.url)
	s.discarded.Store(new(time.Now().Add(time.Hour))) // redialDelay cannot pass during the test
	for range 20 {
		if _, err := s.Take(t.Context(), "rate", 100, time.Hour); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
	}
	if dials := b.dials.Load(); dials != 1 {
		t.Errorf("dialled %d times", dials)
	}
}

func TestAConnectionThatValkeyClosedFailsNoCommand(t *testing.T) {
	server := valkeytest.Start(t)
	s := openForTest(t, server.URL)
	wantWorking(t, s, "before")
	for name, command := range map[string]func() error{
		"Get":  func() error { _, err := s.Get(t.Context(), "before"); return err },
		"Swap": func() error { wantWorking(t, s, "after"); return nil },
		"Take": func() error { _, err := s.Take(t.Context(), "rate", 1, time.Hour); return err },
	} {
		administer(t, server, "CLIENT KILL TYPE normal")
		if err := command(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASwapWhoseReplyWasLostIsNeverReportedAsAConflict(t *testing.T) {
	server := valkeytest.Start(t)
	b := startBalancer(t, server)
	s, other := openForTest(t, b.url), openForTest(t, server.URL)
	b.loseReply.Store(new(func() {}))
	wantWorking(t, s, "key")

	b.loseReply.Store(new(func() { must(other.Swap(t.Context(), "key", []byte("y"), []byte("z"), time.Hour)) }))
	if swapped, err := s.Swap(t.Context(), "key", []byte("x"), []byte("y"), time.Hour); swapped || !errors.Is(err, ErrUnavailable) {
		t.Errorf("once another has written: got %v, %v", swapped, err)
	}
	if swapped, err := s.Swap(t.Context(), "key", []byte("x"), []byte("z"), time.Hour); swapped || err != nil {
		t.Errorf("a plain conflict: got %v, %v", swapped, err)
	}
}

func TestSentinelsWithAndWithoutAPassword(t *testing.T) {
	server := valkeytest.Start(t)
	wantWorking(t, openForTest(t, server.StartSentinel("", nil).URL), "none")
	wantWorking(t, openForTest(t, server.StartSentinel(server.Password, nil).URL), "the same")
	const password = "their own+password"
	own := server.StartSentinel(password, nil).URL
	wantWorking(t, openForTest(t, own+"&sentinel_password="+url.QueryEscape(password)), "their own")
	if _, err := openForTest(t, own).Get(t.Context(), "key"); err == nil || !strings.Contains(err.Error(), "WRONGPASS") || strings.Contains(err.Error(), server.Password) {
		t.Errorf("without their password: got %v", err)
	}
}

// retryUntil repeats attempt until it succeeds, for the steps that Sentinel takes in its own time.
func retryUntil(t *testing.T, what string, attempt func() error) {
	t.Helper()
	giveUp, again := time.After(time.Minute), time.Tick(50*time.Millisecond)
	for err := attempt(); err != nil; err = attempt() {
		select {
		case <-giveUp:
			t.Fatalf("%s: %v", what, err)
		case <-again:
		}
	}
}

func TestTheStoreFollowsASentinelToThePromotedReplica(t *testing.T) {
	primary := valkeytest.Start(t, "--repl-diskless-sync-delay 0")
	replica := valkeytest.Start(t, "--requirepass", primary.Password, "--masterauth", primary.Password,
		"--replicaof", strings.Replace(primary.Address, ":", " ", 1))
	onReplica := openForTest(t, strings.Replace(primary.URL, primary.Address, replica.Address, 1))
	replicated := func(key string) func() error {
		return func() error {
			value, err := onReplica.Get(t.Context(), key)
			if err == nil && value == nil {
				return errors.New("the replica lacks the key")
			}
			return err
		}
	}
	wantWorking(t, openForTest(t, primary.URL), "first")
	retryUntil(t, "the first copy", replicated("first"))

	const password = "the Sentinel's"
	sentinel := primary.StartSentinel(password, nil)
	s := openForTest(t, sentinel.URL+"&sentinel_password="+url.QueryEscape(password))
	wantWorking(t, s, "before")
	retryUntil(t, "the second copy", replicated("before"))

	operator := must(valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{sentinel.Address}, Password: password, ForceSingleClient: true, DisableCache: true,
	}))
	defer operator.Close()
	retryUntil(t, "starting a failover", func() error {
		return operator.Do(t.Context(), operator.B().SentinelFailover().Master("main").Build()).Error()
	})
	primary.Stop()
	retryUntil(t, "reading after the failover", func() error { _, err := s.Get(t.Context(), "before"); return err })
	if swapped, err := s.Swap(t.Context(), "before", []byte("x"), []byte("y"), time.Hour); !swapped {
		t.Errorf("replacing what the old primary stored: %v", err)
	}
}

func TestAPrivateCAAndAClientCertificate(t *testing.T) {
	files := valkeytest.NewCertificates(t)
	server := valkeytest.StartTLS(t, files)
	client := url.Values{"cert_file": {files.Cert}, "key_file": {files.Key}}.Encode()
	trusting := func(ca string) string { return client + "&ca_file=" + url.QueryEscape(ca) }
	wantWorking(t, openForTest(t, server.URL+"?"+trusting(files.CA)), "direct")
	wantWorking(t, openForTest(t, server.StartSentinel("", &files).URL+"&"+trusting(files.CA)), "through Sentinel")
	wantWorking(t, openForTest(t, server.StartSentinel(server.Password, &files).URL+"&"+trusting(files.CA)), "through Sentinel, with a password")
	for _, query := range []string{client, trusting(valkeytest.NewCertificates(t).CA)} {
		if _, err := openForTest(t, server.URL+"?"+query).Get(t.Context(), "direct"); err == nil || !strings.Contains(err.Error(), "unknown authority") {
			t.Errorf("with another CA: got %v", err)
		}
	}
}
