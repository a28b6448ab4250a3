package cli

import (
	"github.com/spf13/cobra"

	"mcp-gateway/internal/cli/inspect"
)

func newDiff() *cobra.Command {
	return &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show who gains and who loses which access",
		Long: `Show who gains and who loses which access between two policy files. It needs no
network and no secrets, and exits with 0 whether or not they differ.`,
		Example: `  git worktree add ../before main   # with the files that it includes
  mcp-gateway diff ../before/gateway.yaml gateway.yaml`,
		Args: cobra.ExactArgs(2),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			secrets := &inspect.Secrets{}
			before, err := loadOffline(cmd, files[0], secrets)
			if err != nil {
				return err
			}
			after, err := loadOffline(cmd, files[1], secrets)
			if err != nil {
				return err
			}
			return inspect.Diff(cmd.OutOrStdout(), before, after, secrets)
		},
	}
}
