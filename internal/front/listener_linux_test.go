package front

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestAClosingPortRefusesNewPeersAndServesThoseItHas(t *testing.T) {
	listener, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	early, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer early.Close()
	if err := refuseNewPeers(listener); err != nil {
		t.Fatal(err)
	}
	if late, err := net.Dial("tcp", listener.Addr().String()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a new peer got %v, %v; want a refusal", late, err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	_, _ = early.Write([]byte("x"))
	if _, err := accepted.Read(make([]byte, 1)); err != nil {
		t.Errorf("the early peer was not heard: %v", err)
	}
}
