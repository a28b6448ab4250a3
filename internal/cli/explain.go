package cli

import (
	"encoding/json"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcp-gateway/internal/cli/inspect"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/rawjson"
)

const maxTokenFile = 1 << 20

type explainFlags struct {
	file, tenant, as, tokenFile, arguments string
	roles                                  []string
	question                               config.Question
	json                                   bool
}

func newExplain() *cobra.Command {
	var o explainFlags
	cmd := &cobra.Command{
		Use:   "explain --config FILE --route PATH",
		Short: "Say how a call would be decided, and why",
		Long: `Say how a call would be decided, by which rule, and what would be sent. Without a
tool, prompt, resource or method, list all that the caller may use.

It exits with 1 if the call is not allowed. Only --token-file uses the network.`,
		Example: `  mcp-gateway explain -c gateway.yaml --route /graph/mcp --tenant acme --role developer
  mcp-gateway explain -c gateway.yaml --route /graph/mcp --tenant acme \
      --tool graph_status --arguments '{"repo_id": "acme/api"}'
  mcp-gateway explain -c gateway.yaml --route /graph/mcp --as '{"groups": ["platform"]}'
  mcp-gateway explain -c gateway.yaml --route /graph/mcp --token-file token.jwt`,
		Args: noFileArgument,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags, q := cmd.Flags(), &o.question
	configFlag(cmd, &o.file)
	flags.StringVar(&q.Route, "route", "", "the route's `PATH`; may be left out if there is only one")
	flags.StringVar(&o.tenant, "tenant", "", "the caller's tenant; with --as or --token-file, the one that they choose")
	flags.StringSliceVar(&o.roles, "role", nil, "a role of the caller; repeat for more")
	flags.StringVar(&o.as, "as", "", "the whole caller in `JSON`, with the keys of a test's as")
	flags.StringVar(&o.tokenFile, "token-file", "", "verify the real token in this `FILE` (- for stdin), and use its caller")
	flags.StringVar(&q.Tool, "tool", "", "the tool to call")
	flags.StringVar(&q.Prompt, "prompt", "", "the prompt to get")
	flags.StringVar(&q.Resource, "resource", "", "the `URI` to read")
	flags.StringVar(&q.Method, "method", "", "an extension method")
	flags.StringVar(&o.arguments, "arguments", "", "the arguments, as a `JSON` object")
	flags.BoolVar(&o.json, "json", false, "print JSON")
	_ = cmd.MarkFlagRequired("config")
	cmd.MarkFlagsMutuallyExclusive("tool", "prompt", "resource", "method")
	cmd.MarkFlagsMutuallyExclusive("role", "as", "token-file")
	o.complete(cmd)
	return cmd
}

// complete offers the routes and tenants of the file that is already on the command line.
func (o *explainFlags) complete(cmd *cobra.Command) {
	for _, flag := range []string{"route", "tenant"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if f, err := config.Load(o.file, config.Options{Offline: true}); err == nil && flag == "route" {
				for _, route := range f.Rules.Routes {
					names = append(names, route.Path)
				}
			} else if err == nil {
				for _, tenant := range f.Rules.Tenants {
					names = append(names, tenant.ID)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		})
	}
}

func (o *explainFlags) run(cmd *cobra.Command) error {
	secrets := &inspect.Secrets{}
	f, err := loadOffline(cmd, o.file, secrets)
	if err != nil {
		return err
	}
	if err := o.ask(f); err != nil {
		return usageError{err}
	}
	token, err := o.token(cmd)
	if err != nil {
		return err
	}
	e, err := inspect.Explain(cmd.Context(), f, o.question, token, secrets)
	if err != nil {
		return err
	}
	if o.json {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(e)
	} else {
		err = e.Write(cmd.OutOrStdout())
	}
	if err == nil && e.Decision != "allow" {
		return errReported
	}
	return err
}

// ask completes the question from the flags.
func (o *explainFlags) ask(f *config.File) error {
	q := &o.question
	if _, err := f.Route(q.Route); err != nil {
		return err
	}
	if o.arguments != "" {
		q.Arguments = rawjson.Compact([]byte(strings.TrimSpace(o.arguments)))
		if err := rawjson.Check(q.Arguments); err != nil {
			return usagef("--arguments: %v", err)
		} else if q.Tool+q.Prompt == "" {
			return usagef("--arguments goes with --tool or --prompt")
		}
	}
	q.As = f.Somebody()
	if q.As.Roles = o.roles; o.tenant != "" {
		q.As.Tenants = []string{o.tenant}
	}
	if o.as != "" {
		if err := f.ReadCaller(o.as, q); err != nil {
			return err
		}
	}
	if o.tenant != "" && o.as+o.tokenFile != "" {
		q.Chooses = o.tenant
	}
	return nil
}

func (o *explainFlags) token(cmd *cobra.Command) (string, error) {
	if o.tokenFile == "" {
		return "", nil
	}
	source := cmd.InOrStdin()
	if o.tokenFile != "-" {
		file, err := os.Open(o.tokenFile)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, maxTokenFile))
	// It may have been copied with its header.
	words := strings.Fields(strings.TrimPrefix(string(content), "\ufeff"))
	if err != nil {
		return "", err
	} else if len(words) == 0 {
		return "", usagef("--token-file: there is no token in it")
	}
	return words[len(words)-1], nil
}
