// Package process runs a child and its descendants as one unit.
package process

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// stopGrace is how long a child gets after the end of its input, and again after SIGTERM.
const stopGrace = 2 * time.Second

// A Spec says what to run. No shell is involved, and Env is all of the environment.
type Spec struct {
	Command, Env []string
	Dir          string
}

// A Process is a child in a process group of its own.
type Process struct {
	Stdin, Stdout, Stderr *os.File

	command *exec.Cmd
	exited  chan struct{}
	stop    sync.Once
}

// Start runs spec. Stop must be called, also if the child exits by itself.
func Start(spec Spec) (*Process, error) {
	command := exec.Command(spec.Command[0], spec.Command[1:]...) //nolint:gosec // running it is the job
	command.Env, command.Dir, command.SysProcAttr = spec.Env, spec.Dir, isolate()

	// With pipes of our own, Wait does not wait for a grandchild that holds one.
	childIn, stdin, errIn := os.Pipe()
	stdout, childOut, errOut := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	defer closeAll(childIn, childOut, childErr)
	command.Stdin, command.Stdout, command.Stderr = childIn, childOut, childErr
	err := errors.Join(errIn, errOut, errErr)
	p := &Process{Stdin: stdin, Stdout: stdout, Stderr: stderr, command: command, exited: make(chan struct{})}
	if err == nil {
		started := make(chan error)
		go p.run(started)
		err = <-started
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, err
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.command.Start()
	if started <- err; err != nil {
		return
	}
	_ = p.command.Wait() // Stop tells how it ended
	p.signal(syscall.SIGKILL)
	// What is left in the pipes can still be read, but nothing that escaped the group can keep them open.
	deadline := time.Now().Add(stopGrace)
	_, _ = p.Stdout.SetReadDeadline(deadline), p.Stderr.SetReadDeadline(deadline)
	close(p.exited)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// ID returns the process id.
func (p *Process) ID() int { return p.command.Process.Pid }

func (p *Process) signal(signal syscall.Signal) { _ = syscall.Kill(-p.ID(), signal) }

// Stop ends the child and its group as MCP asks: by the end of its input, then
// SIGTERM, then SIGKILL. It returns how the child ended. Whoever reads Stdout
// and Stderr closes them.
func (p *Process) Stop() (status string) {
	p.stop.Do(func() {
		_ = p.Stdin.Close()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			select {
			case <-p.exited:
				return
			case <-time.After(stopGrace):
				p.signal(signal)
			}
		}
	})
	<-p.exited
	return p.command.ProcessState.String()
}

// Kill ends the group at once, for a child that does not deserve Stop's patience.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		p.signal(syscall.SIGKILL)
	}
}
