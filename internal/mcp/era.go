package mcp

import (
	"bytes"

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

// InitializeParams returns the params with which the gateway opens a legacy session.
func InitializeParams(capabilities string) []byte {
	return []byte(`{"protocolVersion":"` + LegacyVersions[0] + `","capabilities":` + capabilities + `,"clientInfo":` + ClientInfo + `}`)
}
