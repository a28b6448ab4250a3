// Package authn verifies credentials and says who is calling.
//
// The gateway uses a [Verifier] for its clients' bearer tokens. A [Config]
// lists what it accepts: each [StaticToken], and each [Issuer] of JWTs or
// opaque tokens. [Verifier.Verify] returns an [Identity], which holds all that
// the token says, or an [*Error] with a reason code.
//
// A [Caller] is an identity that acts in one tenant. The gateway passes it to
// an upstream server in a signed JWT, called an assertion. A Go server behind
// the gateway checks that with [Assertions], and reads the caller with
// [FromContext].
package authn
