package bridge

import (
	"context"
	"fmt"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// addModernHeaders adds the headers that an HTTP server of the modern era
// demands. It does nothing to a request of the legacy era.
func addModernHeaders(ctx context.Context, from sender, r *backend.Request) error {
	params, method := r.Message.Params, mcp.Lookup(r.Message.Method)
	if rawjson.At(params, "_meta", mcp.MetaVersion) == nil {
		return nil
	}
	r.Header = append(r.Header, mcp.Header{Name: mcp.HeaderVersion, Value: mcp.ModernVersion}, mcp.Header{Name: mcp.HeaderMethod, Value: r.Message.Method})
	name, named := rawjson.Text(rawjson.At(params, method.NameKey))
	if named && method.NameKey != "" {
		r.Header = append(r.Header, mcp.Header{Name: mcp.HeaderName, Value: mcp.EncodeHeader(name)})
	}
	if method.Access != mcp.ByTool {
		return nil
	}
	b := from.bridge
	client := &catalog.Client{
		Backend: &backend.HTTP{Transport: b.Server, Limits: b.Limits}, Caller: from.caller, RequestID: from.requestID,
		Version: mcp.ModernVersion, Reservation: from.reservation, Apps: true,
	}
	mirrors, _, err := b.pool.catalog.Mirrors(ctx, catalogKey(from), client, name)
	if err != nil {
		return fmt.Errorf("finding the tool's Mcp-Param headers: %w", err)
	}
	for _, mirror := range mirrors {
		if header, ok := mirror.HeaderFor(rawjson.At(params, "arguments")); ok {
			r.Header = append(r.Header, header)
		}
	}
	return nil
}

// catalogKey names the sender's list of tools. The fingerprint covers the upstream's name and settings.
func catalogKey(from sender) catalog.Key {
	return catalog.NewKey(0, from.bridge.Fingerprint, from.caller)
}
