package inspect

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/rawjson"
)

// What is shorter than minSecret is taken for a setting, and could be a part of any word.
const minSecret, maxSecret = 8, 64 << 10

// Secrets keeps what ${VAR} and ${file:PATH} put into policies out of what is
// printed, which may end in the log of a pull request. The zero value is ready to use.
type Secrets struct {
	references map[string]string // by value
	replacer   *strings.Replacer
}

// Load reads a policy offline, and remembers the values that it takes in.
func (s *Secrets) Load(path string) (*config.File, error) {
	options := s.watch()
	options.Offline = true
	defer s.compile()
	return config.Load(path, options)
}

// watch returns the options of a load whose values s is to remember. Call compile after that load.
func (s *Secrets) watch() config.Options {
	if s.references == nil {
		s.references = map[string]string{}
	}
	return config.Options{LookupEnv: s.lookUp, Observe: s.observe}
}

// rememberLines makes s hide each line of a value that has several, such as a
// key in PEM, for output that is read line by line. The policy at path is no secret.
func (s *Secrets) rememberLines(path string) {
	for value, reference := range maps.Clone(s.references) {
		if strings.Contains(value, "\n") && reference != fileReference(path) {
			for line := range strings.Lines(value) {
				s.remember(strings.TrimSpace(line), reference)
			}
		}
	}
}

func fileReference(path string) string { return "${file:" + filepath.Base(path) + "}" }

func (s *Secrets) compile() {
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(s.references), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, value, s.references[value])
	}
	s.replacer = strings.NewReplacer(pairs...)
}

func (s *Secrets) lookUp(name string) (string, bool) {
	value, ok := os.LookupEnv(name)
	s.remember(value, "${"+name+"}")
	return value, ok
}

func (s *Secrets) observe(input config.Input) {
	// A pipe can be read only once, and that is for the loader.
	if info, err := os.Stat(input.Path); err == nil && info.Mode().IsRegular() && info.Size() <= maxSecret {
		content, _ := os.ReadFile(input.Path)
		s.remember(strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n"), fileReference(input.Path))
	}
}

func (s *Secrets) remember(value, reference string) {
	if quoted := rawjson.Quote(value); len(value) >= minSecret {
		s.references[value], s.references[string(quoted[1:len(quoted)-1])] = reference, reference
	}
}

func (s *Secrets) hide(text string) string {
	if s.replacer == nil {
		return text
	}
	return s.replacer.Replace(text)
}

var (
	credentialName  = regexp.MustCompile(`(?i)token|secret|passw|credential|auth|key|^\$\{file:`)
	credentialValue = regexp.MustCompile(`^[A-Za-z0-9_+=.-]{20,}$`)
)

// credentialIn returns the reference, such as ${API_KEY}, of a credential that
// text holds, or "". Other values, such as a folder or "production", may stand in a server's text by right.
func (s *Secrets) credentialIn(text string) string {
	for _, value := range slices.Sorted(maps.Keys(s.references)) {
		reference := s.references[value]
		// The first of two words is a scheme, such as Bearer.
		if words := strings.Fields(value); len(words) == 2 && len(words[1]) >= minSecret {
			value = words[1]
		}
		random := credentialValue.MatchString(value) && strings.ContainsAny(value, "0123456789")
		if (random || credentialName.MatchString(reference)) && strings.Contains(text, value) {
			return reference
		}
	}
	return ""
}

// hideInJSON keeps the result JSON, if need be as one string.
func (s *Secrets) hideInJSON(value []byte) []byte {
	hidden := s.hide(string(value))
	if rawjson.Check([]byte(hidden)) != nil {
		return rawjson.Quote(hidden)
	}
	return []byte(hidden)
}
