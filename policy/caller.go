package policy

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"mcp-gateway/authn"
	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
)

// A Caller is an identity settled in one tenant, with the roles that it has
// there. Only [Policy.Settle] makes one, and it must not be changed.
type Caller struct {
	authn.Caller
	credentialSlot //nolint:unused // package attached reaches it through a promoted method
	identity       *authn.Identity
	tenant         *tenant
	// doubtful holds the roles that the caller would have if what the
	// credential leaves unknown turned out to match.
	doubtful map[string]verdict
}

// credentialSlot lets the gateway attach an upstream's credential to a copy of a Caller, without a public name for it.
type credentialSlot = attached.Slot //nolint:unused // as the field above

type callerKey struct{}

// NewContext returns a context that carries c.
func NewContext(ctx context.Context, c *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// FromContext returns the caller that ctx carries.
func FromContext(ctx context.Context) (*Caller, bool) {
	c, ok := ctx.Value(callerKey{}).(*Caller)
	return c, ok
}

// Lookup returns the JSON value of a placeholder, such as "tenant" or
// "vars.namespace". The name "claims" gives all claims.
func (c *Caller) Lookup(name string) (value []byte, ok bool) {
	switch name {
	case "tenant":
		return rawjson.Quote(c.Tenant), true
	case "subject":
		return rawjson.Quote(c.Subject), true
	case "email":
		return rawjson.Quote(c.Email), c.Email != ""
	case "roles":
		return rawjson.QuoteAll(c.Roles), true
	case "scopes":
		return rawjson.QuoteAll(c.Scopes), true
	case "groups":
		if c.identity.GroupsUnknown {
			return nil, false
		}
		return rawjson.QuoteAll(c.identity.Groups), true
	case "claims":
		return c.identity.Claims, true
	case "tenant_label":
		return rawjson.Quote(tenantLabel(c.Tenant)), true
	case "caller_id":
		return rawjson.Quote("c-" + digest(c.Issuer, c.Subject, c.Tenant)[:26]), true
	}
	if key, isVar := strings.CutPrefix(name, "vars."); isVar {
		if variable := c.tenant.variable(key); variable != nil {
			value, err := variable.Render(c)
			return value, err == nil
		}
	}
	return nil, false
}

// Upstreams store these labels, in pod names and folders: they must never change.

var labelEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

func digest(fields ...string) string {
	sum := sha256.Sum256(seal.AppendFields(nil, fields...))
	return labelEncoding.EncodeToString(sum[:])
}

// tenantLabel keeps the start of the id for people to read. The digest is what
// keeps "a.b", "a_b" and "A-b" apart.
func tenantLabel(id string) string {
	readable := strings.NewReplacer(".", "-", "_", "-").Replace(strings.ToLower(id[:min(len(id), 17)]))
	return "t-" + strings.TrimRight(readable, "-") + "-" + digest(id)[:20]
}
