package inspect

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"net/http"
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

var starterTemplate = template.Must(template.New("starter").Funcs(template.FuncMap{"join": strings.Join, "split": strings.Split}).Parse(starterText))

// What a server calls its tools and arguments goes into the file only if it is
// plain: anything else could be a wildcard, a placeholder or more YAML.
var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./:-]{0,127}$`)
	plainKey  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)
	// No segment of plainApp starts with a dot, so none is a dot segment, which the gateway always refuses.
	plainApp = regexp.MustCompile(`^ui:/(/[A-Za-z0-9_@~-][A-Za-z0-9_.:@~+=-]*)+/?(\?[A-Za-z0-9_.=&-]+)?$`)
)

const maxAppURI = 1024

type starter struct {
	URL     string
	SSE     bool
	Headers []upstream.Header
	// Tools and Apps are what is allowed, as YAML. Skipped and SkippedApps count what is not.
	Tools, Apps          []string
	Skipped, SkippedApps int
	// Rules are in force, and Doubts are comments.
	Rules, Doubts []*suggestion
}

// A suggestion is a guess, and the tools for which it was made.
type suggestion struct {
	guess
	Tools []string
}

// listURL lists the server at url. Like an MCP client, it falls back on the old
// SSE transport if the server refuses a POST, and reports whether it did.
func listURL(ctx context.Context, url string, headers []upstream.Header) (l *listing, sse bool, err error) {
	quick := config.Quick{Listen: "127.0.0.1:0", Token: rand.Text(), URL: url, Headers: headers}
	l, status, err := listQuick(ctx, quick)
	if refusesPost(status) {
		quick.SSE = true
		l, status, sseErr := listQuick(ctx, quick)
		if sseErr == nil {
			return l, true, nil
		}
		if status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			err = fmt.Errorf("%w\nwith transport: sse, %w", err, sseErr)
		}
	}
	return l, false, err
}

// refusesPost reports whether status is how a server of the old SSE transport answers a POST to its stream.
func refusesPost(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed
}

// listQuick lists the one upstream of quick. status is that of the HTTP answer that made it fail, if one did.
func listQuick(ctx context.Context, quick config.Quick) (l *listing, status int, err error) {
	s, err := rehearse("--upstream", config.Options{Content: quick.File()})
	if err != nil {
		return nil, 0, err
	}
	defer s.pool.Close()
	server := s.Upstreams[0]
	caller := listers(s.File, &s.Rules.Routes[0], config.Question{})[server.Name]
	if l, err = list(ctx, s.Servers[server.Name], caller); err != nil {
		return nil, statusOf(err), fmt.Errorf("cannot list the server's tools: %w", withHint(err, server, caller))
	}
	return l, 0, nil
}

// Init writes a starter file for the server at url. headers are sent to it, and
// stand in the file as variables.
func Init(ctx context.Context, w io.Writer, url string, headers []upstream.Header) error {
	l, sse, err := listURL(ctx, url, headers)
	if err != nil {
		return err
	}
	file := &starter{URL: config.Quote(placeholders.Escape(url)), SSE: sse}
	for _, header := range headers {
		variable := "UPSTREAM_" + strings.ToUpper(regexp.MustCompile(`\W`).ReplaceAllString(header.Name, "_"))
		file.Headers = append(file.Headers, upstream.Header{Name: config.Quote(header.Name), Value: `"${` + variable + `}"`})
	}
	file.addTools(l.tools)
	return starterTemplate.Execute(w, file)
}

// addTools allows and confines those of tools that rules can safely name, and counts the others.
func (s *starter) addTools(tools []listed) {
	slices.SortFunc(tools, func(a, b listed) int { return strings.Compare(a.name, b.name) })
	seen := map[string]int{}
	for _, tool := range tools {
		seen[strings.ToLower(tool.name)]++
	}
	for _, tool := range tools {
		// Restrictions ignore case, so two such names cannot have rules of their own.
		fields := fieldsOf(tool.schema)
		if folded := strings.ToLower(tool.name); !plainName.MatchString(tool.name) || seen[folded] > 1 || !confinable(fields) {
			s.Skipped++
		} else {
			s.add(tool, fields)
		}
	}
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

func (s *starter) add(tool listed, fields []field) {
	name := config.Quote(tool.name)
	s.Tools = append(s.Tools, name)
	for _, uri := range slices.Compact(tool.apps) {
		if len(uri) > maxAppURI || !plainApp.MatchString(uri) {
			s.SkippedApps++
		} else if quoted := config.Quote(uri); !slices.Contains(s.Apps, quoted) {
			s.Apps = append(s.Apps, quoted)
		}
	}
	for _, g := range guessRules(tool.name, fields) {
		list := &s.Rules
		if g.Doubtful {
			list = &s.Doubts
		}
		i := slices.IndexFunc(*list, func(other *suggestion) bool { return other.guess == g })
		if i < 0 {
			i, *list = len(*list), append(*list, &suggestion{guess: g})
		}
		(*list)[i].Tools = append((*list)[i].Tools, name)
	}
}
