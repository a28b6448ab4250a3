package upstream

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

// A command is the compiled way to start a stdio server.
type command struct {
	arguments []*template.Template
	dir       *template.Template // nil for the process's HOME
	env       []namedTemplate
	perCaller bool
	homes     string
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func newCommand(config Config, env Environment) (c *command, err error) {
	if config.URLs != nil || config.Host != "" || config.Headers != nil || config.Assertion != nil || config.TLS != (TLSConfig{}) {
		return nil, errors.New("with command, there is no url, host, tls, headers or assertion; the caller is named in _meta")
	}
	c = &command{perCaller: config.PerCaller, homes: filepath.Join(env.StateDir, "homes", config.Name)}
	parse := func(source string) *template.Template {
		t, problem := template.Parse(source)
		err = errors.Join(err, problem)
		return t
	}
	for _, argument := range config.Command {
		c.arguments = append(c.arguments, parse(argument))
	}
	if config.Dir != "" {
		c.dir = parse(config.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(config.Env)) {
		if name == "HOME" {
			return nil, errors.New("env cannot set HOME: each process gets one of its own")
		} else if !variableName.MatchString(name) {
			return nil, fmt.Errorf("env: %q cannot be the name of a variable", name)
		}
		c.env = append(c.env, namedTemplate{name, parse(config.Env[name])})
	}
	return c, err
}

func (c *command) home(caller *policy.Caller) string {
	label := func(name string) string {
		value, _ := caller.Lookup(name)
		text, _ := rawjson.Text(value)
		return text
	}
	if c.perCaller {
		return filepath.Join(c.homes, label("tenant_label")+"."+label("caller_id"))
	}
	return filepath.Join(c.homes, label("tenant_label"))
}

// spec passes on PATH and nothing else of the gateway's environment.
func (c *command) spec(caller *policy.Caller, home string) (spec process.Spec, err error) {
	render := func(t *template.Template) string {
		text, problem := t.Text(caller, t.Auto())
		if err == nil {
			err = problem
		}
		return text
	}
	spec = process.Spec{Dir: home, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}}
	for _, argument := range c.arguments {
		spec.Command = append(spec.Command, render(argument))
	}
	for _, variable := range c.env {
		spec.Env = append(spec.Env, variable.name+"="+render(variable.value))
	}
	if c.dir != nil {
		if spec.Dir = render(c.dir); err == nil && !filepath.IsAbs(spec.Dir) {
			err = errors.New("dir is not an absolute path")
		}
	}
	return spec, err
}

func (u *Upstream) planProcess(c *policy.Caller) (sessionID, connector, error) {
	home := u.command.home(c)
	spec, err := u.command.spec(c, home)
	content := digest(u.fingerprint, spec.Dir, digest(spec.Command...), digest(spec.Env...))
	return sessionID{slot: home, content: content, tenant: c.Tenant}, func(died func(error)) (link, error) {
		if err := errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(spec.Dir, 0o700)); err != nil {
			return nil, err
		}
		child, err := process.Start(spec)
		if err != nil {
			return nil, err
		}
		logger := u.pool.logger.With("upstream", u.name, "tenant", c.Tenant, "pid", child.ID())
		logger.Info("started a process")
		return newStdioLink(child, u.maxAnswer, logger, u.pool.clock, died), nil
	}, err
}
