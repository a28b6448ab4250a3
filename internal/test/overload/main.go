//go:build linux

// Command overload puts the built gateway under hostile loads, and checks that
// its memory stays bounded and that a quiet tenant is still served.
//
// A [load] is one kind of loud traffic. A [scenario] is a case that runs one or
// more loads against a new gateway, and gives a [result] with a verdict. The loud
// clients and their servers run in a child process at the lowest priority. All
// traffic is on loopback. Run it with `make overload`; OVERLOADFLAGS=-h lists the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"mcp-gateway/internal/test/rig"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

type options struct {
	cases    []scenario
	duration time.Duration
	gateway  string
	apart    bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "overload:", err)
		os.Exit(1)
	}
}

// dispatch runs the cases, or the child that makes a case's loads.
func dispatch(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == loudRole {
		return runLoud(ctx, args[1])
	}
	o, err := parseFlags(args)
	if err != nil {
		return err
	}
	return run(ctx, o)
}

func parseFlags(args []string) (o options, err error) {
	flags := flag.NewFlagSet("overload", flag.ExitOnError)
	cases := flags.String("cases", "", "the cases to run, by `names` or their beginnings (default all of them): "+rig.Names(scenarios()))
	seconds := flags.Float64("seconds", 6, "how long a load lasts; twice as long in the case "+allCase)
	binary := flags.String("gateway", "bin/mcp-gateway", "the gateway's `binary`")
	flags.BoolVar(&o.apart, "apart", false, "send the loads from "+otherAddress.String()+", and not from the quiet tenant's address")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if !(*seconds >= 1 && *seconds <= 60) {
		return o, errors.New("-seconds must be from 1 to 60")
	}
	o.duration = time.Duration(*seconds * float64(time.Second))
	if o.cases, err = rig.Choose(scenarios(), *cases); err != nil {
		return o, fmt.Errorf("-cases: %w", err)
	}
	if o.gateway, err = exec.LookPath(*binary); err != nil {
		return o, fmt.Errorf("-gateway: %w", err)
	}
	o.gateway, err = filepath.Abs(o.gateway)
	return o, err
}

// run prints each case's row as soon as it is known.
func run(ctx context.Context, o options) error {
	fmt.Print(preamble(o))
	var missed []string
	var header string
	for _, s := range o.cases {
		r, err := s.measure(ctx, o)
		if ctx.Err() != nil {
			return fmt.Errorf("stopped in case %s: %w", s, context.Cause(ctx))
		} else if err != nil {
			return fmt.Errorf("case %s: %w", s, err)
		}
		if r.header() != header {
			header = r.header()
			fmt.Print("\n", header)
		}
		misses := r.misses()
		fmt.Print(row(s.name, r.cells(), misses))
		if len(misses) > 0 {
			missed = append(missed, s.name)
		}
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed in %s", strings.Join(missed, ", "))
	}
	return nil
}
