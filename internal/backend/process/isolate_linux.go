package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// isolate also hides the gateway's memory and environment in /proc, which a
// child of the same user could otherwise read its secrets from.
func isolate() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // cannot fail with these arguments
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
