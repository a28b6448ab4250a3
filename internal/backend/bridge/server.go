package bridge

import (
	"context"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/stateless"
	"mcp-gateway/internal/rawjson"
)

// This file takes a client's message, and decides whether it needs the session.

// A call is one client message at the bridge.
type call struct {
	*backend.Request
	stateless.Call
	bridge *Bridge
	// only, unless nil, is the session that the call must use.
	only *session
}

// Send implements backend.Backend.
func (b *Bridge) Send(ctx context.Context, r *backend.Request) (*mcp.Answer, error) {
	return b.send(ctx, r, nil)
}

func (b *Bridge) send(ctx context.Context, r *backend.Request, only *session) (*mcp.Answer, error) {
	if r.Verb != mcp.Post {
		return stateless.OnlyPost(), nil
	}
	c := &call{Request: r, bridge: b, only: only}
	if r.Message.Method == mcp.Cancelled && !r.Message.IsRequest() {
		b.pool.flights.cancel(c.flightKey(rawjson.At(r.Message.Params, "requestId")))
	}
	var answer *mcp.Answer
	switch c.Call, answer = stateless.Accept(r.Message, r.Header); {
	case answer != nil:
		return answer, nil
	case c.Method.Bridge == mcp.Subscription:
		return c.NotFound(), nil // only the engine knows when a caller's lists change
	case c.Method.Bridge == mcp.Handshake:
		return c.handshake(ctx)
	}
	return c.forward(ctx)
}

// acquire returns the call's session, which must be released.
func (c *call) acquire(ctx context.Context) (*session, error) {
	if c.only != nil {
		c.bridge.pool.retain(c.only)
		return c.only, nil
	}
	return c.bridge.pool.acquire(ctx, c.sender())
}

// handshake answers initialize or server/discover from what the server told the gateway.
func (c *call) handshake(ctx context.Context) (*mcp.Answer, error) {
	s, err := c.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer c.bridge.pool.release(s)
	return c.Handshake(s.profile, c.ListChanged), nil
}
