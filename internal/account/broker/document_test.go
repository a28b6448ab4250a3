package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-gateway/internal/clock"
	"mcp-gateway/internal/config"
)

const (
	documentURL   = "https://example.com/client.json" // the name in httptest's certificate
	publicAddress = "93.184.215.14"
	goodDocument  = `{"client_id":"` + documentURL + `","client_name":"Claude Code","redirect_uris":["http://localhost/callback","http://127.0.0.1/callback"]}`
)

// A fakeNetwork gives every name the same addresses. It notes what it is asked
// to dial, and leaves the connection to connect, whatever the address.
type fakeNetwork struct {
	addresses string
	connect   func(context.Context) (net.Conn, error)

	mu     sync.Mutex
	dialed []string
}

func (n *fakeNetwork) LookupNetIP(context.Context, string, string) (addresses []netip.Addr, _ error) {
	for address := range strings.FieldsSeq(n.addresses) {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	return addresses, nil
}

func (n *fakeNetwork) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	n.dialed = append(n.dialed, address)
	n.mu.Unlock()
	return n.connect(ctx)
}

func publish(t *testing.T, handler http.HandlerFunc) (*documents, *fakeNetwork, *clock.Fake) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	network := &fakeNetwork{addresses: publicAddress, connect: func(context.Context) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}}
	now := clock.NewFake(time.Unix(1e9, 0))
	return newDocuments(network, network, server.Client().Transport.(*http.Transport).TLSClientConfig, now.Now), network, now
}

func serving(document string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, document) }
}

func TestADocumentsLoopbackAddressTakesAnyPort(t *testing.T) {
	d, network, now := publish(t, serving(goodDocument))
	b, settings := &Broker{documents: d}, &config.Login{}
	if _, err := b.client(t.Context(), documentURL, settings); err == nil || network.dialed != nil {
		t.Fatalf("with client_documents off: got %v after dialling %v", err, network.dialed)
	}
	settings.ClientDocuments = true
	for range 3 {
		c, err := b.client(t.Context(), documentURL, settings)
		if err != nil || c.publisher != "example.com" {
			t.Fatalf("got %+v, %v", c, err)
		}
		for uri, fine := range map[string]bool{"http://localhost:51234/callback": true, "http://localhost:51234/other": false} {
			if _, err := c.redirect(uri, settings); (err == nil) != fine {
				t.Errorf("%s: got %v", uri, err)
			}
		}
		now.Advance(documentLife / 2)
	}
	if want := slices.Repeat([]string{publicAddress + ":443"}, 2); !slices.Equal(network.dialed, want) {
		t.Errorf("dialled %v, want the checked address, once for each life of the cache", network.dialed)
	}
}

func TestAHostWithAnyAddressThatIsNotPublicIsNeverDialled(t *testing.T) {
	d, network, now := publish(t, serving(goodDocument))
	for address := range strings.FieldsSeq(`127.0.0.1 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 168.63.129.16 100.100.100.200 0.0.0.0 0.1.2.3
		192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1`) {
		network.addresses = publicAddress + " " + address
		now.Advance(documentLife)
		if _, err := d.get(t.Context(), documentURL); err == nil || network.dialed != nil {
			t.Fatalf("%s: got %v after dialling %v", address, err, network.dialed)
		}
	}
}

func TestADocumentsURLMustBePlain(t *testing.T) {
	d, network, _ := publish(t, serving(goodDocument))
	for _, rest := range []string{"example.com", "example.com/", "u@example.com/c", "example.com/a/../c", "example.com/c#x", "exämple.com/c", "/c"} {
		if _, err := d.get(t.Context(), "https://"+rest); err == nil || network.dialed != nil {
			t.Fatalf("%s: got %v after dialling %v", rest, err, network.dialed)
		}
	}
}

func TestABadDocumentIsRefusedAndNotFetchedAgainAtOnce(t *testing.T) {
	altered := func(old, with string) http.HandlerFunc { return serving(strings.Replace(goodDocument, old, with, 1)) }
	for name, handler := range map[string]http.HandlerFunc{
		"another's id":  altered("client.json", "other.json"),
		"a script":      altered("http://localhost", "javascript://x"),
		"a secret":      altered("{", `{"token_endpoint_auth_method":"client_secret_basic",`),
		"over the size": altered("{", "{"+strings.Repeat(" ", maxDocument)),
		"not JSON":      serving("<html>"),
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				w.Header().Set("Location", "/moved")
				w.WriteHeader(http.StatusFound)
			}
			fmt.Fprint(w, goodDocument)
		},
	} {
		d, network, _ := publish(t, handler)
		for range 2 {
			if _, err := d.get(t.Context(), documentURL); err == nil || len(network.dialed) != 1 {
				t.Errorf("%s: got %v after dialling %v", name, err, network.dialed)
			}
		}
	}
}

// synctest fails the test if a dial or a handshake is left waiting.
func TestServersThatStallHoldFewFetchesAndNotForLong(t *testing.T) {
	for name, connect := range map[string]func(context.Context) (net.Conn, error){
		"in the dial":      func(ctx context.Context) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() },
		"in the handshake": func(context.Context) (net.Conn, error) { conn, _ := net.Pipe(); return conn, nil },
	} {
		network := &fakeNetwork{addresses: publicAddress, connect: connect}
		synctest.Test(t, func(t *testing.T) {
			d := newDocuments(network, network, nil, time.Now)
			for i := range maxDocumentFetches {
				go func() { _, _ = d.get(t.Context(), fmt.Sprint(documentURL, i)) }()
			}
			synctest.Wait()
			if _, err := d.get(t.Context(), documentURL); !errors.Is(err, errBusy) {
				t.Errorf("%s: one fetch too many gave %v", name, err)
			}
			time.Sleep(2 * documentTimeout) // the bubble's time
			if len(d.fetches) != 0 {
				t.Errorf("%s: %d fetches are still under way", name, len(d.fetches))
			}
		})
	}
}
