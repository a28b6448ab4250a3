package policy

import (
	"maps"
	"slices"
)

// An Offer is the tools and prompts that a lock records for one upstream. No
// other name is known there, whatever a wildcard allows.
type Offer struct {
	// Tools has each tool's annotations, with the defaults filled in.
	Tools   map[string]Annotations
	Prompts []string
}

// Annotations maps the hints of a tool, such as readOnlyHint, to their values.
type Annotations map[string]bool

// An offer is a compiled Offer, by kind and name. A prompt's annotations are nil.
type offer [prompt + 1]map[string]Annotations

func newOffer(config Offer) *offer {
	o := &offer{tool: config.Tools, prompt: map[string]Annotations{}}
	for _, name := range config.Prompts {
		o[prompt][name] = nil
	}
	return o
}

// offerTo returns what c's upstream offers of kind k. locked is false if no lock says so.
func (r *Route) offerTo(c *Caller, k kind) (offered map[string]Annotations, locked bool) {
	if r.offers == nil || k > prompt {
		return nil, false
	}
	o := r.offers[r.upstreamOf(c)]
	if o == nil {
		return nil, false
	}
	return o[k], true
}

// target returns the tool or prompt that c reaches under name.
func (r *Route) target(c *Caller, k kind, name string) target {
	t := newTarget(k, name)
	offered, _ := r.offerTo(c, k)
	t.annotations, t.offered = offered[name]
	return t
}

// selects reports whether t has the annotations that e asks for. They narrow only an entry's tools.
func (e *entry) selects(t target) bool {
	if t.kind != tool || e.annotations == nil {
		return true
	}
	for hint, want := range e.annotations {
		if has, known := t.annotations[hint]; !known || has != want {
			return false
		}
	}
	return true
}

// checkAnnotations refuses an entry whose annotations could come only from the server itself.
func (c *compiler) checkAnnotations(r *Route, config Entry, tools []string) {
	if config.Annotations == nil {
		return
	}
	if len(tools) == 0 {
		c.errorf(config.Source, `annotations narrow an entry's tools, and this names none; add tools: "*"`)
	}
	for _, upstream := range append(slices.Sorted(maps.Values(r.dedicated)), r.upstream) {
		if r.offers[upstream] == nil {
			c.errorf(config.Source, "annotations count only in a lock, and the upstream %s is in none; set lock, or name the tools", upstream)
		}
	}
}
