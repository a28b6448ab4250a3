package lock

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

const (
	// format is the version of the file's layout.
	format = 1
	// MaxSize bounds a lock file, in bytes.
	MaxSize = 64 << 20
)

// A File maps the name of each locked upstream to what it offers.
type File map[string]*Server

// A ParseError says where a lock file is damaged.
type ParseError struct {
	Line, Column int
	Message      string
}

func (e *ParseError) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

// Read reads the lock file at path. An error names the path.
func Read(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, err
	} else if len(content) > MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxSize>>20)
	}
	f, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return f, nil
}

// Parse reads a lock file. Its error is a *ParseError.
func Parse(content []byte) (File, error) {
	content, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, &ParseError{1, 1, err.Error()}
	}
	p := &parser{content: content}
	f := p.file()
	if p.err != nil {
		return nil, p.err
	}
	return f, nil
}

// A parser keeps the first mistake that it meets, and goes on.
type parser struct {
	content []byte
	err     *ParseError
}

func (p *parser) failAt(offset int, format string, args ...any) {
	if p.err == nil {
		before := p.content[:min(offset, len(p.content))]
		column := len(before) - bytes.LastIndexByte(before, '\n')
		p.err = &ParseError{1 + bytes.Count(before, []byte("\n")), column, fmt.Sprintf(format, args...)}
	}
}

// fail reports a mistake at value, which must be a part of the content.
func (p *parser) fail(value []byte, format string, args ...any) {
	for offset := range p.content {
		if p.err != nil || &p.content[offset] == &value[0] {
			p.failAt(offset, format, args...)
			return
		}
	}
}

func (p *parser) is(value []byte, kind rawjson.Kind, what string) bool {
	if rawjson.KindOf(value) != kind {
		p.fail(value, "%s must be %s", what, kind)
	}
	return rawjson.KindOf(value) == kind
}

func (p *parser) file() File {
	root := bytes.TrimSpace(p.content)
	if err := rawjson.Check(p.content); err != nil {
		// The decoder can say where the syntax fails.
		decoder := jsontext.NewDecoder(bytes.NewReader(p.content))
		_, problem := decoder.ReadValue()
		offset := decoder.InputOffset()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](problem); ok {
			offset, err = syntax.ByteOffset, syntax.Err
		}
		p.failAt(int(offset), "this is not the JSON that the lock command wrote: %v", err)
		return nil
	}
	if version := rawjson.At(root, "format"); version == nil || rawjson.At(root, "upstreams") == nil {
		p.fail(root, "a lock has the keys format and upstreams")
	} else if string(version) != strconv.Itoa(format) {
		p.fail(version, "this release reads locks of format %d", format)
	}
	f := File{}
	for key, value := range rawjson.Members(root) {
		switch {
		case string(key) == "format":
		case string(key) != "upstreams":
			p.fail(value, "unknown key %s", quoted(string(key)))
		case p.is(value, rawjson.Object, "upstreams"):
			for name, server := range rawjson.Members(value) {
				if p.is(server, rawjson.Object, "an upstream") {
					f[string(name)] = p.server(server)
				}
			}
		}
	}
	return f
}

func (p *parser) server(object []byte) *Server {
	s := NewServer(mcp.ProfileOf(object))
	for key, value := range rawjson.Members(object) {
		switch key := string(key); key {
		case "serverInfo", "capabilities":
			p.is(value, rawjson.Object, key)
		case "instructions":
			p.is(value, rawjson.String, key)
		case Tools.key():
			p.entries(s, Tools, value)
		case Prompts.key():
			p.entries(s, Prompts, value)
		case Templates.key():
			p.entries(s, Templates, value)
		default:
			p.fail(value, "unknown key %s", quoted(key))
		}
	}
	return s
}

func (p *parser) entries(s *Server, k Kind, object []byte) {
	if !p.is(object, rawjson.Object, k.key()) {
		return
	}
	for name, entry := range rawjson.Members(object) {
		switch {
		case !p.is(entry, rawjson.Object, "a "+kinds[k].word):
		case len(name) == 0 || rawjson.At(entry, k.nameKey()) != nil:
			p.fail(entry, "a %s is named by its key alone, which cannot be empty", kinds[k].word)
		default:
			if err := s.Add(k, rawjson.Set(entry, k.nameKey(), rawjson.Quote(string(name)))); err != nil {
				p.fail(entry, "%v", err)
			}
		}
	}
}

// Encode returns the file's content. The same offers always give the same bytes.
// Each entry stands under its name, so that a diff shows what a line belongs to.
func (f File) Encode() []byte {
	upstreams := map[string]any{}
	for name, s := range f {
		object := s.profile()
		for k := range Kinds {
			entries := map[string]any{}
			for name, entry := range s.entries[k] {
				entries[name] = decode(rawjson.Delete(entry, k.nameKey()))
			}
			if len(entries) > 0 {
				object[k.key()] = entries
			}
		}
		upstreams[name] = object
	}
	return append(escapeInvisible(encode(map[string]any{"format": format, "upstreams": upstreams}, "  ")), '\n')
}

// profile returns the members of a server's object that are not lists.
func (s *Server) profile() map[string]any {
	object := map[string]any{}
	if s.Profile.Info != nil {
		object["serverInfo"] = decode(s.Profile.Info)
	}
	if s.Profile.Capabilities != nil {
		object["capabilities"] = decode(s.Profile.Capabilities)
	}
	if s.Profile.Instructions != "" {
		object["instructions"] = s.Profile.Instructions
	}
	return object
}

// escapeInvisible escapes the characters of JSON text that a reviewer would not
// see, though a model reads them: tags, joiners, bidirectional controls and the like.
func escapeInvisible(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		blank := unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) || r == '\u2800' // an empty Braille cell
		if r == '\n' || (unicode.IsPrint(r) && !blank) {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// Write replaces the file at path by content in one step, so that a gateway
// which watches it never reads a part. If path is a link, its target is replaced.
func Write(path string, content []byte) error {
	if len(content) > MaxSize {
		return fmt.Errorf("the lock would be larger than the limit of %d MiB", MaxSize>>20)
	}
	mode := fs.FileMode(0o644)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }() // it is gone if the rename has worked
	_, err = temporary.Write(content)
	if err = errors.Join(err, temporary.Chmod(mode), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
