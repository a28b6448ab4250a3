// Package store keeps the state that must outlive a request, such as sign-in
// sessions.
//
// A [Store] is a key-value store with expiry and compare-and-swap.
// [OpenEmbedded] returns one in a local file, and [OpenShared] one in Valkey or
// Redis, for replicas. Callers use a Store through a [Table], which adds typed
// records, encryption and atomic updates. [Shared] also counts requests for the
// rate limits that replicas share.
package store
