package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"mcp-gateway/internal/seal"
	"mcp-gateway/internal/template"
	"mcp-gateway/upstream"
)

// Quick describes a gateway that runs without a policy file: one server at /mcp, open to one token.
type Quick struct {
	Listen, Token string
	// Either URL or Command is set. Headers go with URL. Command runs in Dir
	// with Env, and has its HOME under StateDir.
	Headers       []upstream.Header
	URL           string
	Command       []string
	Dir, StateDir string
	Env           map[string]string
	// SSE says that URL speaks the HTTP+SSE transport of 2024-11-05.
	SSE bool
}

// File returns the policy file that q stands for. Its secret is new each time,
// so that nothing is written to disk.
func (q Quick) File() []byte {
	return fmt.Appendf(nil, `version: 1
listen: %s
secret: %s
state_dir: %s
auth:
  tokens: {subject: local, token: %s}
upstreams:
  server: %s
routes:
  path: /mcp
  upstream: server
  allow: {tools: "*", prompts: "*", resources: "*"}
`, Quote(q.Listen), Quote(string(seal.NewSecret())), Quote(cmp.Or(q.StateDir, ".")), Quote(q.Token), q.upstream())
}

func (q Quick) upstream() string {
	literal := func(text string) string { return strconv.Quote(EscapeTemplate(text)) }
	if q.Command == nil {
		var headers []string
		for _, header := range q.Headers {
			headers = append(headers, strconv.Quote(header.Name)+": "+literal(header.Value))
		}
		transport := "http"
		if q.SSE {
			transport = "sse"
		}
		return fmt.Sprintf("{url: %s, transport: %s, headers: {%s}}", literal(q.URL), transport, strings.Join(headers, ", "))
	}
	var command, env []string
	for _, argument := range q.Command {
		command = append(command, literal(argument))
	}
	for name, value := range q.Env {
		env = append(env, strconv.Quote(name)+": "+literal(value))
	}
	return fmt.Sprintf("{command: [%s], dir: %s, env: {%s}}", strings.Join(command, ", "), literal(q.Dir), strings.Join(env, ", "))
}

// Quote returns a YAML scalar that loads as exactly text. Go's escapes are valid in YAML.
func Quote(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }

// EscapeTemplate returns what loads as exactly text in a place that takes variables and placeholders.
// The result still has to be quoted for YAML.
func EscapeTemplate(text string) string {
	// "$${" loads as a literal brace, so that brace is not doubled.
	return strings.ReplaceAll(template.Escape(text), "${{", "$${")
}
