package sample

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// outputSchemas are those that the spawner's own results do not fit: each
// forbids properties that the result has. A client that checks results fails
// on these tools, after the tool has run.
var outputSchemas = map[string]json.RawMessage{
	"spawn_workspace": closedObject(`"id":{"type":"string"},"podName":{"type":"string"}`),
	"list_workspaces": closedList("workspaces", `"id":{"type":"string"},"name":{"type":"string"}`),
	"list_templates":  closedList("templates", `"name":{"type":"string"},"namespace":{"type":"string"}`),
}

// closedObject is the schema of an object that may have only these properties.
func closedObject(properties string) json.RawMessage {
	return json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{` + properties + `}}`)
}

// closedList is the schema of an object with one list of closed objects, under key.
func closedList(key, properties string) json.RawMessage {
	return closedObject(`"` + key + `":{"type":"array","items":` + string(closedObject(properties)) + `}`)
}

// appURI names the spawner's MCP App: a page that a client may show beside a tool's result.
const appURI = "ui://nogoo9/app"

// appLink is the _meta by which each tool points to the app.
func appLink() mcp.Meta {
	return mcp.Meta{"ui": map[string]string{"resourceUri": appURI}, "ui/resourceUri": appURI}
}

func (s *Spawner) addApp() {
	const mimeType = "text/html;profile=mcp-app"
	s.server.AddResource(&mcp.Resource{URI: appURI, Name: "app", MIMEType: mimeType},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			page := &mcp.ResourceContents{URI: appURI, MIMEType: mimeType, Text: "<!doctype html><title>Workspaces</title>"}
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{page}}, nil
		})
}
