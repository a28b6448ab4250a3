//go:build !linux

package process

import "syscall"

func isolate() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
