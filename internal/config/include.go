package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"mcp-gateway/policy"
)

const (
	maxIncludes     = 10_000
	maxIncludedSize = 32 << 20 // all together
)

// Glob returns the files that an include pattern names. A wildcard passes over
// the files and folders that editors and Kubernetes keep for themselves. A folder
// that cannot be read is an error, because the tenants declared in it would
// otherwise fall under the "*" entry.
func Glob(pattern string) ([]string, error) {
	matches, err := glob(filepath.Clean(pattern))
	return slices.DeleteFunc(matches, isFolder), err
}

func glob(pattern string) (matches []string, err error) {
	if !hasWildcard(escaped.ReplaceAllString(pattern, "")) {
		return []string{escaped.ReplaceAllString(pattern, "$1")}, nil
	}
	name := filepath.Base(pattern)
	if _, err := filepath.Match(name, ""); err != nil || strings.Contains(name, "**") {
		return nil, errors.New("expected a pattern such as tenants/*.yaml; * stays within one folder")
	}
	folders, err := glob(filepath.Dir(pattern))
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if errors.Is(err, syscall.ENOTDIR) && hasWildcard(filepath.Dir(pattern)) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if matched, _ := filepath.Match(name, entry.Name()); matched && (entry.Name() == name || !isScratch(entry.Name())) {
				matches = append(matches, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return matches, err
}

var escaped = regexp.MustCompile(`\\(.)`)

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func isScratch(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~")
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

var globSyntax = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (d *decoder) include(n node) {
	before := len(d.problems)
	var paths []string
	for _, item := range d.nonEmptyList(n) {
		paths = append(paths, d.included(item)...)
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	if len(paths) > maxIncludes {
		d.errorf(n, "this names %d files, and the limit is %d", len(paths), maxIncludes)
		return
	}
	dir, room := d.dir, maxIncludedSize
	defer func() { d.dir = dir }()
	for _, path := range paths {
		content, err := d.read(path, maxFileSize)
		room -= len(content)
		if err != nil {
			d.errorf(n, "%v", err)
		} else if room < 0 {
			d.errorf(n, "the included files are larger than %d MiB together", maxIncludedSize>>20)
			return
		} else if root, ok := d.parse(path, content); ok {
			d.dir = filepath.Dir(path)
			d.object(root, fields{"tenants": decisive(d.tenants)}, "tenants")
		}
	}
	allRead := len(d.problems) == before || !d.failed()
	d.finalChecks = append(d.finalChecks, d.checkOneDefault, func() {
		// With no tenants at all, everybody would be let into the tenant default.
		if len(d.file.Rules.Tenants) == 0 && allRead {
			d.errorf(n, "this brings in no tenant, and the file declares none")
		}
	})
}

// included returns the files that one include pattern names, except the policy file itself.
func (d *decoder) included(n node) []string {
	pattern := d.required(d.text)(n)
	if pattern == "" || d.lacks(n) {
		return nil
	}
	wild := hasWildcard(pattern)
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(globSyntax.Replace(d.dir), pattern)
	}
	d.options.Observe(Input{Path: pattern, Glob: true})
	paths, err := Glob(pattern)
	switch {
	case err != nil:
		d.errorf(n, "%v", err)
	case len(paths) == 0 && wild:
		d.warnf(n, "include: no file matches %s", pattern)
	case len(paths) == 0:
		d.errorf(n, "this is a folder; name its files, as in tenants/*.yaml")
	}
	self, _ := os.Stat(d.file.Path)
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && self != nil && os.SameFile(self, info)
	})
}

// checkOneDefault reports a "*" tenant that is declared more than once.
func (d *decoder) checkOneDefault() {
	var first *policy.Source
	for _, t := range d.file.Rules.Tenants {
		if t.ID == policy.AnyTenant && first == nil {
			first = &t.Source
		} else if t.ID == policy.AnyTenant {
			d.problems = append(d.problems, policy.Problem{Source: t.Source, Message: fmt.Sprintf(`tenant "*" is also at %s`, first)})
		}
	}
}
