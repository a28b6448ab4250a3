package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/cli/editorlist"
	"mcp-gateway/internal/cli/inspect"
	"mcp-gateway/internal/config"
	"mcp-gateway/upstream"
)

func newInit() *cobra.Command {
	var from, url, envFile string
	var headers, env []string
	cmd := &cobra.Command{
		Use:   "init (--from FILE | --upstream URL | -- COMMAND ARGS…)",
		Short: "Print a starter policy from an editor's list, or from one server",
		Long: `Print a starter policy from the tools that servers really list.

--from reads the server list of Claude Desktop, Claude Code, Cursor or VS Code, and
starts the programs in it. The policy gives one user all of them at one URL, and has
a variable in place of each secret. A command after -- is read as a list of one server.

--upstream writes a policy for tenants that share one HTTP server.`,
		Example: `  mcp-gateway init --from .mcp.json --write-env gateway.env > gateway.yaml
  mcp-gateway init --env API_KEY -- my-mcp-server --stdio > gateway.yaml
  mcp-gateway init --upstream http://127.0.0.1:3000/mcp > gateway.yaml
  mcp-gateway init --upstream http://app.internal/mcp --header "Authorization: Bearer $TOKEN"`,
		RunE: func(cmd *cobra.Command, command []string) error {
			switch given := len(slices.DeleteFunc([]bool{from != "", url != "", len(command) > 0}, func(set bool) bool { return !set })); {
			case len(command) > 0 && cmd.ArgsLenAtDash() != 0:
				return usagef("unexpected argument; a file goes after --from, and a command after --")
			case given != 1:
				return usagef("give either --from FILE or --upstream URL, or a command after --")
			case headers != nil && url == "":
				return usagef("--header goes with --upstream")
			case env != nil && len(command) == 0:
				return usagef("--env goes with a command")
			case envFile != "" && url != "":
				return usagef("--write-env goes with --from or a command")
			case url != "":
				return initUpstream(cmd, url, headers)
			}
			list, err := readList(from, command, env)
			if err != nil {
				return err
			}
			return initList(cmd, list, envFile)
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "an editor's list of servers, such as the `FILE` .mcp.json")
	cmd.Flags().StringVar(&envFile, "write-env", "", "save the policy's variables and a new token in this new `FILE`, for a shell to read")
	cmd.Flags().StringArrayVar(&env, "env", nil, "give the command the variable `NAME`, or NAME=VALUE; it gets no others but PATH")
	cmd.Flags().StringVar(&url, "upstream", "", "the server's `URL`")
	cmd.Flags().StringArrayVar(&headers, "header", nil, "a header that the server wants, as `NAME:VALUE`; the file gets a variable in its place")
	return cmd
}

func initUpstream(cmd *cobra.Command, url string, lines []string) error {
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
}

// readList reads the list in the file from, or else makes one of command.
func readList(from string, command, env []string) (*editorlist.List, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir() // without one, a leading ~ stays as it is
	environment := editorlist.Environment{Dir: dir, Home: home, Getenv: os.Getenv}
	if from == "" {
		return editorlist.FromCommand(command, env, environment), nil
	}
	return editorlist.Read(from, environment)
}

func initList(cmd *cobra.Command, list *editorlist.List, envFile string) error {
	// Asking the servers can take minutes, so this mistake is caught first.
	if _, err := os.Lstat(envFile); err == nil {
		return fmt.Errorf("--write-env: %s exists; remove it, or name another file", envFile)
	}
	if others := list.OtherProjects; others != nil {
		cmd.PrintErrf("note: the servers of other folders, such as %q, are not read; run init there to get them\n", others[0])
	}
	var policy bytes.Buffer
	if err := inspect.InitList(cmd.Context(), &policy, cmd.ErrOrStderr(), list); err != nil {
		return err
	}
	if envFile != "" {
		if err := list.WriteEnv(envFile, newStaticToken()); err != nil {
			return fmt.Errorf("--write-env: %w", err)
		}
	}
	_, err := policy.WriteTo(cmd.OutOrStdout())
	return err
}
