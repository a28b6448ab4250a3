// Package login signs people in through OpenID providers and keeps their
// sessions.
//
// A [Service] runs the authorization code flow: [Service.Begin] sends the
// browser to the provider, and [Service.Finish] turns the provider's answer
// into a [Session]. A Session belongs either to a browser, whose cookie holds
// its id, or to an MCP client or a personal token, in which case it has a
// [Grant] that package broker manages.
//
// [Sessions] reads and writes sessions in the store under one configuration
// snapshot. [Sessions.Refresh] asks the provider again, so that a session
// follows changes to its user. If the store fails at that moment, the Service
// keeps the provider's answer in memory and retries.
//
// Nothing is stored until the provider has signed someone in. Before that,
// state travels with the browser, encrypted by [Service.Wrap].
//
// Every page and endpoint of login, broker and portal is a [Handler] that takes
// a [Request].
package login
