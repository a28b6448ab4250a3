package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"mcp-gateway/internal/lock"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/policy"
)

// Locks reports whether the upstream of this name belongs in the lock.
func (f *File) Locks(upstream string) bool {
	return f.LockPath != "" && !slices.Contains(f.unlocked, upstream)
}

// loadLock reads the lock that n names, and tells the policy what it offers. The upstreams must have been read.
func (d *decoder) loadLock(n node) {
	f := d.file
	all, whole := d.readLock(n)
	f.Rules.Offers, f.Lock = map[string]policy.Offer{}, lock.File{}
	for _, u := range f.Upstreams {
		if !f.Locks(u.Name) {
			continue
		}
		server := all[u.Name]
		if server == nil {
			if whole {
				d.errorf(n, "the lock has no upstream %s; run mcp-gateway lock, or give the upstream lock: false", u.Name)
			}
			// An empty entry keeps the rules that need a lock from being reported as well.
			server = lock.NewServer(mcp.Profile{})
		}
		offer := policy.Offer{Tools: map[string]policy.Annotations{}, Prompts: server.Names(lock.Prompts)}
		for _, name := range server.Names(lock.Tools) {
			if listed := f.Overlays[u.Name].Tool(server.Entry(lock.Tools, name)); listed != nil {
				offer.Tools[name] = lock.Annotations(listed)
			}
		}
		f.Rules.Offers[u.Name], f.Lock[u.Name] = offer, server
	}
}

// readLock reports whether it has read the whole file.
func (d *decoder) readLock(n node) (_ lock.File, whole bool) {
	path := d.file.LockPath
	if d.options.WithoutLock || path == "" {
		return nil, false
	}
	content, err := d.read(path, lock.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		d.report(n, "there is no file %s; write it with: mcp-gateway lock --config %s", d.file.Relative(path), d.file.Path)
		return nil, false
	} else if err != nil {
		d.report(n, "%v", err)
		return nil, false
	}
	d.hash.Write(content)
	all, err := lock.Parse(content)
	if damage, ok := errors.AsType[*lock.ParseError](err); ok {
		at := policy.Source{File: path, Line: damage.Line, Column: damage.Column}
		if name := d.file.Relative(path); name != path {
			at.File = filepath.Join(filepath.Dir(d.file.Path), name) // as the policy itself is named
		}
		d.problems = append(d.problems, policy.Problem{Source: at, Message: damage.Message + "; restore the lock, or run mcp-gateway lock"})
	}
	return all, err == nil
}

// hints reads the annotations by which an entry narrows its tools.
func (d *decoder) hints(n node) policy.Annotations {
	hints, known := policy.Annotations{}, fields{}
	for hint := range lock.Annotations(nil) {
		known[hint] = func(n node) { hints[hint] = d.boolean(n) }
	}
	before := len(d.problems)
	if d.object(n, known); len(hints) == 0 && len(d.problems) == before {
		d.errorf(n, "name a hint, as in {readOnlyHint: true}, or remove the key")
	}
	if hints["readOnlyHint"] && hints["destructiveHint"] {
		d.errorf(n, "this can never match: a read-only tool is never destructive")
	}
	return hints
}
