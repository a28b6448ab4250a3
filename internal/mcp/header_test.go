package mcp

import "testing"

func TestMirrorHeaders(t *testing.T) {
	for text, want := range map[string]string{"a b": "a b", " a": "=?base64?IGE=?=", "é": "=?base64?w6k=?=", "\n": "=?base64?Cg==?=", "=?base64?": "=?base64?PT9iYXNlNjQ/?="} {
		if back, ok := DecodeHeader(want); EncodeHeader(text) != want || !ok || back != text {
			t.Errorf("%q: encoded %q, decoded %q", text, EncodeHeader(text), back)
		}
	}
	for value, want := range map[string]string{`"\u0061"`: "a", `true`: "true", `1e2`: "100", `1.5`: "", `null`: "", `[1]`: ""} {
		if got, ok := MirrorText([]byte(value)); got != want || ok != (want != "") {
			t.Errorf("%s: %q, %v", value, got, ok)
		}
	}
}
