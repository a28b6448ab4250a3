package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/yaml.v3"

	"mcp-gateway/policy"
)

// Limits on a file. The last three count with aliases expanded.
const (
	maxFileSize = 8 << 20
	maxNodes    = 2_000_000
	maxDepth    = 64
	// bytesPerNode is how much of a scalar's text counts as one more node.
	bytesPerNode = 32
)

func readLimited(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return content, err
}

func (d *decoder) read(path string, limit int64) ([]byte, error) {
	d.options.Observe(Input{Path: path})
	return readLimited(path, limit)
}

// parse reads one YAML document.
func (d *decoder) parse(path string, content []byte) (root node, ok bool) {
	d.hash.Write(content)
	fail := func(line, column int, message string) (node, bool) {
		d.problems = append(d.problems, policy.Problem{Source: policy.Source{File: path, Line: line, Column: column}, Message: message})
		return node{}, false
	}
	// The parser refuses a %YAML 1.2 directive. Passing it off as 1.1 is safe,
	// since the decoder interprets scalars itself.
	content = versionDirective.ReplaceAll(toUTF8(content), []byte("%YAML 1.1"))
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), "\n")
	for i, line := range lines {
		if column, problem := badCharacter(line); problem != "" {
			return fail(i+1, column, problem)
		}
	}
	stream := yaml.NewDecoder(bytes.NewReader(content))
	var document yaml.Node
	err := stream.Decode(&document)
	if errors.Is(err, io.EOF) || (err == nil && document.Content[0].Tag == "!!null") {
		return fail(1, 1, "the file is empty")
	}
	for err == nil {
		var next yaml.Node
		if err = stream.Decode(&next); err == nil && next.Content[0].Tag != "!!null" {
			return fail(next.Line, 1, "a second document starts here; the file must hold one")
		}
	}
	if !errors.Is(err, io.EOF) {
		return fail(explainSyntax(err, lines))
	}
	if culprit := d.charge(document.Content[0], 0); culprit != nil {
		return fail(culprit.Line, culprit.Column, fmt.Sprintf(
			"with its aliases expanded, the file is larger than %d values, deeper than %d levels, or contains itself", maxNodes, maxDepth))
	}
	return node{Node: document.Content[0], file: path}.resolved(), true
}

// charge counts n and all below it against the budget, with aliases expanded. It
// returns the node at which the budget or maxDepth is exceeded, or nil.
func (d *decoder) charge(n *yaml.Node, depth int) *yaml.Node {
	if d.budget -= 1 + len(n.Value)/bytesPerNode; d.budget < 0 || depth > maxDepth {
		return n
	}
	if n.Alias != nil && d.charge(n.Alias, depth+1) != nil {
		return n
	}
	for _, child := range n.Content {
		if culprit := d.charge(child, depth+1); culprit != nil {
			return culprit
		}
	}
	return nil
}

// toUTF8 decodes UTF-16, with or without its mark, and drops a UTF-8 mark.
func toUTF8(content []byte) []byte {
	if len(content) >= 2 && (content[0] == 0 || content[1] == 0 || content[0] >= 0xfe) {
		order := unicode.LittleEndian
		if content[0] == 0 {
			order = unicode.BigEndian
		}
		if decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(content); err == nil {
			content = decoded
		}
	}
	return bytes.TrimLeft(content, "\ufeff")
}

func badCharacter(line string) (column int, problem string) {
	for i, r := range line {
		column++
		if _, size := utf8.DecodeRuneInString(line[i:]); r == utf8.RuneError && size == 1 {
			return column, "this character is not UTF-8; save the file as UTF-8"
		}
		// YAML takes U+0085 and the last two for line breaks, which could end a comment unseen.
		if (r < ' ' && r != '\t') || (r >= 0x7f && r <= 0x9f) || r == '\u2028' || r == '\u2029' {
			return column, fmt.Sprintf("the control character %U cannot stand in the file; delete it", r)
		}
	}
	return 0, ""
}

