package policy

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/template"
)

// newURITarget normalises uri. It is not safe if a server could resolve it to
// another place than the one that it spells.
func newURITarget(uri string) (t target, safe bool) {
	t = target{kind: resource, name: uri, exact: normalizeURI(uri)}
	t.loose = loosenURI(t.exact)
	if template.Disguised(uri) || template.Disguised(t.exact) || uri != template.Trim(uri) {
		return t, false
	}
	segments := strings.FieldsFunc(t.exact, func(r rune) bool { return strings.ContainsRune("/?#:=&", r) })
	return t, !slices.ContainsFunc(segments, template.IsDots)
}

// normalizeURI lowers the scheme and decodes escapes. The host keeps its case:
// under a server's own scheme it is often a name in which case matters.
func normalizeURI(uri string) string {
	if colon := strings.IndexAny(uri, ":/"); colon > 0 && uri[colon] == ':' {
		uri = lowerASCII(uri[:colon]) + uri[colon:]
	}
	return decodeURI(uri)
}

// decodeURI leaves ? and # escaped, since those differ from the bare ones.
func decodeURI(uri string) string {
	if !strings.Contains(uri, "%") {
		return uri
	}
	pieces := strings.Split(uri, "%")
	for i, piece := range pieces[1:] {
		pieces[i+1] = "%" + piece
		if char, err := url.PathUnescape("%" + piece[:min(2, len(piece))]); err == nil && char != "?" && char != "#" {
			pieces[i+1] = char + piece[2:]
		}
	}
	return strings.Join(pieces, "")
}

// loosenURI also ignores case, doubled slashes and file://localhost.
func loosenURI(uri string) string {
	var loose []byte
	for _, char := range []byte(mcp.Loosen(uri)) {
		if char != '/' || len(loose) == 0 || loose[len(loose)-1] != '/' {
			loose = append(loose, char)
		}
	}
	if path, ok := strings.CutPrefix(string(loose), "file:/localhost/"); ok {
		return "file:/" + path
	}
	return string(loose)
}

// A uriPattern is a glob whose pieces may hold a caller's values.
type uriPattern struct {
	template *template.Template
	// exact and loose are the pattern's globs, if it is the same for all callers.
	exact, loose glob
}

func newURIPattern(source string) (uriPattern, error) {
	t, err := template.Parse(source)
	if err != nil {
		return uriPattern{}, err
	}
	var shape strings.Builder
	for _, part := range t.Parts {
		shape.WriteString(part.Literal)
		if part.Name != "" {
			shape.WriteRune(valueMark)
		}
	}
	for segment := range strings.SplitSeq(shape.String(), "/") {
		if strings.ContainsRune(segment, valueMark) && strings.Contains(segment, "*") {
			return uriPattern{}, errValueBesideWildcard
		}
	}
	if _, safe := newURITarget(shape.String()); !safe {
		return uriPattern{}, errors.New("it can never match, since URIs with dot segments, backslashes or encoded separators are refused")
	}
	p := uriPattern{template: t}
	if t.Constant() {
		p.exact, _, _ = p.render(nil, nil)
		p.loose = p.exact.appendLoosened(nil)
	}
	return p, nil
}

// valueMark stands for a caller's value while a pattern is checked.
const valueMark = '\uE000'

var errValueBesideWildcard = errors.New(`beside a wildcard, a placeholder must fill a whole segment between slashes: "{tenant}-*" would give acme what is acme-eu's`)

// render returns the glob for c, and how many of its wildcards stand before a
// value of c's. It builds the glob in buffer, which must be empty, and reports
// false if c lacks a usable value.
func (p uriPattern) render(buffer glob, c *Caller) (g glob, narrow int, ok bool) {
	if p.exact != nil {
		return p.exact, 0, true
	}
	g = buffer
	g = append(g, "")
	for i := range p.template.Parts {
		part := &p.template.Parts[i]
		var pieces []string
		if part.Name != "" {
			value, err := part.Text(c, template.Path)
			if err != nil || strings.Contains(value, "%") {
				return nil, 0, false
			}
			// A wildcard before the value must not swallow somebody else's segment.
			pieces, narrow = []string{value}, len(g)-1
		} else {
			pieces = newGlob(part.Literal)
		}
		g[len(g)-1] += pieces[0]
		g = append(g, pieces[1:]...)
	}
	for i := range g {
		g[i] = decodeURI(g[i])
	}
	if scheme, rest, ok := strings.Cut(g[0], "://"); ok {
		g[0] = lowerASCII(scheme) + "://" + rest
	}
	return g, narrow, true
}

// appendLoosened appends the pieces of g in the form that matches loosened URIs.
func (g glob) appendLoosened(dst glob) glob {
	for _, piece := range g {
		dst = append(dst, loosenURI(piece))
	}
	return dst
}

// addTo files p in x under number, by each glob that match may try. A pattern
// with a placeholder is filed as one that may match any URI.
func (p uriPattern) addTo(x *globIndex, number int, does effect) {
	if p.exact == nil {
		x.add(matchAll, number)
		return
	}
	x.add(p.exact, number)
	if does == restricts {
		x.add(p.loose, number)
	}
}

// match fails closed: without the caller's value, a pattern grants nothing and restricts all.
func (p uriPattern) match(c *Caller, t target, does effect) bool {
	g, narrow, ok := p.render(make(glob, 0, 4), c)
	if !ok {
		return does == restricts
	}
	if does == grants {
		return g.matchNarrow(t.exact, narrow) && !g.hidesEmptySegment(t.exact)
	}
	// Loosening drops slashes that the pattern may need, so the exact form counts too.
	if g.match(t.exact) {
		return true
	}
	loose := p.loose
	if loose == nil {
		loose = g.appendLoosened(g[:0]) // g was rendered for this match alone
	}
	forms, n := t.forms(restricts)
	return slices.ContainsFunc(forms[1:n], loose.match)
}

// hidesEmptySegment reports whether uri has more empty segments than a pattern
// for part of a scheme spells. A server that joins segments starts again from
// the root at one, and a server that drops it shifts the others.
func (g glob) hidesEmptySegment(uri string) bool {
	pattern := strings.Join(g, "*")
	if _, rest, _ := strings.Cut(pattern, ":"); !strings.Contains(strings.TrimPrefix(rest, "//"), "/") {
		return false
	}
	return emptySegments(uri) > emptySegments(pattern)
}

func emptySegments(uri string) (count int) {
	for i := 1; i < len(uri) && uri[i] != '?' && uri[i] != '#'; i++ {
		if uri[i] == '/' && uri[i-1] == '/' {
			count++
		}
	}
	return count
}
