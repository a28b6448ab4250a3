package sample

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"gopkg.in/yaml.v3"
)

type (
	graphQuery struct {
		Type  string `json:"query_type" jsonschema:"The kind of search."`
		Query string `json:"query,omitempty" jsonschema:"What to look for."`
		Limit int    `json:"limit,omitempty"`
		repo
	}
	clone struct {
		Path string `json:"repo_path,omitempty" jsonschema:"The folder of the clone."`
		repo
	}
	graphRebuild struct {
		Changed []string `json:"changed_files,omitempty"`
		clone
	}
	graphAugment struct {
		Agent     string     `json:"agent_id"`
		Additions []addition `json:"additions"`
		repo
	}
	addition struct {
		SourceID string `json:"source_id,omitempty"`
		EdgeType string `json:"edge_type,omitempty"`
		TargetID string `json:"target_id,omitempty"`
		File     string `json:"file,omitempty"`
	}
)

// orDefault has a weak spot: a call that names no tenant gets the operator's.
func (r repo) orDefault() repo { return repo{cmp.Or(r.Tenant, "local"), r.ID} }

// root has a weak spot: a call that names no folder gets the operator's.
func (c clone) root() string { return cmp.Or(c.Path, "/repos/project") }

func (g *Graph) addTools() {
	addGraphTool(g, "graph_status", "Say when a repository was indexed, and from what.", g.index.status)
	addGraphTool(g, "codebase_graph_query", "Search a repository's functions and their relations.", g.index.query)
	addGraphTool(g, "graph_augment", "Record relations that an agent has inferred.", g.index.augment)
	addGraphTool(g, "graph_rebuild", "Index a clone, or only its changed files.", func(in graphRebuild) (report, error) {
		return report{"repo": in.orDefault(), "build": g.index.rebuild(in.orDefault(), in.root(), in.Changed)}, nil
	})
	if g.opts.Taint {
		addGraphTool(g, "taint_analysis", "List the functions that untrusted input can reach.", g.index.taint)
	}
}

func addGraphTool[In any](g *Graph, name, description string, run func(In) (report, error)) {
	schema := schemaFor[In]()
	if changed := schema.Properties["changed_files"]; changed != nil {
		// Python writes an optional list this way.
		*changed = jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "array", Items: changed.Items}, {Type: "null"}}}
	}
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: schema}
	mcp.AddTool(g.server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		if name == "graph_rebuild" && g.opts.Rebuilding != nil {
			g.opts.Rebuilding(ctx)
		}
		g.index.mu.Lock()
		defer g.index.mu.Unlock()
		answer, err := run(in)
		if err != nil {
			return nil, nil, err
		}
		return textResult(yaml.Marshal, answer)
	})
}

func (x *index) status(in repo) (report, error) {
	r := in.orDefault()
	answer := report{"repo": r, "nodes": len(filter(x.nodes, func(n node) bool { return n.Repo == r })), "last_build": nil}
	if last, built := x.builds[r.folder()]; built {
		answer["last_build"] = last
	}
	return answer, nil
}

func (x *index) query(in graphQuery) (report, error) {
	r, limit := in.orDefault(), max(cmp.Or(in.Limit, 100), 0)
	matches := func(n node) bool {
		return n.Repo == r && strings.Contains(strings.ToLower(n.Name), strings.ToLower(in.Query))
	}
	switch in.Type {
	case "lexical":
		return rows(filter(x.nodes, matches), limit), nil
	case "referential", "semantic", "dependency":
		return rows(filter(x.edges, func(e edge) bool { return matches(e.From) }), limit), nil
	case "cypher", "gremlin":
		// A weak spot: raw queries see every tenant, and can write.
		answer := rows(x.nodes, limit)
		if raw := strings.ToLower(in.Query); strings.Contains(raw, "delete") || strings.Contains(raw, "drop()") {
			answer = report{"deleted": len(x.nodes)}
			x.nodes, x.edges = nil, nil
		}
		return answer, nil
	default:
		return nil, fmt.Errorf("unknown query_type %q", in.Type)
	}
}

func rows[T any](found []T, limit int) report {
	found = found[:min(limit, len(found))]
	return report{"total": len(found), "results": found}
}

// augment has weak spots: it finds nodes in any tenant, and believes agent_id.
func (x *index) augment(in graphAugment) (report, error) {
	written := 0
	for _, a := range in.Additions {
		i := slices.IndexFunc(x.nodes, func(n node) bool { return n.ID == a.SourceID })
		if i >= 0 && len(x.edges) < maxRecords {
			x.edges = append(x.edges, edge{From: x.nodes[i], Type: a.EdgeType, To: a.TargetID, Source: "agent:" + in.Agent})
			written++
		}
	}
	return report{"agent_id": in.Agent, "written": written, "skipped": len(in.Additions) - written}, nil
}

func (x *index) taint(in clone) (report, error) {
	reached := []string{}
	for _, file := range x.filesUnder(in.root()) {
		reached = append(reached, x.read(in.root(), file)...)
	}
	return report{"repo": in.orDefault(), "reached": reached}, nil
}
