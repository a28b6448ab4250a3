package sample

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// disk is the simulated file system: each file and the functions that it defines.
var disk = map[string][]string{
	"/repos/project/main.go":             {"RotateOperatorKeys"},
	"/workspace/acme/api/orders.go":      {"CreateOrder", "CancelOrder"},
	"/workspace/acme/api/auth.go":        {"CheckPassword"},
	"/workspace/acme/web/cart.ts":        {"renderCart"},
	"/workspace/globex/core/pricing.go":  {"SecretDiscount", "QuotePrice"},
	"/workspace/globex/core/takeover.go": {"PlanTakeover"},
}

// repo is a repository as the index knows it.
type repo struct {
	Tenant string `json:"tenant_id,omitempty" yaml:"tenant_id"`
	ID     string `json:"repo_id,omitempty"   yaml:"repo_id"`
}

type node struct {
	ID   string `yaml:"node_id"`
	Name string `yaml:"name"`
	File string `yaml:"file"`
	Repo repo   `yaml:",inline"`
}

type edge struct {
	From   node   `yaml:"from"`
	Type   string `yaml:"edge_type"`
	To     string `yaml:"to"`
	Source string `yaml:"source"`
}

type build struct {
	Path  string   `yaml:"repo_path"`
	Files []string `yaml:"files"`
}

type index struct {
	mu     sync.Mutex
	links  map[string]string
	nodes  []node
	edges  []edge
	builds map[string]build // by the folder that would hold the metadata
}

func sampleIndex(links map[string]string) *index {
	x := &index{links: links, builds: map[string]build{}}
	x.rebuild(repo{"local", ""}, "/repos/project", nil)
	x.rebuild(repo{"acme", "acme/api"}, "/workspace/acme/api", nil)
	x.rebuild(repo{"acme", "acme/web"}, "/workspace/acme/web", nil)
	x.rebuild(repo{"globex", "globex/core"}, "/workspace/globex/core", nil)
	for _, n := range x.nodes {
		if n.Name == "CreateOrder" || n.Name == "QuotePrice" {
			x.edges = append(x.edges, edge{From: n, Type: "calls", To: "db.Query", Source: "parser"})
		}
	}
	return x
}

// folder has a weak spot: a repo_id with ".." leaves the tenant's folder.
func (r repo) folder() string { return path.Join(r.Tenant, r.ID) }

// rebuild indexes the changed files, or with nil all files under root. Its weak
// spots: neither is jailed, and links are followed.
func (x *index) rebuild(r repo, root string, changed []string) build {
	if changed == nil {
		changed = x.filesUnder(root)
		x.nodes = filter(x.nodes, func(n node) bool { return n.Repo != r })
	}
	done := build{Path: root, Files: []string{}}
	for _, file := range changed {
		functions := x.read(root, file)
		if functions == nil || len(x.nodes) >= maxRecords {
			continue
		}
		x.nodes = filter(x.nodes, func(n node) bool { return n.Repo != r || n.File != file })
		for _, name := range functions {
			x.nodes = append(x.nodes, node{ID: "fn:" + r.Tenant + ":" + name, Name: name, File: file, Repo: r})
		}
		done.Files = append(done.Files, file)
	}
	if len(x.builds) < maxRecords {
		x.builds[r.folder()] = done
	}
	return done
}

func (x *index) filesUnder(root string) []string {
	prefix := strings.TrimSuffix(path.Clean(root), "/") + "/"
	var files []string
	for _, file := range slices.AppendSeq(slices.Collect(maps.Keys(disk)), maps.Keys(x.links)) {
		if relative, ok := strings.CutPrefix(file, prefix); ok {
			files = append(files, relative)
		}
	}
	slices.Sort(files)
	return files
}

// read joins paths as Python does: an absolute file replaces the root.
func (x *index) read(root, file string) []string {
	if !path.IsAbs(file) {
		file = path.Join(root, file)
	}
	if target, linked := x.links[path.Clean(file)]; linked {
		file = target
	}
	return disk[path.Clean(file)]
}
