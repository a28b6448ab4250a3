package inspect

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"mcp-gateway/internal/config"
	placeholders "mcp-gateway/internal/template"
	"mcp-gateway/upstream"
)

//go:embed starter.yaml.tmpl
var starterText string

var starterTemplate = template.Must(template.New("starter").Parse(starterText))

// What a server calls its tools and arguments goes into the file only if it is
// plain: anything else could be a wildcard, a placeholder or more YAML.
var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./:-]{0,127}$`)
	plainKey  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)
)

type starter struct {
	URL     string
	Headers []upstream.Header
	Tools   []string
	Skipped int
	Rules   []*suggestion
}

type suggestion struct {
	Path, Rule string
	Risk       risk
	Tools      []string
}

// Init writes a starter file for the server at url. headers are sent to it, and
// stand in the file as variables.
func Init(ctx context.Context, w io.Writer, url string, headers []upstream.Header) error {
	s, closeAll, err := open("--upstream", config.Quick{Listen: "127.0.0.1:0", Token: rand.Text(), URL: url, Headers: headers}.File())
	if err != nil {
		return err
	}
	defer closeAll()
	var l *listing
	for name, caller := range listers(s, &s.Rules.Routes[0]) {
		if l, err = list(ctx, s.Servers[name], caller); err != nil {
			return fmt.Errorf("cannot list the server's tools: %w", err)
		}
	}
	file := &starter{URL: config.Quote(placeholders.Escape(url))}
	for _, header := range headers {
		variable := "UPSTREAM_" + strings.ToUpper(regexp.MustCompile(`\W`).ReplaceAllString(header.Name, "_"))
		file.Headers = append(file.Headers, upstream.Header{Name: config.Quote(header.Name), Value: `"${` + variable + `}"`})
	}
	slices.SortFunc(l.tools, func(a, b listed) int { return strings.Compare(a.name, b.name) })
	seen := map[string]int{}
	for _, tool := range l.tools {
		seen[strings.ToLower(tool.name)]++
	}
	for _, tool := range l.tools {
		// Restrictions ignore case, so two such names cannot have rules of their own.
		fields := fieldsOf(tool.schema)
		if folded := strings.ToLower(tool.name); !plainName.MatchString(tool.name) || seen[folded] > 1 || !confinable(fields) {
			file.Skipped++
		} else {
			file.add(tool.name, fields)
		}
	}
	return starterTemplate.Execute(w, file)
}

// confinable reports whether each risky field has a path that a rule can name, and no other field shares.
func confinable(fields []field) bool {
	spellings := map[string]string{}
	for _, f := range fields {
		folded := strings.ToLower(f.path)
		if other, seen := spellings[folded]; (seen && other != f.path) || (f.odd && f.risk() != "") {
			return false
		}
		spellings[folded] = f.path
	}
	return true
}

func (s *starter) add(tool string, fields []field) {
	name := config.Quote(tool)
	s.Tools = append(s.Tools, name)
	var covered []string
	for _, f := range fields {
		if f.risk() == "" ||
			slices.ContainsFunc(covered, func(other string) bool { return inside(f.path, other) || inside(other, f.path) }) {
			continue
		}
		path, rule := suggestRule(f)
		covered = append(covered, path)
		path = config.Quote(path)
		i := slices.IndexFunc(s.Rules, func(r *suggestion) bool { return r.Path == path && r.Rule == rule })
		if i < 0 {
			i, s.Rules = len(s.Rules), append(s.Rules, &suggestion{Path: path, Rule: rule, Risk: f.risk()})
		}
		s.Rules[i].Tools = append(s.Rules[i].Tools, name)
	}
}

// suggestRule errs on the strict side: a rule that refuses too much is noticed at once.
func suggestRule(f field) (path, rule string) {
	inList, optional := strings.Contains(f.path, "[]"), ""
	if inList || strings.Contains(f.path, ".") {
		optional = ", optional: true"
	}
	pinned := map[risk]string{riskTenant: "{tenant}", riskNamespace: "{vars.namespace}", riskUser: "{subject}"}[f.risk()]
	switch {
	case f.risk() == riskCredential || f.unread || (f.kinds != nil && !f.is("string")):
		return strings.TrimRight(f.path, "[]"), "{forbid: true}"
	case f.risk() == riskPath:
		return f.path, `{within: "/srv/{tenant}"` + optional + "}"
	case f.risk() == riskRepository:
		return f.path, `{one_of: "{vars.repos}"` + optional + "}"
	case optional != "":
		return f.path, `{one_of: "` + pinned + `"` + optional + "}"
	}
	return f.path, `{pin: "` + pinned + `"}`
}
