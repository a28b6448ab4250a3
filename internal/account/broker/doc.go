// Package broker is the OAuth 2.1 authorization server that MCP clients sign in
// with. It sends users on to the company's provider through package login, so
// the provider needs only one client, the gateway's.
//
// The methods of [Broker] are the endpoints, in the order that a client meets
// them: [Broker.Register], [Broker.Authorize], [Broker.Consent],
// [Broker.Resume] when the provider has answered, [Broker.ChooseTenant] if the
// user has several tenants, and [Broker.Token]. The result is a grant, stored as
// a [login.Session]. [Broker.Verify] checks the access token of each later call
// against that grant. Failures reach clients as an [Error].
//
// A personal token is a grant without a client. [NewPersonalToken] makes one for
// the portal, and [Broker.Verify] checks it too.
//
// The server is narrow on purpose. It supports public clients, the code flow
// with PKCE, and opaque tokens for this gateway's routes.
package broker