var (
	versionDirective = regexp.MustCompile(`^%YAML 1\.2`)
	syntaxError      = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor    = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	brokenKey        = regexp.MustCompile(`^(?:- )?[a-z_]+(?:：|:[^\s/])`)
	quotedText       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'|(?:^|\s)#.*`)
)

// syntaxHints name the usual causes. The first group marks the column.
var syntaxHints = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile(`^[ -]*(\t)\s*\S`), "a tab cannot indent YAML; use spaces"},
	{regexp.MustCompile(`^\s*([\x{a0}\x{2000}-\x{200b}\x{3000}\x{feff}])`), "this is a no-break or invisible space; indent with plain spaces"},
	{regexp.MustCompile(`[:,-]([\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}])`), "this is a no-break or invisible space; type a plain one"},
	{regexp.MustCompile(`^\s*(?:- )?[a-z_]+(：)`), "this is a full-width colon; type a plain one"},
	{regexp.MustCompile(`([“”‘’])`), "these are curly quotes; use straight ones"},
	{regexp.MustCompile(`(?:^|[\s\[,])(\*)(?:$|[^\w-])`), `a value that starts with * must be in quotes, as in "*"`},
	{regexp.MustCompile(`(?:[\w/](\{)[a-z_]+[.}]|(\{)[a-z_.]+\}[\w/-])`), `a value with a placeholder must be in quotes, as in "{tenant}/*"`},
	{regexp.MustCompile(`[{\[].*(\$)\{`), `inside [ ] or { }, a value with ${VAR} must be in quotes`},
	{regexp.MustCompile(`\{.*\w(\[)\]`), `inside { }, a path with [] must be in quotes`},
	{regexp.MustCompile(`^\s*(?:- )?[a-z_]+(:)[^\s/]`), "a colon after a key needs a space after it"},
	{regexp.MustCompile(`^(<{7}|={7}|>{7})`), "this is a merge conflict marker"},
	{regexp.MustCompile("^\\s*(```)"), "this is a Markdown code fence; delete the line"},
}

// maxHintTrials bounds how often a file is parsed again to test a hint.
const maxHintTrials = 3

// failsAlike reports whether parsing only these lines gives the same error as err.
func failsAlike(lines []string, err error) bool {
	again := yaml.Unmarshal([]byte(strings.Join(lines, "\n")+"\n"), new(yaml.Node))
	return again != nil && again.Error() == err.Error()
}

// explainSyntax finds the cause of a syntax error. The parser's line may be
// that of the enclosing block, so the search goes on from there.
func explainSyntax(err error, lines []string) (line, column int, message string) {
	line, message = 1, err.Error()
	if m := syntaxError.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		line, message = min(max(line, 1), len(lines)), m[2]
	}
	anchor := unknownAnchor.FindStringSubmatch(message)
	first := line - 1
	if strings.HasPrefix(message, "mapping values") || strings.Contains(message, "document start") {
		// A key that lacks its colon and space is only noticed at the next one.
		for i := first - 1; i >= 0 && first == line-1; i-- {
			if text := strings.TrimSpace(lines[i]); brokenKey.MatchString(text) {
				first = i
			} else if text != "" && text[0] != '#' {
				break
			}
		}
	}
	for i, trials := first, 0; i < len(lines) && trials < maxHintTrials; i++ {
		bare := quotedText.ReplaceAllStringFunc(lines[i], func(text string) string { return strings.Repeat("x", len(text)) })
		if anchor != nil {
			if at := strings.Index(bare, "*"+anchor[1]); at >= 0 {
				return i + 1, at + 1, "no anchor of this name comes before this; a value that starts with * must be in quotes"
			}
			continue
		}
		for _, h := range syntaxHints {
			if m := h.pattern.FindStringSubmatchIndex(bare); m != nil {
				trials++
				if failsAlike(lines[:i], err) {
					break // the cause is above this line
				}
				return i + 1, utf8.RuneCountInString(lines[i][:max(m[2], m[len(m)-2])]) + 1, h.hint
			}
		}
	}
	if strings.Contains(message, "escape") {
		return line, 1, message + "; put a regexp or a Windows path in single quotes"
	}
	return line, 1, "YAML syntax: " + message + "; check the indentation, quotes and brackets from here on"
}
