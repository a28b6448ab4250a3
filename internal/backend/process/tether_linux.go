package process

import (
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sys/unix"
)

// A tether makes the kernel kill a process group when the gateway dies. The
// parent-death signal is not enough, since it misses grandchildren, such as a
// server under sh -c or npx.
//
// A tether is the two ends of a pipe that carries no data and that only the
// gateway holds. When one end closes, the kernel signals the owner of the other
// end. Here the owner is the group, and the signal is SIGKILL. Both ends are
// set up alike, as the order in which a dying process closes them is not defined.
type tether [2]int

// startTethered starts command, which must get a process group of its own, and
// ties that group to the gateway's life. release kills what is left of the group
// and frees the tether. The kernel remembers the group itself and not its
// number, so release cannot hit a later group that reuses the number.
func startTethered(command *exec.Cmd) (release func(), err error) {
	// The group exists only once the child does. Until attach, the parent-death
	// signal alone covers the child, so all other steps come before the start.
	t, err := newTether()
	if err != nil {
		return nil, fmt.Errorf("tying the process to the gateway: %w", err)
	}
	if err := command.Start(); err != nil {
		t.close()
		return nil, err
	}
	if err := t.attach(command.Process.Pid); err != nil {
		_ = unix.Kill(-command.Process.Pid, unix.SIGKILL)
		_ = command.Wait()
		t.close()
		return nil, fmt.Errorf("tying the process to the gateway: %w", err)
	}
	return t.close, nil
}

// newTether returns a tether that signals nobody until it is attached.
func newTether() (t tether, err error) {
	if err := unix.Pipe2(t[:], unix.O_CLOEXEC); err != nil {
		return t, err
	}
	err = errors.Join(t.fcntl(unix.F_SETSIG, int(unix.SIGKILL)), t.fcntl(unix.F_SETFL, unix.O_ASYNC))
	if err != nil {
		t.close()
	}
	return t, err
}

func (t tether) attach(group int) error { return t.fcntl(unix.F_SETOWN, -group) }

func (t tether) fcntl(operation, argument int) error {
	for _, end := range t {
		if _, err := unix.FcntlInt(uintptr(end), operation, argument); err != nil { //nolint:gosec // a descriptor is not negative
			return err
		}
	}
	return nil
}

func (t tether) close() {
	for _, end := range t {
		_ = unix.Close(end)
	}
}
