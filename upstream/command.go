package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"mcp-gateway/internal/backend/process"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

// A command is the compiled way to start a stdio server. It implements bridge.Command.
type command struct {
	arguments []*template.Template
	dir       *template.Template // nil for the process's HOME
	env       []namedTemplate
	perCaller bool
	homes     string // the folder that holds each process's HOME
	// sendsIdentity says that each call names its caller in _meta.
	sendsIdentity bool
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func newCommand(config Config, env Environment) (c *command, err error) {
	if config.URLs != nil || config.Host != "" || config.Headers != nil || config.Assertion != nil || config.TLS != (TLSConfig{}) {
		return nil, errors.New("with command, there is no url, host, tls, headers or assertion; the caller is named in _meta")
	}
	c = &command{perCaller: config.PerCaller, sendsIdentity: !config.NoIdentityHeaders, homes: filepath.Join(env.StateDir, "homes", config.Name)}
	parsed := func(t *template.Template, problem error) *template.Template {
		err = errors.Join(err, problem)
		return t
	}
	for _, argument := range config.Command {
		c.arguments = append(c.arguments, parsed(template.Parse(argument)))
	}
	if config.Dir != "" {
		c.dir = parsed(template.Parse(config.Dir))
	}
	for _, name := range slices.Sorted(maps.Keys(config.Env)) {
		if name == "HOME" {
			return nil, errors.New("env cannot set HOME: each process gets one of its own")
		} else if !variableName.MatchString(name) {
			return nil, fmt.Errorf("env: %q cannot be the name of a variable", name)
		}
		c.env = append(c.env, namedTemplate{name, parsed(template.ParseWithCredential(config.Env[name]))})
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

// Spec implements bridge.Command. Of the gateway's environment, it passes on only PATH.
func (c *command) Spec(caller *policy.Caller) (spec process.Spec, home string, err error) {
	home = c.home(caller)
	render := func(t *template.Template) string {
		text, problem := t.Text(withCredential{caller}, t.Auto())
		err = cmp.Or(err, problem)
		return text
	}
	spec.Env = []string{"PATH=" + os.Getenv("PATH")}
	for _, argument := range c.arguments {
		text, problem := argument.Argument(caller)
		spec.Command, err = append(spec.Command, text), cmp.Or(err, problem)
	}
	for _, variable := range c.env {
		spec.Env = append(spec.Env, variable.name+"="+render(variable.value))
	}
	if c.dir != nil {
		spec.Dir = render(c.dir)
		if err == nil && !filepath.IsAbs(spec.Dir) {
			err = errors.New("dir is not an absolute path")
		}
	}
	return spec, home, err
}

// NeedsCredential implements bridge.Command.
func (c *command) NeedsCredential() bool { return placesCredential(c.env) }

// Identity implements bridge.Command.
func (c *command) Identity(caller *policy.Caller, requestID string) (meta []byte) {
	if !c.sendsIdentity {
		return nil
	}
	for _, field := range [][2]string{
		{"issuer", caller.Issuer}, {"subject", caller.Subject}, {"tenant", caller.Tenant}, {"email", caller.Email}, {"request_id", requestID},
	} {
		meta = rawjson.Set(meta, field[0], rawjson.Quote(field[1]))
	}
	meta = rawjson.Set(rawjson.Set(meta, "roles", rawjson.QuoteAll(caller.Roles)), "scopes", rawjson.QuoteAll(caller.Scopes))
	return rawjson.Set(meta, "admin", []byte(strconv.FormatBool(caller.Admin())))
}
