package lock

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

func fixture(t testing.TB) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/format1.lock")
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func serverWith(t *testing.T, tools ...string) *Server {
	t.Helper()
	s := NewServer(mcp.Profile{})
	for _, tool := range tools {
		if err := s.Add(Tools, []byte(tool)); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestALockOfFormat1OpensWhole(t *testing.T) {
	f, err := Read("testdata/format1.lock")
	if err != nil {
		t.Fatal(err)
	}
	notes := f["notes"]
	for got, want := range map[string]string{
		notes.Profile.Instructions:    "Search first.\nThen read.\u200b",
		string(notes.Profile.Info):    `{"name":"notes","version":"1.2.0"}`,
		string(notes.List(Prompts)):   `[{"arguments":[{"name":"topic","required":true}],"name":"review"}]`,
		string(notes.List(Templates)): `[{"name":"note","uriTemplate":"notes://{id}"}]`,
		string(rawjson.At(notes.Entry(Tools, "search"), "inputSchema", "properties", "limit", "maximum")): "9007199254740993",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if !bytes.Equal(f.Encode(), fixture(t)) {
		t.Errorf("written again, it is\n%s", f.Encode())
	}
}

func TestALockReadsAlikeHoweverItWasSaved(t *testing.T) {
	clean := fixture(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{
		"a byte order mark": append([]byte("\ufeff"), clean...),
		"CRLF":              bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n")),
		"UTF-16":            wide,
		"no last line end":  bytes.TrimSpace(clean),
	} {
		if f, err := Parse(content); err != nil || !bytes.Equal(f.Encode(), clean) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheOrderOfAServersListDoesNotShow(t *testing.T) {
	one := File{"s": serverWith(t, `{"name":"a","title":"A"}`, `{"name":"b"}`)}
	other := File{"s": serverWith(t, `{ "name": "b" }`, `{"title":"\u0041","name":"a"}`, `{"name":"b"}`)}
	if !bytes.Equal(one.Encode(), other.Encode()) {
		t.Errorf("these differ:\n%s\n%s", one.Encode(), other.Encode())
	}
}

func TestInvisibleCharactersAreEscaped(t *testing.T) {
	for char, want := range map[string]string{
		"\u200b": `\u200b`, "\u202e": `\u202e`, "\U000e0041": `\udb40\udc41`, "\ufe0f": `\ufe0f`, "\u3164": `\u3164`,
		"\u00a0": `\u00a0`, "\u2800": `\u2800`, "\u007f": `\u007f`, "\u0085": `\u0085`,
	} {
		name := "a" + char
		content := File{"s": serverWith(t, `{"name":"`+name+`","description":"b`+char+`"}`)}.Encode()
		if bytes.Contains(content, []byte(char)) || bytes.Count(content, []byte(want)) != 2 {
			t.Errorf("%+q is written as %s", char, content)
		}
		if f, err := Parse(content); err != nil || !slices.Equal(f["s"].Names(Tools), []string{name}) {
			t.Errorf("%+q does not come back: %v", char, err)
		}
	}
}

func TestDamageIsReportedAtItsLine(t *testing.T) {
	const start = "{\n\"format\": 1,\n\"upstreams\": {\"s\": {\n"
	for content, want := range map[string]string{
		"":                                      "1:1: this is not the JSON",
		"[]":                                    "1:1: a lock has the keys",
		start:                                   "4:1: this is not the JSON",
		start + "<<<<<<< HEAD\n}}}":             "4:1: this is not the JSON",
		start + `"tool": {}}}}`:                 "4:9: unknown key tool",
		start + `"tools": []}}}`:                "4:10: tools must be",
		start + `"tools": {"a": 1}}}}`:          "4:16: a tool must be",
		start + `"tools": {"a": {},"a": {}}}}}`: "4:19: this is not the JSON",
		start + `"tools": {"a": {"name": "b"}}}}}`: "4:16: a tool is named by its key alone",
		start + `"instructions": 1}}}`:             "4:17: instructions must be",
		`{"format": 2, "upstreams": {}}`:           "1:12: this release reads locks of format 1",
	} {
		if _, err := Parse([]byte(content)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestAServerCannotListTwoToolsUnderOneNameOrTooMany(t *testing.T) {
	s := serverWith(t, `{"name":"a"}`)
	if err := s.Add(Tools, []byte(`{"name":"a","title":"other"}`)); err == nil {
		t.Error("a second tool of the same name was taken")
	}
	var err error
	for i := int64(0); err == nil && i <= maxEntries; i++ {
		err = s.Add(Tools, []byte(`{"name":"`+string(rawjson.Integer(i))+`"}`))
	}
	if err == nil || len(s.Names(Tools)) != maxEntries {
		t.Errorf("it holds %d tools, and the error is %v", len(s.Names(Tools)), err)
	}
}

func TestWriteReplacesTheFileInOneStep(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "real.lock"), filepath.Join(dir, "gateway.lock")
	if err := errors.Join(os.WriteFile(target, []byte("old"), 0o600), os.Symlink(target, link)); err != nil {
		t.Fatal(err)
	}
	// A reader that has the old file open must go on seeing all of it.
	reader, err := os.Open(link)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if err := Write(link, []byte("new")); err != nil {
		t.Fatal(err)
	}
	seen := make([]byte, 3)
	_, _ = reader.Read(seen)
	now, _ := os.ReadFile(target)
	info, _ := os.Stat(target)
	entries, _ := os.ReadDir(dir)
	if string(seen) != "old" || string(now) != "new" || info.Mode().Perm() != 0o600 || len(entries) != 2 {
		t.Errorf("the reader saw %q; the file has %q and mode %v; the folder has %v", seen, now, info.Mode(), entries)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fixture(f))
	f.Add([]byte(`{"format":1,"upstreams":{"s":{"tools":{"a":{"name":1}},"x":0}}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := Parse(content)
		if err != nil {
			if damage, ok := errors.AsType[*ParseError](err); !ok || damage.Line < 1 || damage.Column < 1 {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		again, err := Parse(file.Encode())
		if err != nil || !bytes.Equal(again.Encode(), file.Encode()) {
			t.Fatalf("what was read does not come back (%v):\n%s", err, file.Encode())
		}
	})
}
