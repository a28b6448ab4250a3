package mcp

import (
	"bytes"
	"slices"

	"mcp-gateway/internal/rawjson"
)

// ModernVersion is the first revision of MCP without sessions or a handshake.
const ModernVersion = "2026-07-28"

// LegacyVersions are the earlier revisions that the gateway can speak itself, newest first.
var LegacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// Modern reports whether version belongs to the modern era. Revisions are
// dates, so they sort as text.
func Modern(version string) bool { return version >= ModernVersion }

// Keys of _meta that the protocol defines.
const (
	MetaPrefix       = "io.modelcontextprotocol/"
	MetaVersion      = MetaPrefix + "protocolVersion"
	MetaCapabilities = MetaPrefix + "clientCapabilities"
	MetaClientInfo   = MetaPrefix + "clientInfo"
	MetaServerInfo   = MetaPrefix + "serverInfo"
	MetaRelatedTask  = MetaPrefix + "related-task"
)

// OwnMetaPrefix starts the keys of _meta that only the gateway may write.
const OwnMetaPrefix = "mcp-gateway/"

// IsOwnMeta reports whether a server could take key for one of the gateway's.
func IsOwnMeta(key []byte) bool {
	slash := bytes.IndexByte(key, '/')
	return slash > 0 && rawjson.SameKey(key[:slash+1], OwnMetaPrefix)
}

// ClientInfo is how the gateway introduces itself when it is a server's client.
const ClientInfo = `{"name":"mcp-gateway","version":"1"}`

// AppsExtension is the name of MCP Apps among the extensions of either side.
const AppsExtension = "io.modelcontextprotocol/ui"

// AppsCapability is the extensions capability of a client that can show MCP Apps.
const AppsCapability = `{"` + AppsExtension + `":{"mimeTypes":["text/html;profile=mcp-app"]}}`

// InitializeParams returns the params with which the gateway opens a legacy session.
func InitializeParams(version, capabilities string) []byte {
	return []byte(`{"protocolVersion":"` + version + `","capabilities":` + capabilities + `,"clientInfo":` + ClientInfo + `}`)
}

// OlderVersion returns the revision to offer after a server has refused to
// initialize with tried, or "" if there is no reason to try again. A server
// should answer with a revision that it speaks, but some name it in an error
// instead, and some say only that the version is wrong.
func OlderVersion(tried string, refusal []byte) string {
	older := LegacyVersions[slices.Index(LegacyVersions, tried)+1:]
	for _, version := range older {
		if bytes.Contains(refusal, []byte(version)) {
			return version
		}
	}
	if len(older) > 0 && bytes.Contains(bytes.ToLower(refusal), []byte("version")) && !bytes.Contains(refusal, []byte(ModernVersion)) {
		return older[0]
	}
	return ""
}

// WithModernMeta returns params with what each request of the modern era must say of its client.
func WithModernMeta(params []byte, version, capabilities string) []byte {
	meta := rawjson.Set(rawjson.At(params, "_meta"), MetaVersion, rawjson.Quote(version))
	meta = rawjson.Set(rawjson.Set(meta, MetaCapabilities, []byte(capabilities)), MetaClientInfo, []byte(ClientInfo))
	return rawjson.Set(params, "_meta", meta)
}

// OffersModern reports whether the result of server/discover lists ModernVersion.
func OffersModern(result []byte) bool {
	for version := range rawjson.Elements(rawjson.At(result, "supportedVersions")) {
		if text, _ := rawjson.Text(version); text == ModernVersion {
			return true
		}
	}
	return false
}
