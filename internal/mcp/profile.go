package mcp

import "mcp-gateway/internal/rawjson"

// A Profile is what a server says of itself in a handshake.
type Profile struct {
	// Info and Capabilities are JSON objects, or nil if the server gave none.
	Info, Capabilities []byte
	Instructions       string
	// Version is the revision of a legacy session. It is empty in the modern era.
	Version string
}

// ProfileOf reads the result of initialize or server/discover.
func ProfileOf(result []byte) (p Profile) {
	object := func(path ...string) []byte {
		if value := rawjson.At(result, path...); rawjson.KindOf(value) == rawjson.Object {
			return value
		}
		return nil
	}
	if p.Info = object("serverInfo"); p.Info == nil {
		p.Info = object("_meta", MetaServerInfo)
	}
	p.Capabilities = object("capabilities")
	p.Instructions, _ = rawjson.Text(rawjson.At(result, "instructions"))
	p.Version, _ = rawjson.Text(rawjson.At(result, "protocolVersion"))
	return p
}

// Offers reports whether the server has the capability at path, such as "tools".
func (p Profile) Offers(path ...string) bool {
	return rawjson.KindOf(rawjson.At(p.Capabilities, path...)) == rawjson.Object
}

// IsHandshake reports whether result has the shape of an answer to initialize or server/discover.
func IsHandshake(result []byte) bool {
	return rawjson.At(result, "protocolVersion") != nil || rawjson.At(result, "supportedVersions") != nil
}
