package overlay

import (
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// maxQuotedName bounds how much of a name a refusal repeats. It is the policy's bound.
const maxQuotedName = 256

// A Call is a client's tools/call, translated for the policy and the server.
type Call struct {
	// Params names the tool by the server's own name.
	Params []byte
	// Listed is the name that the client sent, if the server's own is another.
	Listed string
	// Refusal is set if clients know no tool of that name. The policy must then not be asked.
	Refusal *policy.Decision
}

// Call translates the params of a tools/call. It leaves params that are
// malformed as they are, for the policy to refuse.
func (o *Overlay) Call(params []byte) Call {
	var fields [2][]byte
	if !o.Renames() || rawjson.Fields(params, []string{"name", "arguments"}, fields[:]) != nil {
		return Call{Params: params}
	}
	name, _ := rawjson.Text(fields[0])
	own, ok := o.Resolve(name)
	switch {
	case !ok:
		return Call{Params: params, Refusal: &policy.Decision{
			Refusal: policy.RefusedTarget, Reason: policy.ReasonNotAllowed, Name: name, Message: unknownTool(name),
			Cause: "the tool is renamed, and clients must call it by its new name",
		}}
	case own == name:
		return Call{Params: params}
	}
	return Call{Params: rawjson.Update(params, "name", fields[0], rawjson.Quote(own)), Listed: name}
}

// Reword makes the policy's refusal of c name the tool as the client did.
// Otherwise it would tell a caller that a tool which they may not use exists.
func (c *Call) Reword(d *policy.Decision) {
	if c.Listed != "" && d.Refusal == policy.RefusedTarget {
		d.Message = unknownTool(c.Listed)
	}
}

func unknownTool(name string) string { return "Unknown tool: " + name[:min(len(name), maxQuotedName)] }
