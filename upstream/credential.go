package upstream

import (
	"slices"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

// withCredential is a caller's values, and the credential that the caller carries.
type withCredential struct{ *policy.Caller }

// Credential implements template.CredentialValues. It is empty if there is none.
// That will do for telling sessions apart; nothing is sent or started without one.
func (c withCredential) Credential() string {
	if credential := attached.Of(c.Caller); credential != nil {
		return credential.Value
	}
	return ""
}

func placesCredential(templates []namedTemplate) bool {
	return slices.ContainsFunc(templates, func(t namedTemplate) bool { return t.value.Uses(template.Credential) })
}
