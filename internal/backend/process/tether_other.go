//go:build !linux

package process

import "os/exec"

// startTethered only starts command. Other systems cannot be asked to kill a
// process group when the gateway dies.
func startTethered(command *exec.Cmd) (release func(), err error) {
	return func() {}, command.Start()
}
