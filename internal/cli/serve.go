package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/limit"
	"mcp-gateway/proxy"
)

const tokenVariable = "MCP_GATEWAY_TOKEN"

func newServe() *cobra.Command {
	var file string
	var env []string
	var quick config.Quick
	cmd := &cobra.Command{
		Use:   "serve (--config FILE | --upstream URL | -- COMMAND ARGS…)",
		Short: "Run the gateway",
		Long: `Run the gateway on a policy file. It reloads the file when that changes, and on SIGHUP.

With --upstream, or the command of a stdio server, there is no file: the gateway fronts
one server at /mcp and allows everything to whoever has the token in
` + tokenVariable + `, or a new one that it prints.`,
		Example: `  mcp-gateway serve --config gateway.yaml
  mcp-gateway serve --upstream http://127.0.0.1:3000/mcp --listen 127.0.0.1:9000
  mcp-gateway serve --env API_KEY -- my-mcp-server --stdio`,
		RunE: func(cmd *cobra.Command, command []string) error {
			switch given := len(slices.DeleteFunc([]bool{file != "", quick.URL != "", len(command) > 0}, func(set bool) bool { return !set })); {
			case len(command) > 0 && cmd.ArgsLenAtDash() != 0:
				return usagef("unexpected argument %q; a file goes after --config, and a command after --", command[0])
			case given != 1:
				return usagef("give either --config FILE or --upstream URL, or a command after --")
			case file != "" && cmd.Flags().Changed("listen"):
				return usagef("with --config, the address is the file's listen key")
			case env != nil && len(command) == 0:
				return usagef("--env goes with a command")
			case file != "":
				return serve(cmd, proxy.Options{File: file}, nil)
			case len(command) > 0:
				return serveCommand(cmd, quick, command, env)
			}
			return serveQuick(cmd, quick)
		},
	}
	configFlag(cmd, &file)
	cmd.Flags().StringVar(&quick.URL, "upstream", "", "front the server at this `URL`, without a file")
	cmd.Flags().StringVar(&quick.Listen, "listen", "127.0.0.1:8080", "the `ADDRESS` to listen on, without a file")
	cmd.Flags().StringArrayVar(&env, "env", nil, "give the command the variable `NAME`, or NAME=VALUE; it gets no others but PATH")
	return cmd
}

// serveCommand runs the command in the current folder, with a HOME that is removed afterwards.
func serveCommand(cmd *cobra.Command, quick config.Quick, command, env []string) (err error) {
	if _, err := exec.LookPath(command[0]); err != nil {
		return usageError{err}
	}
	quick.Command, quick.Env = command, map[string]string{}
	for _, entry := range env {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return usagef("--env %s: the variable is not set", name)
			}
		}
		quick.Env[name] = value
	}
	if quick.Dir, err = os.Getwd(); err != nil {
		return err
	}
	if quick.StateDir, err = os.MkdirTemp("", "mcp-gateway-"); err != nil {
		return err
	}
	return errors.Join(serveQuick(cmd, quick), os.RemoveAll(quick.StateDir))
}

func serveQuick(cmd *cobra.Command, quick config.Quick) error {
	announcement := "the token in " + tokenVariable
	if quick.Token = os.Getenv(tokenVariable); quick.Token == "" {
		quick.Token = newStaticToken()
		announcement = "Authorization: Bearer " + quick.Token
	}
	// The token is a result, not a log line, so it goes to stdout.
	err := serve(cmd, proxy.Options{File: "command line", Content: quick.File()}, func(address string) {
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Serving http://%s/mcp with %s\n", address, announcement)
	})
	if problems, ok := errors.AsType[config.Errors](err); ok {
		return usagef("%s", strings.Replace(problems[0].Message, "token:", tokenVariable+":", 1))
	}
	return err
}

func serve(cmd *cobra.Command, options proxy.Options, announce func(address string)) (err error) {
	cmd.SetErr(&lossyWriter{out: cmd.ErrOrStderr()})
	options.Logger, options.Audit = newLogger(cmd), cmd.OutOrStdout()
	// A reader of stdout that has gone then fails the audit's writes, and does not end the
	// process. Not signal.Ignore, which the stdio servers would inherit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Asked for before the file is loaded, since a SIGHUP would otherwise end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer runtime.KeepAlive(heapFloor())
	fitCollectorToCgroup()
	gateway, err := proxy.New(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gateway.Close()) }()
	listener, err := gateway.Listen()
	if err != nil {
		return err
	}
	watching, stop := context.WithCancel(context.WithoutCancel(cmd.Context())) // a drain still serves calls
	var watcher sync.WaitGroup
	watcher.Go(func() { gateway.Watch(watching, hangups) })
	defer watcher.Wait()
	defer stop()
	if announce != nil {
		announce(listener.Addr().String())
	}
	return gateway.Serve(cmd.Context(), listener)
}

// heapFloor returns memory that is never touched, and so never resident, but
// that the collector counts as live. The gateway's own heap is so small that it
// would otherwise be collected every few hundred calls. Raising GOGC instead
// would also multiply the heap of a gateway with many streams.
// docs/performance.md says what it saves.
func heapFloor() []byte { return make([]byte, 4<<20) }

// fitCollectorToCgroup stands in for a GOMEMLIMIT that is not set. Without one,
// the collector lets garbage double the heap, whatever the container allows.
func fitCollectorToCgroup() {
	if size := limit.CgroupMemory(); size > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(size - size/8)
	}
}
