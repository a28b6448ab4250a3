// Package overlay changes how a server presents itself to clients: its
// instructions, and the names, descriptions, annotations and output schemas of its tools.
//
// An [Overlay] sits between the client and the policy. On the way in,
// [Overlay.Resolve] turns the name that a client sent into the server's own. On
// the way out, [Overlay.Result] edits what the policy has already filtered. So
// the policy, the rates and the audit only ever see the server's own names.
package overlay

import (
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// A Config is what the policy file lays over one upstream.
type Config struct {
	// Instructions replaces the server's, unless it is nil. The empty string removes them.
	Instructions *string
	// NoOutputSchemas lists every tool without its outputSchema.
	NoOutputSchemas bool
	// Tools is keyed by the server's own names. No two tools may be listed under one name.
	Tools map[string]Tool
}

// A Tool says how one tool is listed. Each zero field leaves the server's value.
type Tool struct {
	Name string
	// Description replaces the server's. The empty string removes it.
	Description *string
	// Annotations is a JSON object. Its members replace the server's of the same keys.
	Annotations []byte
}

// An Overlay is a compiled Config. It never changes, and is safe for concurrent
// use. The methods of a nil *Overlay change nothing.
type Overlay struct {
	Config
	// byListedName maps the name under which each of Tools is listed to the server's own.
	byListedName map[string]string
	// renamed holds the server's own names of the renamed tools, loosened.
	renamed map[string]bool
}

// New compiles config. It returns nil if config changes nothing.
func New(config Config) *Overlay {
	if config.Instructions == nil && !config.NoOutputSchemas && len(config.Tools) == 0 {
		return nil
	}
	o := &Overlay{Config: config, byListedName: map[string]string{}, renamed: map[string]bool{}}
	for own, tool := range config.Tools {
		if tool.Name == "" || tool.Name == own {
			o.byListedName[own] = own
		} else {
			o.byListedName[tool.Name], o.renamed[mcp.Loosen(own)] = own, true
		}
	}
	return o
}

// Renames reports whether any tool is listed under another name than its own.
func (o *Overlay) Renames() bool { return o != nil && len(o.renamed) > 0 }

// Resolve returns the server's own name for the tool that a client calls name.
// ok is false if clients know no such tool, because name is that of a renamed
// tool. Some servers forgive case and spaces, so such variants are unknown too.
func (o *Overlay) Resolve(name string) (own string, ok bool) {
	if !o.Renames() {
		return name, true
	}
	if own, ok := o.byListedName[name]; ok {
		return own, true
	}
	return name, !o.renamed[mcp.Loosen(name)]
}

// Listed returns the name under which clients see the server's tool own. ok is
// false if no name reaches the tool, as when another tool was given its name.
func (o *Overlay) Listed(own string) (name string, ok bool) {
	if !o.Renames() {
		return own, true
	}
	if name := o.Tools[own].Name; name != "" {
		return name, true
	}
	resolved, ok := o.Resolve(own)
	return own, ok && resolved == own
}

// Edits reports whether Result can change an answer to method. The empty method
// stands for a request that is not known, as on a resumed stream.
func (o *Overlay) Edits(method string) bool { return o.editsHandshake(method) || o.editsTools(method) }

func (o *Overlay) editsHandshake(method string) bool {
	return o != nil && o.Instructions != nil && (method == "" || method == mcp.Initialize || method == mcp.Discover)
}

func (o *Overlay) editsTools(method string) bool {
	return o != nil && (o.NoOutputSchemas || len(o.Tools) > 0) && (method == "" || method == mcp.ListTools)
}

// Result edits the result of a response to method. With the empty method, it
// recognises a result by its shape.
func (o *Overlay) Result(method string, result []byte) []byte {
	if rawjson.KindOf(result) != rawjson.Object {
		return result
	}
	if o.editsHandshake(method) && (method != "" || mcp.IsHandshake(result)) {
		result = setText(result, "instructions", *o.Instructions)
	}
	if o.editsTools(method) {
		tools := rawjson.At(result, "tools")
		if edited := rawjson.MapElements(tools, o.Tool); !rawjson.Same(edited, tools) {
			result = rawjson.Update(result, "tools", tools, edited)
		}
	}
	return result
}

// Tool returns one of the server's tools as clients see it, or nil if they do not see it.
func (o *Overlay) Tool(definition []byte) []byte {
	if o == nil {
		return definition
	}
	own, _ := rawjson.Text(rawjson.At(definition, "name"))
	name, ok := o.Listed(own)
	if !ok {
		return nil
	}
	if name != own {
		definition = rawjson.Set(definition, "name", rawjson.Quote(name))
	}
	tool := o.Tools[own]
	if tool.Description != nil {
		definition = setText(definition, "description", *tool.Description)
	}
	if tool.Annotations != nil {
		annotations := rawjson.At(definition, "annotations")
		for key, value := range rawjson.Members(tool.Annotations) {
			annotations = rawjson.Replace(annotations, string(key), value)
		}
		definition = rawjson.Replace(definition, "annotations", annotations)
	}
	if o.NoOutputSchemas {
		definition = rawjson.Replace(definition, "outputSchema", nil)
	}
	return definition
}

// setText is rawjson.Replace for a string, where the empty string removes the member.
func setText(object []byte, key, text string) []byte {
	if text == "" {
		return rawjson.Replace(object, key, nil)
	}
	return rawjson.Replace(object, key, rawjson.Quote(text))
}
