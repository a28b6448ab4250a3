package mcp

// AppLinks are the paths in a tool's _meta that may hold the URI of its user
// interface: the key of MCP Apps, its older flat form, and the key of OpenAI's Apps SDK.
var AppLinks = [][]string{{"ui", "resourceUri"}, {"ui/resourceUri"}, {"openai/outputTemplate"}}
