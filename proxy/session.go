package proxy

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
)

// The client's token does not reach the upstream, which therefore cannot tell
// whose session or task an id names. So clients only get ids that are sealed.

func (c *call) owner() []string {
	return []string{c.route.Path, c.caller.Issuer, c.caller.Subject, c.caller.Tenant, c.decision.Upstream}
}

func (c *call) seal(sealer *seal.Sealer, id string) string {
	return sealer.Seal(c.replica+" "+id, c.owner()...)
}

// open also directs the call to the replica that the id came from. A call's
// ids must all be of one replica: on another, the same id is somebody else's.
func (c *call) open(sealer *seal.Sealer, sealed string) (id string, ok bool) {
	content, ok := sealer.Open(sealed, c.owner()...)
	replica, id, _ := strings.Cut(content, " ")
	if !ok || (c.replica != "" && c.replica != replica) {
		return "", false
	}
	c.replica = replica
	return id, true
}

func unknownSession() *refusal {
	return &refusal{status: http.StatusNotFound, reason: reasonUnknownSession, message: "session not found"}
}

func (c *call) openSession() *refusal {
	if c.headers.session == "" {
		return nil
	}
	var ok bool
	if c.session, ok = c.open(c.snapshot.Keys().Sessions, c.headers.session); !ok {
		return unknownSession()
	}
	return nil
}

// Within a session, servers route a response by its id. A client that reused
// the id of a list or of a redacted call for a call that passes untouched
// could get the first answer on the second stream, unfiltered. So a request
// whose answer is filtered travels under an alias that no client can send.

const (
	aliasPrefix = "mcp-gateway/"
	// maxAliases bounds the aliases that are remembered for cancellations.
	maxAliases = 10_000
)

type aliases struct{ *otter.Cache[string, []byte] }

func newAliases() aliases {
	return aliases{otter.Must(&otter.Options[string, []byte]{MaximumSize: maxAliases})}
}

func (c *call) aliasKey(id []byte) string { return c.headers.session + " " + string(id) }

func (c *call) applyAliases(m jsonrpc.Message) (jsonrpc.Message, *refusal) {
	if c.session == "" {
		return m, nil
	}
	if m.Method == "notifications/cancelled" {
		if alias, ok := c.gateway.aliases.GetIfPresent(c.aliasKey(rawjson.At(m.Params, "requestId"))); ok {
			m = m.WithParams(rawjson.Set(m.Params, "requestId", alias))
		}
	}
	if !m.IsRequest() {
		return m, nil
	}
	if id, _ := rawjson.Text(m.ID); strings.HasPrefix(id, aliasPrefix) {
		return m, malformed("ids that start with " + aliasPrefix + " are the gateway's own")
	}
	if c.filter == nil {
		c.gateway.aliases.Invalidate(c.aliasKey(m.ID))
		return m, nil
	}
	alias := rawjson.Quote(aliasPrefix + rand.Text() + "/" + string(m.ID))
	c.gateway.aliases.Set(c.aliasKey(m.ID), alias)
	return m.WithID(alias), nil
}

// clientID returns the id that an alias stands for, or id if it is none.
func clientID(id []byte) []byte {
	text, _ := rawjson.Text(id)
	rest, isAlias := bytes.CutPrefix([]byte(text), []byte(aliasPrefix))
	if _, original, _ := bytes.Cut(rest, []byte("/")); isAlias && rawjson.Check(original) == nil {
		return original
	}
	return id
}
