package apicheck

import (
	"bytes"
	"flag"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden file")

const (
	module     = "mcp-gateway"
	moduleRoot = "../../.."
	goldenFile = "testdata/api.txt"
	// promisedFile is the golden file as commit 2279257 had it. Never edit it.
	promisedFile = "testdata/api-2279257.txt"
)

var publicPackages = []string{"authn", "policy", "proxy", "upstream"}

func TestExportedAPIMatchesGoldenFile(t *testing.T) {
	got := exportedAPI(t)
	if *update {
		if err := os.WriteFile(goldenFile, []byte(strings.Join(got, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want := readLines(t, goldenFile)
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("gone, which breaks users' code: %s", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("new: %s", line)
		}
	}
	if t.Failed() {
		t.Log(`if that is meant, run "make api" and commit ` + goldenFile)
	}
}

// internalPath matches the import path of an internal package. No user's program
// can name such a package, so it is free to move.
var internalPath = regexp.MustCompile(module + `/internal/[\w/]+`)

func TestAllThatCommit2279257ExportedIsStillThere(t *testing.T) {
	today := map[string]bool{}
	for _, line := range exportedAPI(t) {
		today[internalPath.ReplaceAllString(line, "internal")] = true
	}
	for _, line := range readLines(t, promisedFile) {
		if !today[internalPath.ReplaceAllString(line, "internal")] {
			t.Errorf("gone or changed, which breaks programs written against 2279257; put it back: %s", line)
		}
	}
}

// exportedAPI describes the public packages as they are now.
func exportedAPI(t *testing.T) (lines []string) {
	t.Helper()
	imports := importer.ForCompiler(token.NewFileSet(), "gc", openExportData)
	for _, name := range publicPackages {
		// The test cache sees what this process reads, but not what "go list" does.
		if _, err := os.ReadDir(filepath.Join(moduleRoot, name)); err != nil {
			t.Fatal(err)
		}
		pkg, err := imports.Import(module + "/" + name)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, describe(pkg)...)
	}
	return lines
}

func readLines(t *testing.T, file string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		t.Fatalf("%s is empty", file)
	}
	return lines
}

// openExportData compiles a package and opens the compiler's summary of it.
func openExportData(importPath string) (io.ReadCloser, error) {
	cmd := exec.Command("go", "list", "-export", "-f", "{{.Export}}", importPath)
	cmd.Stderr = os.Stderr
	file, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(string(bytes.TrimSpace(file)))
}
