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
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden file")

const (
	module     = "mcp-gateway"
	moduleRoot = "../../.."
	goldenFile = "testdata/api.txt"
)

var publicPackages = []string{"authn", "policy", "proxy", "upstream"}

func TestExportedAPIMatchesGoldenFile(t *testing.T) {
	imports := importer.ForCompiler(token.NewFileSet(), "gc", openExportData)
	var got []string
	for _, name := range publicPackages {
		// The test cache sees what this process reads, but not what "go list" does.
		if _, err := os.ReadDir(filepath.Join(moduleRoot, name)); err != nil {
			t.Fatal(err)
		}
		pkg, err := imports.Import(module + "/" + name)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, describe(pkg)...)
	}

	if *update {
		if err := os.WriteFile(goldenFile, []byte(strings.Join(got, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	golden, err := os.ReadFile(goldenFile)
	if err != nil {
		t.Fatal(err)
	}
	want := strings.FieldsFunc(string(golden), func(r rune) bool { return r == '\n' || r == '\r' })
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
