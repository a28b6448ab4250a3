package combine

import (
	"cmp"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// maxQuotedName bounds how much of a name a refusal repeats. It is the policy's bound.
const maxQuotedName = 256

// A Pick says where a message to a combined route goes.
type Pick struct {
	// Member admits the caller. It is nil if the combined route answers or refuses by itself.
	Member *Member
	// Params is what the member is asked.
	Params []byte
	// Decision is the combined route's own, if there is no Member.
	Decision policy.Decision
	// Wrapped says that the client has called the tool through call_tool.
	Wrapped bool

	// listed is the tool or prompt as the client named it, if the message has one.
	listed Name
}

// Pick finds the member for a message of c, whom the combined route has admitted.
// params must be valid JSON, or nil.
func (r *Route) Pick(c *policy.Caller, method string, params []byte) Pick {
	p := Pick{Params: params}
	switch mcp.Lookup(method).Access {
	case mcp.ByTool:
		switch name := textAt(params, "name"); {
		case r.Search && name == FindTools:
			return Pick{Params: params, Decision: decideFind(params)}
		case r.Search && name == CallTool:
			var problem string
			if p.Params, problem = unwrap(params); problem != "" {
				return Pick{Params: params, Decision: refuseArguments(CallTool, problem)}
			}
			p.Wrapped = true
		}
		p.pickByName(r, "tool", "name")
	case mcp.ByPrompt:
		p.pickByName(r, "prompt", "name")
	case mcp.ByReference:
		if uri := textAt(params, "ref", "uri"); uri != "" {
			p.Member = r.ReaderOf(c, uri)
		} else {
			p.pickByName(r, "prompt", "ref", "name")
		}
	case mcp.ByURI, mcp.ByContents:
		p.Member, _ = r.firstToAllow(c, method, rawjson.Set(nil, "uri", rawjson.Quote(textAt(params, "uri"))))
	case mcp.ByMethodRule:
		p.Member, _ = r.firstToAllow(c, method, nil)
	case mcp.BySubscriptions:
		// The stream tells only of changed lists, so the resources that it names do not matter.
		return Pick{Params: params, Decision: r.own.Admit(c)}
	}
	cause := ""
	if p.Member != nil {
		admission := p.Member.Rules.Admit(c)
		if admission.Allowed {
			return p
		}
		cause = "the member " + p.Member.Key + " does not admit the caller: " + string(admission.Reason)
	}
	p.Member = nil
	p.Decision = r.own.Decide(c, method, p.Params)
	p.Decision.Filter, p.Params = nil, params // each member's own rules filter its part of a list
	if p.Decision.Refusal == policy.RefusedTarget {
		p.Decision.Cause, p.Decision.Name = cause, cmp.Or(p.listed.Text, p.Decision.Name)
	}
	p.Reword(&p.Decision)
	return p
}

// textAt returns the string at path, or "" if there is none or a server could read another.
func textAt(value []byte, path ...string) string {
	for _, key := range path {
		var err error
		if value, err = rawjson.Get(value, key); err != nil {
			return ""
		}
	}
	text, _ := rawjson.Text(value)
	return text
}

func (p *Pick) pickByName(r *Route, kind string, path ...string) {
	p.listed = Name{kind, textAt(p.Params, path...)}
	var name string
	if p.Member, name = r.Resolve(p.listed); p.Member != nil && name != p.listed.Text {
		p.Params = rawjson.SetAt(p.Params, rawjson.Quote(name), path...)
	}
}

// Reword makes a member's refusal of a name read like that of a name which is no
// member's. Otherwise it would tell callers of members and tools that they may not use.
func (p *Pick) Reword(d *policy.Decision) {
	if d.Refusal != policy.RefusedTarget || p.listed.Text == "" {
		return
	}
	d.Message = "Unknown " + p.listed.Kind + ": " + p.listed.Text[:min(len(p.listed.Text), maxQuotedName)]
	if p.Wrapped {
		// call_tool itself exists, so this is a mistake in its arguments, which the model should get to read.
		d.Refusal, d.Message = policy.RefusedArguments, d.Message+". Use "+FindTools+" to find a tool's name."
	}
}
