package config

import (
	"strings"
	"testing"
)

func TestAPlaceholderInsideAReferenceIsExplained(t *testing.T) {
	const noPlaceholders = "placeholders such as {email} do not work inside ${…}"
	for value, want := range map[string]string{
		"${file:secrets/{email}}":              noPlaceholders,
		"Bearer ${file:keys/{tenant}/api.txt}": noPlaceholders,
		"${file:{vars.key_file}}":              noPlaceholders,
		"${KEY_{tenant}}":                      noPlaceholders,
		"${file:${DIR}/key}":                   "cannot stand inside another",
	} {
		for _, offline := range []bool{false, true} {
			content := withUpstream(`headers: {X-Key: "` + value + `"}`)
			_, err := Load("gateway.yaml", Options{Content: []byte(content), Offline: offline})
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("%s, offline %t: want only %q, got %v", value, offline, want, err)
			}
		}
	}
}

func TestAPlaceholderInTheNameOfAFileIsAWarning(t *testing.T) {
	f := mustLoad(t, minimal+`state_dir: "${DIR}/state"`+"\n", map[string]string{"DIR": "/srv"})
	if f.Warnings != nil {
		t.Errorf("a variable gave %v", f.Warnings)
	}
	f, err := load(minimal+`audit: {path: "audit/{tenant}.log"}`+"\n", nil)
	if err != nil || len(f.Warnings) != 1 || !strings.Contains(f.Warnings[0].Message, "placeholders do not work here") {
		t.Errorf("got %v, %+v", err, f)
	}
}
