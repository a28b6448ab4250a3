package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/cli/inspect"
	"mcp-gateway/internal/config"
	"mcp-gateway/upstream"
)

func newInit() *cobra.Command {
	var url string
	var lines []string
	cmd := &cobra.Command{
		Use:   "init --upstream URL",
		Short: "Print a starter policy from a server's real tools",
		Example: `  mcp-gateway init --upstream http://127.0.0.1:3000/mcp > gateway.yaml
  mcp-gateway init --upstream http://app.internal/mcp --header "Authorization: Bearer $TOKEN"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var headers []upstream.Header
			for _, line := range lines {
				name, value, ok := strings.Cut(line, ":")
				if !ok {
					return usagef("--header takes NAME: VALUE")
				}
				headers = append(headers, upstream.Header{Name: name, Value: strings.TrimSpace(value)})
			}
			err := inspect.Init(cmd.Context(), cmd.OutOrStdout(), url, headers)
			if problems, ok := errors.AsType[config.Errors](err); ok {
				return usagef("%s", problems[0].Message)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&url, "upstream", "", "the server's `URL`")
	cmd.Flags().StringArrayVar(&lines, "header", nil, "a header that the server wants, as `NAME:VALUE`; the file gets a variable in its place")
	_ = cmd.MarkFlagRequired("upstream")
	return cmd
}
