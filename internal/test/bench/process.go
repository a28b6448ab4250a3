//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// cores names the core of the proxy, and that of the load and the upstream.
type cores struct{ proxy, load int }

func chooseCores() (cores, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return cores{}, err
	}
	var ids []int
	for id := 0; len(ids) < allowed.Count(); id++ {
		if allowed.IsSet(id) {
			ids = append(ids, id)
		}
	}
	if len(ids) < 2 {
		return cores{}, errors.New("two cores are needed: one for the proxy and one for the load")
	}
	return cores{load: ids[0], proxy: ids[1]}, nil
}

// pin keeps a thread on one core; 0 is the calling thread.
func pin(thread, core int) error {
	var set unix.CPUSet
	set.Set(core)
	return unix.SchedSetaffinity(thread, &set)
}

// pinSelf keeps this process on one core.
func pinSelf(core int) error {
	runtime.GOMAXPROCS(1)
	for range 2 { // the second pass finds threads that began during the first
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := pin(id, core); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return nil
}

// A process is a child, with the children that it starts in turn.
type process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// start runs cmd on a core, which it inherits from the thread that starts it.
func (c cores) start(cmd *exec.Cmd, core int, log string) (*process, error) {
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }() // the child has its own copy
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := pin(0, core); err != nil {
		return nil, err
	}
	if err := errors.Join(cmd.Start(), pin(0, c.load)); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, log: log, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // an early end shows as a failed request
		close(p.ended)
	}()
	return p, nil
}

func (p *process) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	select {
	case <-p.ended:
	case <-time.After(patience):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.ended
	}
}

// await polls until ready, and gives up if the process ends.
func (p *process) await(ctx context.Context, what string, ready func() bool) error {
	for timeout := time.After(patience); !ready(); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.ended:
			return fmt.Errorf("it ended before %s", what)
		case <-timeout:
			return fmt.Errorf("gave up waiting until %s", what)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// explain adds the end of the process's log to an error.
func (p *process) explain(err error) error {
	log, _ := os.ReadFile(p.log)
	if err == nil || len(log) == 0 || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w\nits log ends:\n%s", err, log[max(0, len(log)-2*kib):])
}

// family is the process and its children, such as nginx's worker.
func (p *process) family() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if group, err := syscall.Getpgid(pid); err == nil && group == p.cmd.Process.Pid {
				pids = append(pids, pid)
			}
		}
	}
	if err == nil && pids == nil {
		err = errors.New("the process has ended")
	}
	return pids, err
}

// cpu is the family's user and system time so far. It comes from the scheduler's
// clock, in nanoseconds; /proc/PID/stat counts in hundredths of a second.
func (p *process) cpu() (total time.Duration, err error) {
	pids, err := p.family()
	for _, pid := range pids {
		var spent unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|2), &spent); err != nil { // the id that clock_getcpuclockid(3) gives
			return 0, fmt.Errorf("the CPU clock of process %d: %w", pid, err)
		}
		total += time.Duration(spent.Nano())
	}
	return total, err
}

// Lines of /proc/PID/status.
const (
	residentNow  = "VmRSS"
	residentPeak = "VmHWM"
)

// memory is the family's sum, in bytes.
func (p *process) memory(kind string) (total float64, err error) {
	pids, err := p.family()
	for _, pid := range pids {
		size, err := strconv.Atoi(strings.TrimSuffix(procValue(fmt.Sprintf("/proc/%d/status", pid), kind), " kB"))
		if err != nil {
			return 0, fmt.Errorf("%s of process %d: %w", kind, pid, err)
		}
		total += float64(size) * kib
	}
	return total, err
}

// procValue reads a file of "key: value" lines. It is empty if there is no such key.
func procValue(file, key string) string {
	content, _ := os.ReadFile(file)
	for line := range strings.Lines(string(content)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
