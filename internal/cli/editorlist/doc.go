// Package editorlist reads the list of MCP servers that Claude Desktop, Claude
// Code, Cursor or VS Code keeps, and takes the secrets out of it.
//
// [Read] and [FromCommand] return a [List] of [Server] values. Each setting of a
// server is a [Text], in which a [Variable] stands for whatever may be secret. So
// all of a List can be printed, except for [Variable.Value].
//
// A list is read in three steps. The file is parsed into entries. The editor's
// references, such as ${workspaceFolder}, are expanded. Then secrets are replaced
// by variables. The package starts no program and opens no connection.
package editorlist
