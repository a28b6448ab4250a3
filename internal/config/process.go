package config

import (
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"mcp-gateway/internal/template"
	"mcp-gateway/upstream"
)

// command reads the program and its arguments. If perCaller is set, the arguments may use the caller's placeholders.
func (d *decoder) command(n node, perCaller bool) (command []string) {
	for i, item := range d.nonEmptyList(n) {
		read := d.tenantTemplate
		if i == 0 {
			read = d.program
		} else if perCaller {
			read = d.callerArgument
		}
		command = append(command, d.orEmpty(item, read))
	}
	if len(command) == 0 {
		return nil
	}
	switch program := command[0]; {
	case n.Kind == yaml.ScalarNode && strings.Contains(n.Value, " "):
		d.errorf(n, "there is no shell; write the program and its arguments as a list, as in [node, /srv/app/server.js]")
	case strings.Contains(program, "/"):
		command[0] = d.absoluteTemplate(program)
	}
	d.warnOfCollisions(n, command[1:]...)
	return command
}

func (d *decoder) program(n node) string {
	return d.limitedTemplate(n, func(string) bool { return false }, "{%s} depends on the caller, who may not choose the program")
}

// callerArgument reads an argument of a caller's own process. Each value of the
// caller's is checked when the process starts, which a var would prevent.
func (d *decoder) callerArgument(n node) string {
	return d.limitedTemplate(n, template.OfCaller, "{%s} depends on the caller; write the caller's placeholder in the argument itself, where its value can be checked")
}

// limitedTemplate reads a template, and reports by format each placeholder that
// depends on the caller and is not allowed.
func (d *decoder) limitedTemplate(n node, allowed func(name string) bool, format string) string {
	source := d.template(n)
	t, _ := template.ParseWithCredential(source) // d.template has checked it
	d.finalChecks = append(d.finalChecks, func() {
		for _, name := range t.Placeholders() {
			variable, isVar := strings.CutPrefix(name, "vars.")
			if (template.OfCaller(name) || (isVar && d.names.callerVars[variable])) && !allowed(name) {
				d.errorf(n.asText(), format, name)
			}
		}
	})
	return source
}

// orEmpty calls read unless n is "", which is valid for an argument or an environment variable.
func (d *decoder) orEmpty(n node, read func(node) string) string {
	if n.Kind == yaml.ScalarNode && n.Value == "" && !n.null() {
		return ""
	}
	return read(n)
}

func (d *decoder) absoluteTemplate(source string) string {
	if filepath.IsAbs(source) {
		return source
	}
	return filepath.Join(template.Escape(d.absolute(".")), source)
}

// process checks that the keys of an upstream fit its kind, url or command. It
// then reads command, env and dir, whose allowed placeholders depend on per.
func (d *decoder) process(n node, found map[string]node, u *upstream.Config, credential *Credential) {
	_, hasURL := found["url"]
	if _, hasCommand := found["command"]; hasURL == hasCommand && len(found) == len(n.Content)/2 && n.Kind == yaml.MappingNode {
		d.errorf(n, "an upstream needs either url or command")
	} else if hasURL {
		for _, key := range []string{"per", "dir", "env", "ephemeral"} {
			if value, ok := found[key]; ok {
				d.errorf(value, "this goes with command")
			}
		}
		if value, ok := found["idle"]; ok && !u.Held && !d.lacks(found["sessions"]) {
			d.errorf(value, "this goes with command or sessions: held")
		}
	} else if value, ok := found["sessions"]; ok && !u.Held {
		d.errorf(value, "the session with a command is always held")
	}

	// A process that a tenant's callers share cannot be set up for one of them.
	read, perCaller := d.tenantTemplate, u.PerCaller || d.lacks(found["per"])
	if perCaller {
		read = d.template
	}
	if value, ok := found["command"]; ok {
		u.Command = d.command(value, perCaller)
	}
	if value, ok := found["env"]; ok {
		u.Env = map[string]string{}
		for _, variable := range d.pairs(value) {
			u.Env[variable.key.Value] = d.orEmpty(variable, func(n node) string { return d.credentialTemplate(n, credential != nil, read) })
			d.warnOfCollisions(variable, u.Env[variable.key.Value])
		}
	}
	if value, ok := found["dir"]; ok {
		// A var may hold the whole folder, provided that no claim went into it.
		if t, err := template.Parse(value.Value); err == nil && t.Alone() && strings.HasPrefix(t.Parts[0].Name, "vars.") {
			u.Dir = d.tenantTemplate(value)
		} else {
			u.Dir = d.absoluteTemplate(read(value))
		}
		d.warnOfCollisions(value, u.Dir)
		if !strings.Contains(value.Value, "{") {
			d.finalChecks = append(d.finalChecks, func() {
				if d.severalTenants() {
					d.warnf(value, "dir is the same for every tenant; if the server keeps their data there, build it from {tenant}")
				}
			})
		}
	}
}
