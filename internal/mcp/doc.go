// Package mcp holds what the gateway knows of the protocol, apart from any
// transport and any policy.
//
// A [Request] is what a client asks, and an [Answer] is what comes back.
// [Lookup] says what a method means, from the one table that every other package
// consults. The protocol has two eras, which [Modern] tells apart: the legacy
// one has a handshake and sessions, and the modern one has neither.
//
// Beneath it, package jsonrpc reads and writes single messages, and package sse
// frames them as events.
package mcp
