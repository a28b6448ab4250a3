package proxy

import (
	"context"
	"slices"
	"strings"

	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/upstream"
)

// Mirror headers repeat parts of the body for load balancers. The gateway
// decides from the body alone, and makes sure that they say nothing else.

func (c *call) checkMirrors() *refusal {
	h := &c.headers
	if h.method != nil && h.method[0] != c.message.Method {
		return headerMismatch("the Mcp-Method header differs from the body")
	}
	if key := nameKey(c.message.Method); key == "" {
		h.name = nil
	} else if h.name != nil && !mirrors(h.name[0], rawjson.At(c.message.Params, key)) {
		return headerMismatch("the Mcp-Name header differs from the body")
	}
	version, err := rawjson.Get(c.meta, mcp.MetaVersion)
	if err != nil {
		return malformed(err.Error())
	}
	if text, ok := rawjson.Text(version); ok && h.version != "" && text != h.version {
		return headerMismatch("the MCP-Protocol-Version header differs from the body")
	}
	return nil
}

// nameKey returns the key of params that Mcp-Name mirrors, if method has one.
func nameKey(method string) string {
	switch {
	case method == "tools/call", method == "prompts/get":
		return "name"
	case strings.HasPrefix(method, "resources/"):
		return "uri"
	case strings.HasPrefix(method, "tasks/"):
		return "taskId"
	}
	return ""
}

func mirrors(header string, value []byte) bool {
	text, ok := mcp.DecodeHeader(header)
	if rawjson.KindOf(value) == rawjson.Number {
		return ok && rawjson.Equal([]byte(text), value)
	}
	want, mirrored := mcp.MirrorText(value)
	return ok && mirrored && text == want
}

func (c *call) catalogQuery() catalog.Query {
	return catalog.Query{
		Server: c.server(), Version: c.headers.version,
		RequestID: c.requestID, MaxAnswer: c.snapshot.Limits.Answer,
	}
}

// paramHeaders returns the Mcp-Param headers that go with params, the ones
// that will be sent. On a confined call, where they cannot be held against a
// schema, none cross: one could name what the body may not.
func (c *call) paramHeaders(ctx context.Context, params []byte) ([]upstream.Header, *refusal) {
	// Behind a held session no server sees them, so the gateway checks those that came.
	held := c.server().Held()
	if (held && c.headers.params == nil) || (!held && !c.decision.Confined) {
		return c.headers.params, nil
	}
	if c.message.Method != "tools/call" || !mcp.Modern(c.headers.version) {
		return nil, nil
	}
	bound, known, err := c.gateway.catalog.Mirrors(ctx, c.catalogQuery(), c.decision.Name)
	if err != nil {
		return nil, c.upstreamFailure(ctx, err)
	}
	if !known {
		return nil, nil
	}
	sent, sending := rawjson.At(c.message.Params, "arguments"), rawjson.At(params, "arguments")
	headers := slices.Clone(c.headers.params)
	for _, mirror := range bound {
		before, after := rawjson.At(sent, mirror.Path...), rawjson.At(sending, mirror.Path...)
		i := slices.IndexFunc(headers, func(h upstream.Header) bool { return h.Name == mirror.Header })
		if i >= 0 {
			if !mirrors(headers[i].Value, before) {
				return nil, headerMismatch("the " + mirror.Header + " header differs from the body")
			}
			headers = slices.Delete(headers, i, i+1)
		}
		// Some servers read _ as -, so a look-alike of the header goes too.
		headers = slices.DeleteFunc(headers, func(h upstream.Header) bool {
			return strings.Contains(h.Name+mirror.Header, "_") &&
				strings.EqualFold(strings.ReplaceAll(h.Name, "_", "-"), strings.ReplaceAll(mirror.Header, "_", "-"))
		})
		if text, ok := mcp.MirrorText(after); ok {
			headers = append(headers, upstream.Header{Name: mirror.Header, Value: mcp.EncodeHeader(text)})
		}
	}
	return headers, nil
}
