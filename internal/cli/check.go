package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/cli/inspect"
	"mcp-gateway/internal/config"
)

func newCheck() *cobra.Command {
	var file, as string
	var live bool
	cmd := &cobra.Command{
		Use:   "check --config FILE [--live [--as JSON]]",
		Short: "Validate a policy file and run its tests",
		Long: `Validate a policy file and run its tests. This needs no network, and none of the
secrets that the file refers to. With a lock, it holds the policy against the
tools in the lock.

--live needs both. It also tries each issuer and the store, and holds the policy
against the tools that each upstream really lists. It calls no tool.`,
		Example: `  mcp-gateway check --config gateway.yaml
  mcp-gateway check --config gateway.yaml --live
  mcp-gateway check --config gateway.yaml --live --as '{"tenant": "acme", "claims": {"review": "r1"}}'`,
		Args: noFileArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if as != "" && !live {
				return usagef("--as goes with --live")
			}
			f, err := loadOffline(cmd, file, &inspect.Secrets{})
			if undecidable, ok := errors.AsType[*config.UndecidableError](err); ok && undecidable.Tests == 0 {
				// With no test to run, an unset variable is like any other value that cannot be checked here.
				f, err = &config.File{Warnings: undecidable.Errors}, nil
				for i := range f.Warnings {
					f.Warnings[i].Warning = true
				}
			}
			if err != nil {
				return err
			}
			for _, warning := range f.Warnings {
				cmd.PrintErrln(warning)
			}
			if live {
				err = checkLive(cmd, file, as)
			} else {
				err = printReport(cmd, inspect.CheckLock(f))
			}
			if err != nil {
				return err
			}
			tests := map[int]string{0: "", 1: ", and its test passes"}
			suffix, few := tests[f.Tests]
			if !few {
				suffix = fmt.Sprintf(", and its %d tests pass", f.Tests)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid%s\n", file, suffix)
			return err
		},
	}
	configFlag(cmd, &file)
	_ = cmd.MarkFlagRequired("config")
	cmd.Flags().BoolVar(&live, "live", false, "also ask the issuers, the store and the upstreams")
	cmd.Flags().StringVar(&as, "as", "", "the caller to list tools for, in `JSON` with the keys of a test's as")
	return cmd
}

func loadOffline(cmd *cobra.Command, file string, secrets *inspect.Secrets) (*config.File, error) {
	f, err := secrets.Load(file)
	if err == nil && f.Unset != nil {
		cmd.PrintErrln("note: not set here, and so not checked:", strings.Join(f.Unset, ", "))
	}
	return f, err
}

func checkLive(cmd *cobra.Command, file, as string) error {
	report, err := inspect.CheckLive(cmd.Context(), file, as)
	if _, ok := errors.AsType[inspect.CallerError](err); ok {
		return usageError{err}
	} else if err != nil {
		return err
	}
	return printReport(cmd, report)
}

func printReport(cmd *cobra.Command, report *inspect.Report) error {
	for _, reached := range report.Reached {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), "reached", reached); err != nil {
			return err
		}
	}
	for _, problem := range report.Problems {
		cmd.PrintErrln(problem)
	}
	if report.Unconfined {
		cmd.PrintErrln("note: if any value of an argument is safe, say so under confine, as in: arguments: {NAME: {free: true}}")
	}
	if report.Failed() {
		return errReported
	}
	return nil
}
