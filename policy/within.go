package policy

import (
	"errors"
	paths "path"
	"strings"

	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/template"
)

// maxPath is the longest path that within accepts, in bytes.
const maxPath = 4096

func parseFolder(source string) (*template.Template, error) {
	t, err := template.Parse(source)
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(source, "*"):
		return nil, errors.New("name the folder itself, without a wildcard")
	case source != "." && !strings.HasPrefix(source, "/") && (!t.Alone() || !strings.HasPrefix(t.Parts[0].Name, "vars.")):
		return nil, errors.New(`the folder must be an absolute path, a var that holds one, or "."`)
	}
	return t, nil
}

func renderFolder(t *template.Template, c *Caller) (string, error) {
	if !t.Alone() {
		dir, err := t.Text(c, template.Path)
		return paths.Clean(dir), err
	}
	// A var may hold a whole folder, provided that its slashes were written in
	// the policy and do not come from a claim.
	name := t.Parts[0].Name
	value, _ := c.Lookup(name)
	dir, _ := rawjson.Text(value)
	if !strings.HasPrefix(dir, "/") || !c.tenant.variable(strings.TrimPrefix(name, "vars.")).StartsWith("/") {
		return "", &template.Error{Name: name, Problem: "is not an absolute path written in the policy"}
	}
	return paths.Clean(dir), nil
}

// confinePath returns the cleaned form of path if it lies in all of dirs. A
// relative path is taken from the deepest. The folder "." demands a relative
// path that never climbs out.
func confinePath(path string, dirs []string) (cleaned string, ok bool) {
	if path == "" || len(path) > maxPath || template.Disguised(path) {
		return "", false
	}
	cleaned = paths.Clean(path)
	base := ""
	for _, dir := range dirs {
		if dir == "." && !plainlyRelative(cleaned) {
			return "", false
		}
		if dir != "." && len(dir) > len(base) {
			base = dir
		}
	}
	if !paths.IsAbs(cleaned) && base != "" {
		cleaned = paths.Clean(base + "/" + cleaned)
	}
	// Clean has taken out the plain dots; what is left would turn into dots,
	// or into another name, on a server that trims.
	if cleaned != "." && (cleaned != template.Trim(cleaned) || hasDots(cleaned)) {
		return "", false
	}
	for _, dir := range dirs {
		if dir != "." && !inFolder(cleaned, dir) {
			return "", false
		}
	}
	return cleaned, true
}

func hasDots(path string) bool {
	if !strings.Contains(path, ".") {
		return false
	}
	for segment := range strings.SplitSeq(path, "/") {
		if template.IsDots(segment) {
			return true
		}
	}
	return false
}

// inFolder reports whether path is dir or lies below it.
func inFolder(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return path == dir || (ok && strings.HasPrefix(rest, "/"))
}

// plainlyRelative also rules out what servers expand: ~, a drive and a URL,
// and a first segment that a servlet container would empty.
func plainlyRelative(cleaned string) bool {
	first, _, _ := strings.Cut(cleaned, "/")
	return first != "" && first != ".." && first[0] != '~' && first[0] != ';' && !strings.Contains(first, ":")
}
