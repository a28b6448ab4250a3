package http1

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"
)

// callAs makes a good exchange for an owner, and returns what the server got.
func (w *wire) callAs(owner string, done func(Body)) *received {
	w.Helper()
	request := w.outbound("{}")
	request.Owner = owner
	r, response, err := w.begin(w.Context(), request, okAnswer, false)
	if err == nil {
		_, err = io.ReadAll(response.Body)
	}
	if err != nil {
		w.Fatal(err)
	}
	done(response.Body)
	return r
}

func TestAConnectionIsKeptOnlyIfItsBodyIsReleased(t *testing.T) {
	overSchemes(t, newClient, func(w *wire) {
		<-w.callAs("acme", func(b Body) { b.Close() }).Context().Done()
		w.callAs("acme", Body.Release)
		w.callAs("acme", Body.Release)
		w.wantConnections(2)
	})
}

func TestAFullPoolClosesTheConnectionThatHasWaitedLongest(t *testing.T) {
	overSchemes(t, newClient, func(w *wire) {
		w.transport.(loggedClient).idle.capacity = 2
		w.callAs("acme", Body.Release)
		oldest := w.callAs("globex", Body.Release)
		w.callAs("acme", Body.Release)
		w.callAs("initech", Body.Release)
		if n := w.transport.(loggedClient).idle.byAge.Len(); n != 2 {
			w.Fatalf("%d connections are idle", n)
		}
		<-oldest.Context().Done()
		w.callAs("acme", Body.Release)
		w.callAs("initech", Body.Release)
		w.wantConnections(3)
	})
}

func TestConnectionsAreResetWhenTooManyCloseAtOnce(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client := newClient(nil).(loggedClient).Client
	// The second that is being counted lies ahead, so it cannot end during the test.
	client.closedSince, client.closed = time.Now().Add(time.Hour), maxGracefulCloses-1
	for _, want := range []error{io.EOF, syscall.ECONNRESET} {
		stream, err := connect(t.Context(), listener.Addr().String(), nil)
		if err != nil {
			t.Fatal(err)
		}
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		c, err := newConn(client, origin{}, stream)
		if err != nil {
			t.Fatal(err)
		}
		c.close()
		if _, err := server.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("the server read %v, want %v", err, want)
		}
	}
}

func TestAConnectionIsNotKeptAfterARedirectOrAnError(t *testing.T) {
	overSchemes(t, newClient, func(w *wire) {
		for _, status := range []string{"307", "400", "500"} {
			if _, body, err := w.call("HTTP/1.1 "+status+" No\r\nContent-Length: 2\r\n\r\nno", false); body != "no" || err != nil {
				w.Fatalf("got %q, %v", body, err)
			}
		}
		w.callOK()
		w.wantConnections(4)
	})
}

func TestOneOwnerKeepsOnlySoManyIdleConnections(t *testing.T) {
	pool := &newClient(nil).(loggedClient).idle
	evictions := 0
	for range maxIdlePerOrigin + 2 {
		if pool.add(&conn{}) != nil {
			evictions++
		}
	}
	if evictions != 2 || len(pool.sweep(0)) != maxIdlePerOrigin {
		t.Errorf("%d were evicted", evictions)
	}
}

func TestAnIdleConnectionGivesItsDescriptorToANewOne(t *testing.T) {
	overSchemes(t, newClient, func(w *wire) {
		client := w.transport.(loggedClient)
		client.maxOpen = 2
		for _, owner := range []string{"acme", "globex", "initech"} {
			w.callAs(owner, Body.Release)
		}
		if n := client.open.Load(); n != 2 {
			w.Errorf("%d connections are open", n)
		}
	})
}
