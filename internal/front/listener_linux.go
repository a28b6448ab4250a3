package front

import (
	"errors"
	"math"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// refuseNewPeers has the kernel refuse new connections, but keep those that wait
// to be accepted. Closing the listener would reset those, with their requests
// already sent; a peer that is refused knows that it may go elsewhere.
//
// It binds the listener to an interface that does not exist, which takes no privilege.
func refuseNewPeers(listener net.Listener) error {
	socket, ok := listener.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, math.MaxInt32)
	})
	return errors.Join(closed, err)
}
