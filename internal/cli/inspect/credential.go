package inspect

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9]`)

// credentialVariable names the variable from which the commands read an upstream's credential.
func credentialVariable(upstream string) string {
	return "MCP_GATEWAY_CREDENTIAL_" + notInVariable.ReplaceAllString(strings.ToUpper(upstream), "_")
}

// rememberCredentials makes s hide the credentials that the environment has for f.
func (s *Secrets) rememberCredentials(f *config.File) {
	for name := range f.Credentials {
		s.lookUp(credentialVariable(name))
	}
}

// withCredential returns caller with the credential for an upstream, if that needs one.
func withCredential(f *config.File, upstream string, caller *policy.Caller) (*policy.Caller, error) {
	if f.Credentials[upstream] == nil {
		return caller, nil
	}
	variable := credentialVariable(upstream)
	for other := range f.Credentials {
		if other != upstream && credentialVariable(other) == variable {
			return nil, fmt.Errorf("its credential and that of %s would both be read from %s; rename one of them", other, variable)
		}
	}
	value := strings.TrimSpace(os.Getenv(variable))
	if value == "" {
		return nil, fmt.Errorf("it needs a credential; put a key or an access token for it in %s", variable)
	}
	return attached.With(caller, &attached.Credential{Value: value}), nil
}

// reconnections returns a sentence for each upstream whose stored credentials stop working with the change.
func reconnections(before, after *config.File) (notes []string) {
	for _, name := range slices.Sorted(maps.Keys(after.Credentials)) {
		was, is := before.Credentials[name], after.Credentials[name]
		if !was.Stored() || !is.Stored() {
			continue
		}
		if !slices.Equal(was.Place, is.Place) || was.Personal() != is.Personal() {
			notes = append(notes, "Everybody must connect "+name+" again: a stored credential goes only to the place for which it was given.")
		} else if tenants := tenantsWithOtherVars(before, after, is.Place); tenants != nil {
			notes = append(notes, "The users of "+someOf(tenants)+" must connect "+name+" again: a var that says where their credential goes has changed.")
		}
	}
	return notes
}

// tenantsWithOtherVars returns the tenants for which a var that templates use has changed.
func tenantsWithOtherVars(before, after *config.File, templates []string) (tenants []string) {
	var used []string
	for _, source := range templates {
		if t, err := template.ParseWithCredential(source); err == nil {
			used = append(used, t.Placeholders()...)
		}
	}
	earlier := map[string]policy.TenantConfig{}
	for _, t := range before.Rules.Tenants {
		earlier[t.ID] = t
	}
	for _, t := range after.Rules.Tenants {
		old, existed := earlier[t.ID]
		if !existed {
			old, existed = earlier[policy.AnyTenant]
		}
		if existed && slices.ContainsFunc(used, func(placeholder string) bool {
			name, isVar := strings.CutPrefix(placeholder, "vars.")
			return isVar && string(old.Vars[name]) != string(t.Vars[name])
		}) {
			tenants = append(tenants, t.ID)
		}
	}
	return tenants
}
