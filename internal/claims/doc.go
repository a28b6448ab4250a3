// Package claims reads values out of a token's JSON claims without decoding the
// rest, so keys keep their case and numbers keep their spelling.
//
// [Check] validates the claims once. After that, a [Path] finds a nested value,
// [Member] finds a top-level one, and [Strings] turns a value into text.
package claims
