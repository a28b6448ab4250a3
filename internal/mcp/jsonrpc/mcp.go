package jsonrpc

import (
	"bytes"
	"encoding/base64"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// ModernVersion is the first revision of MCP without sessions or a handshake.
const ModernVersion = "2026-07-28"

// Keys of _meta in the modern era.
const (
	MetaPrefix       = "io.modelcontextprotocol/"
	MetaVersion      = MetaPrefix + "protocolVersion"
	MetaCapabilities = MetaPrefix + "clientCapabilities"
)

// OwnMetaPrefix starts the keys of _meta that only the gateway may write.
const OwnMetaPrefix = "mcp-gateway/"

// IsOwnMeta reports whether a server could take key for one of the gateway's.
func IsOwnMeta(key []byte) bool {
	slash := bytes.IndexByte(key, '/')
	return slash > 0 && rawjson.SameKey(key[:slash+1], OwnMetaPrefix)
}

// Modern reports whether version belongs to the modern era. Revisions are
// dates, so they sort as text.
func Modern(version string) bool { return version >= ModernVersion }

// LegacyOnly reports whether method names a resource or a task, and is gone
// from the modern era. There it must be "not found", whatever its params.
func LegacyOnly(method string) bool {
	return method == "resources/subscribe" || method == "resources/unsubscribe" || method == "tasks/result"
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
