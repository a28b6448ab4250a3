package config

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

const repository = "../.."

// filesIn returns the files below the repository's folders that match a pattern.
func filesIn(t *testing.T, pattern string, folders ...string) (paths []string) {
	t.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	err := fs.WalkDir(os.DirFS(repository), ".", func(path string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(path, "/")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && !slices.Contains(folders, top):
			return fs.SkipDir
		case !entry.IsDir() && matches(path):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no %s in %v: %v", pattern, folders, err)
	}
	return paths
}

func TestShippedPoliciesLoadWithoutWarnings(t *testing.T) {
	for _, path := range filesIn(t, `/.*\.ya?ml$`, "examples", "configs") {
		f, err := Load(filepath.Join(repository, path), Options{Offline: true, LookupEnv: environment(nil)})
		if err != nil {
			t.Error(err)
		} else if f.Warnings != nil {
			t.Error(Errors(f.Warnings))
		}
	}
}

var yamlBlock = regexp.MustCompile("(?ms)^( *)```ya?ml\r?\n(.*?)^ *```")

func TestEveryYAMLBlockInTheManualLoads(t *testing.T) {
	blocks := 0
	for _, path := range filesIn(t, `^README\.md$|/.*\.md$`, "docs") {
		if path == "docs/tutorial.md" {
			continue // its blocks build on what init prints, so the interop tests run them in order
		}
		page, err := os.ReadFile(filepath.Join(repository, path))
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range yamlBlock.FindAllSubmatchIndex(page, -1) {
			blocks++
			if err := loadBlock(string(page[m[4]:m[5]])); err != nil {
				t.Errorf("the block at %s:%d: %v", path, 1+strings.Count(string(page[:m[0]]), "\n"), err)
			}
		}
	}
	if blocks == 0 {
		t.Error("found no blocks")
	}
}

func TestABrokenBlockIsCaught(t *testing.T) {
	for block, want := range map[string]string{
		"listen: :80\n":                           "the key version is missing",
		"# at the top\nlisen: :80\n":              "did you mean listen?",
		"# under routes[]\nalow: []\n":            "did you mean allow?",
		"# under routes\n- path: /a\n":            "the key upstream is missing",
		"# under upstreams.NAME\ntimeout: 1\n":    "with its unit",
		"# under routes[].confine[]\nredact: *\n": "not YAML",
		"# under nowhere\na: b\n":                 `unknown key "nowhere"`,
		"# under auth\ntokens: []\ntokens: []\n":  "repeated",
	} {
		if err := loadBlock(block); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", block, err, want)
		}
	}
}

// surroundings is the file that a fragment is put into. In a fragment's place,
// NAME and ID stand for the entries that are so called here.
const surroundings = `version: 1
auth:
  tokens: [{subject: ci, token: a-token-of-16-characters}]
tenants:
  "*": {}
  ID: {vars: {}}
upstreams:
  NAME: {url: "http://127.0.0.1:3000/mcp"}
routes:
  - path: /surroundings/mcp
    upstream: NAME
    allow: [{tools: "*", prompts: "*"}]
`

// firstEntries start the lists that the surroundings leave out.
var firstEntries = map[string]string{
	"issuers": `{url: "https://sso.corp.example"}`, "confine": `{tools: "*"}`, "deny": `{tools: hidden}`,
}

var (
	fragmentPlace = regexp.MustCompile(`^\s*# (?:at the top\b|under ([\w.\[\]]*[\w\]]))`)
	usedVar       = regexp.MustCompile(`\{vars\.(\w+)\}`)
)

// loadBlock loads a whole file, or a fragment whose first line says where it
// goes: "# at the top level", or "# under" and a path such as routes[].confine[].
func loadBlock(block string) error {
	if m := fragmentPlace.FindStringSubmatch(block); m != nil {
		var fragment yaml.Node
		if err := yaml.Unmarshal([]byte(block), &fragment); err != nil || len(fragment.Content) == 0 {
			return fmt.Errorf("the fragment is empty or not YAML: %w", err)
		}
		root := parseNode(surroundings)
		for _, name := range usedVar.FindAllStringSubmatch(block, -1) {
			descend(root, "tenants.ID.vars."+name[1]).SetString("sample")
		}
		layOver(descend(root, m[1]), fragment.Content[0])
		declareMembers(root)
		declareUpstreams(root)
		whole, err := yaml.Marshal(root)
		if err != nil {
			return err
		}
		block = string(whole)
	}
	if _, err := Load("gateway.yaml", Options{Content: []byte(block), Offline: true, WithoutLock: strings.Contains(block, "\nlock: "), LookupEnv: environment(nil)}); err != nil {
		return fmt.Errorf("%w\nin:\n%s", err, block)
	}
	return nil
}

func parseNode(text string) *yaml.Node {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		panic(err)
	}
	return document.Content[0]
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// descend returns the node at path, making what is not there.
func descend(n *yaml.Node, path string) *yaml.Node {
	for _, step := range strings.FieldsFunc(path, func(r rune) bool { return r == '.' }) {
		key, inList := strings.CutSuffix(step, "[]")
		if valueOf(n, key) == nil {
			value := cmp.Or(firstEntries[key], "{}")
			if !inList {
				value = "{}"
			}
			n.Content = append(n.Content, parseNode(key), parseNode(value))
		}
		if n = valueOf(n, key); n.Kind == yaml.SequenceNode && inList {
			n = n.Content[0]
		}
	}
	return n
}

// layOver merges mappings and replaces all else. A key that the fragment repeats stays repeated.
func layOver(base, fragment *yaml.Node) {
	if base.Kind != yaml.MappingNode || fragment.Kind != yaml.MappingNode || len(fragment.Content) == 0 {
		*base = *fragment
		return
	}
	original, seen := *base, map[string]bool{}
	base.Style = 0
	for i := 0; i < len(fragment.Content); i += 2 {
		key := fragment.Content[i].Value
		if value := valueOf(&original, key); value != nil && !seen[key] {
			layOver(value, fragment.Content[i+1])
		} else {
			base.Content = append(base.Content, fragment.Content[i:i+2]...)
		}
		seen[key] = true
	}
}

// declareMembers lets a fragment mount routes that it does not show.
func declareMembers(root *yaml.Node) {
	routes := valueOf(root, "routes")
	for _, route := range routes.Content {
		mount := cmp.Or(valueOf(route, "mount"), &yaml.Node{})
		for i := 1; i < len(mount.Content); i += 2 {
			routes.Content = append(routes.Content, parseNode("{upstream: NAME, path: "+mount.Content[i].Value+"}"))
		}
	}
}

// declareUpstreams lets a fragment's routes name upstreams that it does not show.
func declareUpstreams(root *yaml.Node) {
	for _, route := range valueOf(root, "routes").Content {
		names := []*yaml.Node{valueOf(route, "upstream")}
		if dedicated := valueOf(route, "dedicated"); dedicated != nil {
			for i := 1; i < len(dedicated.Content); i += 2 {
				names = append(names, dedicated.Content[i])
			}
		}
		for _, name := range names {
			if name != nil && valueOf(valueOf(root, "upstreams"), name.Value) == nil {
				descend(root, "upstreams."+name.Value+".url").SetString("http://127.0.0.1:3000/" + name.Value)
			}
		}
	}
}
