package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/cli/inspect"
)

func newLock() *cobra.Command {
	var file, as string
	var check bool
	cmd := &cobra.Command{
		Use:   "lock --config FILE [--check] [--as JSON]",
		Short: "Record what each server offers, for review",
		Long: `Ask each upstream for its instructions, tools, prompts and resource templates, and
write them to the file that the policy's lock key names. The gateway then shows
clients only what is in that file. This needs the policy's secrets, and calls no tool.

--check writes nothing. It prints what differs, and exits with 1 if anything does,
or if a server cannot be asked.`,
		Example: `  mcp-gateway lock --config gateway.yaml
  mcp-gateway lock --config gateway.yaml --check
  mcp-gateway lock --config gateway.yaml --as '{"roles": ["admin"]}'`,
		Args: noFileArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			renewal, err := inspect.RenewLock(cmd.Context(), file, as)
			if _, ok := errors.AsType[inspect.CallerError](err); ok {
				return usageError{err}
			} else if err != nil {
				return err
			}
			for _, problem := range renewal.Problems {
				cmd.PrintErrln(problem)
			}
			if renewal.Failed() {
				return errReported
			}
			if check {
				return checkLock(cmd, renewal)
			}
			return writeLock(cmd, renewal)
		},
	}
	configFlag(cmd, &file)
	_ = cmd.MarkFlagRequired("config")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing; exit with 1 if the servers differ from the lock")
	cmd.Flags().StringVar(&as, "as", "", "the caller to list for, in `JSON` with the keys of a test's as")
	return cmd
}

func checkLock(cmd *cobra.Command, r *inspect.Renewal) error {
	if r.Unreadable != nil {
		return fmt.Errorf("%w; run this without --check to write the lock", r.Unreadable)
	}
	if changes := r.Changes(); changes != "" {
		if _, err := fmt.Fprint(cmd.OutOrStdout(), changes); err != nil {
			return err
		}
		return fmt.Errorf("the servers differ from %s; if the changes are good, run this without --check", r.Name)
	}
	if r.Kept != nil {
		return fmt.Errorf("these upstreams could not be compared with %s: %s", r.Name, strings.Join(r.Kept, ", "))
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is up to date: %s\n", r.Name, r.Summary())
	return err
}

func writeLock(cmd *cobra.Command, r *inspect.Renewal) error {
	if err := r.Write(); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%swrote %s: %s\n", r.Changes(), r.Name, r.Summary()); err != nil {
		return err
	}
	if err := r.TryPolicy(); err != nil {
		cmd.PrintErrln("the policy does not load with this lock:")
		return err
	}
	return nil
}
