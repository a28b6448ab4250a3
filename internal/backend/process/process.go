// Package process runs a child and its descendants as one unit.
//
// [Start] runs a [Spec] in a new process group and returns a [Process], which
// holds the child's pipes. The whole group ends when the child exits, when
// [Process.Stop] or [Process.Kill] is called, and on Linux also when the
// gateway dies. A descendant that leaves the group, as by setsid, is out of reach.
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

	// With the pipes of os/exec, Wait would also wait for a grandchild that holds one open.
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

// run starts the child, sends the outcome to started, and cleans up after the child exits.
func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the thread that started the child
	// ends, so this goroutine keeps its thread for as long as the child lives.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	release, err := startTethered(p.command)
	started <- err
	if err != nil {
		return
	}
	_ = p.command.Wait() // Stop reports how the child ended
	p.signal(syscall.SIGKILL)
	release()
	// A descendant that left the group may hold the pipes open. The deadline
	// gives readers the time to drain them, and then ends the reads.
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

// Kill sends SIGKILL to the group at once. Stop must still be called.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		p.signal(syscall.SIGKILL)
	}
}
