//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"

	"mcp-gateway/internal/cli"
)

const profiledRole = "profiled-gateway"

// A profile is the start of its files' paths; empty means none is taken. The CPU
// profile covers only the measured load, between two signals to the child, which
// confirms each by making a file.
type profile string

func (p profile) cpuFile() string  { return string(p) + ".cpu.prof" }
func (p profile) heapFile() string { return string(p) + ".heap.prof" }

func (p profile) begin(ctx context.Context, child *process) error {
	return p.signal(ctx, child, p.cpuFile())
}

func (p profile) end(ctx context.Context, child *process) error {
	return p.signal(ctx, child, p.heapFile())
}

func (p profile) signal(ctx context.Context, child *process, file string) error {
	if p == "" {
		return nil
	}
	if err := os.Remove(file); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := child.Signal(syscall.SIGUSR1); err != nil {
		return err
	}
	return child.Await(ctx, "it writes "+file, func() bool {
		_, err := os.Stat(file)
		return err == nil
	})
}

// runProfiled is `mcp-gateway serve`, beside a profiler.
func runProfiled(ctx context.Context, config, path string) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1)
	ended := make(chan error, 2)
	go func() {
		if err := profile(path).record(ctx, signals); err != nil {
			ended <- err
		}
	}()
	go func() {
		os.Args = []string{"mcp-gateway", "serve", "--config", config}
		if status := cli.Main(); status != 0 {
			ended <- fmt.Errorf("the gateway ended with status %d", status)
		}
		ended <- nil
	}()
	return <-ended
}

func (p profile) record(ctx context.Context, signals <-chan os.Signal) error {
	wait := func() {
		select {
		case <-signals:
		case <-ctx.Done():
		}
	}
	wait()
	var cpu, heap bytes.Buffer
	if err := errors.Join(pprof.StartCPUProfile(&cpu), os.WriteFile(p.cpuFile(), nil, 0o644)); err != nil {
		return err
	}
	wait()
	pprof.StopCPUProfile()
	runtime.GC() // the heap profile is as of the last collection
	return errors.Join(
		pprof.WriteHeapProfile(&heap),
		os.WriteFile(p.cpuFile(), cpu.Bytes(), 0o644),
		os.WriteFile(p.heapFile(), heap.Bytes(), 0o644),
	)
}
