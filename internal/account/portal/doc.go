// Package portal serves the pages where signed-in users see what they may use,
// connect their MCP clients and revoke them, and manage their personal tokens.
//
// [Portal] has a handler for each page. It gets the user from package login,
// and what the user may do from the policy, without calling any upstream. The
// admin page also shows the [Condition] of this replica.
package portal
