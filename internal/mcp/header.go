package mcp

import (
	"encoding/base64"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// A Header is one header line.
type Header struct{ Name, Value string }

// HeaderValue returns the value of the first header of this name, and whether there is one.
func HeaderValue(headers []Header, name string) (value string, ok bool) {
	for _, h := range headers {
		if strings.EqualFold(h.Name, name) {
			return h.Value, true
		}
	}
	return "", false
}

// The protocol's headers, spelt as net/http stores them.
const (
	HeaderAccept      = "Accept"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderSession     = "Mcp-Session-Id"
	HeaderLastEventID = "Last-Event-Id"

	// These are the mirror headers, which repeat parts of a message for load balancers.
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)

// The media types that carry messages.
const (
	TypeJSON   = "application/json"
	TypeEvents = "text/event-stream"
	// AcceptBoth is the Accept header that MCP asks of a POST.
	AcceptBoth = TypeJSON + ", " + TypeEvents
)

// IsType reports whether a Content-Type header names mediaType.
func IsType(header, mediaType string) bool {
	name, _, _ := strings.Cut(header, ";")
	return strings.EqualFold(strings.TrimSpace(name), mediaType)
}

const wrapPrefix, wrapSuffix = "=?base64?", "?="

// EncodeHeader makes text safe for a mirror header, as MCP prescribes.
func EncodeHeader(text string) string {
	unsafe := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if !unsafe && strings.TrimSpace(text) == text && !strings.HasPrefix(text, wrapPrefix) {
		return text
	}
	return wrapPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + wrapSuffix
}

// DecodeHeader reverses EncodeHeader.
func DecodeHeader(value string) (text string, ok bool) {
	inner, prefixed := strings.CutPrefix(value, wrapPrefix)
	inner, suffixed := strings.CutSuffix(inner, wrapSuffix)
	if !prefixed || !suffixed {
		return value, true
	}
	decoded, err := base64.StdEncoding.DecodeString(inner)
	return string(decoded), err == nil
}

// MirrorText returns the text that mirrors an argument in a header. Only
// strings, booleans and integers have one.
func MirrorText(value []byte) (text string, ok bool) {
	switch rawjson.KindOf(value) {
	case rawjson.String:
		return rawjson.Text(value)
	case rawjson.Bool:
		return string(value), true
	}
	number := rawjson.Rational(value)
	if number == nil || !number.IsInt() {
		return "", false
	}
	return number.Num().String(), true
}

// Mirrors reports whether a mirror header says the same as a JSON value.
func Mirrors(header string, value []byte) bool {
	text, ok := DecodeHeader(header)
	if rawjson.KindOf(value) == rawjson.Number {
		return ok && rawjson.Equal([]byte(text), value)
	}
	want, mirrored := MirrorText(value)
	return ok && mirrored && text == want
}
