// Package oidc reads what an OpenID provider publishes: its discovery document
// and its signing keys.
//
// A [Source] says where to find both. [Source.Discover] returns the discovery
// document as [Metadata]. A [KeyCache] keeps the keys of one Source current and
// finds the key that made a [Signature]. [Source.EndpointClient] returns the
// HTTP client for endpoints that are sent credentials, such as the token and
// introspection endpoints.
//
// Requests drive every fetch. A KeyCache has no timer, and runs a goroutine
// only while it fetches, so nothing here needs closing.
package oidc
