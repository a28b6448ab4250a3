// Package sample has four MCP servers for the demo and for tests. Three stand
// in for pgbus (diagnostics), nogoo9/no-crd (spawner) and codesteward-mcp
// (graph), with those servers' tool names, transport habits and weak spots.
// The wiki stands for any server that wants each user's own key.
//
// The weak spots are deliberate: they show what a policy has to close. All that
// the tools do is simulated in memory; none reads the disk or runs a program.
package sample

import (
	"context"
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Path is where each server answers MCP.
const Path = "/mcp"

// maxRecords bounds each list that callers can add to.
const maxRecords = 1000

// legacyVersions are all that the real servers speak.
var legacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26"}

func newServer(name string) *mcp.Server {
	return mcp.NewServer(
		&mcp.Implementation{Name: "sample-" + name, Version: "1.0.0"},
		&mcp.ServerOptions{SupportedProtocolVersions: legacyVersions},
	)
}

// schemaFor describes T, and lets undeclared properties through at any depth.
func schemaFor[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{
		TypeSchemas: map[reflect.Type]*jsonschema.Schema{
			reflect.TypeFor[tokenClaims](): {Type: "object"},
			reflect.TypeFor[addition]():    {Type: "object", AdditionalProperties: &jsonschema.Schema{}},
		},
	})
	if err != nil {
		panic(fmt.Sprintf("sample: %v", err)) // T is one of this package's types
	}
	openUp(schema)
	return schema
}

func openUp(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if extra := schema.AdditionalProperties; extra != nil && extra.Not != nil {
		schema.AdditionalProperties = nil
	}
	openUp(schema.Items)
	for _, property := range schema.Properties {
		openUp(property)
	}
}

// beforeCalls runs inspect on each tool call before its arguments are
// validated. An error becomes the call's JSON-RPC error.
func beforeCalls(server *mcp.Server, inspect func(*mcp.CallToolParamsRaw) error) {
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if call, ok := req.(*mcp.CallToolRequest); ok && call.Params != nil {
				if err := inspect(call.Params); err != nil {
					return nil, err
				}
			}
			return next(ctx, method, req)
		}
	})
}

// textResult is one text block that holds value as marshal writes it.
func textResult(marshal func(any) ([]byte, error), value any) (*mcp.CallToolResult, any, error) {
	text, err := marshal(value)
	if err != nil {
		return nil, nil, err
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, nil, nil
}

// filter returns the items that keep accepts, never as nil.
func filter[T any](items []T, keep func(T) bool) []T {
	kept := []T{}
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
