package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// isolate returns the attributes that give a child its own process group and
// kill it when the gateway dies. It also hides the gateway's memory and
// environment in /proc, where a child of the same user could read secrets.
func isolate() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // cannot fail with these arguments
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
