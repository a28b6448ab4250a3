package catalog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// A Client asks a server what it offers, in a caller's name. It calls no tool.
// It is not safe for concurrent use.
type Client struct {
	Backend   backend.Backend
	Caller    *policy.Caller
	RequestID string
	// Reservation holds each page while it is read. It may be nil.
	Reservation *limit.Reservation
	// Version is the revision to speak. Connect finds one if it is not known.
	Version string
	// Roots claims the roots capability, with no roots. Some servers list more tools to such a client.
	Roots bool
	// Apps claims the MCP Apps extension. Some servers link a tool to its user interface only for such a client.
	Apps bool

	session, replica string
	// collected is how many bytes of entries have been kept.
	collected int
}

// A RefusedError is a server's own refusal of a request: a 4xx, or a JSON-RPC error.
type RefusedError struct {
	Status mcp.Status
	// Message is that of the JSON-RPC error, if there is one.
	Message string

	body []byte // the whole error, or else the answer's text
}

func (e *RefusedError) Error() string {
	if e.Message == "" {
		return backend.StatusError(e.Status).Error()
	}
	return fmt.Sprintf("the upstream refused: %.200q", e.Message)
}

// Connect finds a revision that the server speaks, and returns what the server
// says of itself. It tries the modern era first. Close must be called afterwards.
func (c *Client) Connect(ctx context.Context) (none mcp.Profile, err error) {
	c.Version = mcp.ModernVersion
	result, err := c.call(ctx, mcp.Discover, nil)
	if mcp.OffersModern(result) {
		return mcp.ProfileOf(result), nil
	} else if err != nil && ctx.Err() != nil {
		return none, err
	}
	// Legacy servers answer an unknown method in too many ways to tell them from a fault.
	c.Version = ""
	if result, err = c.initialize(ctx); err != nil {
		return none, err
	}
	c.Version, _ = rawjson.Text(rawjson.At(result, "protocolVersion"))
	if !slices.Contains(mcp.LegacyVersions, c.Version) {
		return none, fmt.Errorf("it speaks the version %.40q, which the gateway does not", c.Version)
	}
	c.tell(ctx, mcp.Post, jsonrpc.Request(nil, mcp.Initialized, nil))
	return mcp.ProfileOf(result), nil
}

// initialize offers older revisions for as long as the server's refusals ask for one.
func (c *Client) initialize(ctx context.Context) ([]byte, error) {
	for version := mcp.LegacyVersions[0]; ; {
		result, err := c.call(ctx, mcp.Initialize, mcp.InitializeParams(version, c.capabilities()))
		refusal, refused := errors.AsType[*RefusedError](err)
		if !refused {
			return result, err
		}
		c.session, c.replica = "", ""
		if version = mcp.OlderVersion(version, refusal.body); version == "" {
			return nil, err
		}
	}
}

// Close ends the session, if Connect has opened one.
func (c *Client) Close(ctx context.Context) {
	if c.session != "" {
		c.tell(ctx, mcp.EndSession, jsonrpc.Message{})
	}
}

// call returns the result of a request.
func (c *Client) call(ctx context.Context, method string, params []byte) ([]byte, error) {
	if mcp.Modern(c.Version) {
		params = mcp.WithModernMeta(params, c.Version, c.capabilities())
	} else if params == nil {
		params = []byte("{}")
	}
	// The id is random so that a stray answer to another request is noticed.
	answer, err := c.send(ctx, mcp.Post, jsonrpc.Request(rawjson.Integer(1+rand.Int64N(1<<31-1)), method, params))
	if err != nil {
		return nil, err
	}
	if method == mcp.Initialize && answer.Session != "" {
		c.session, c.replica = answer.Session, answer.Replica
	}
	response, err := backend.AwaitResponse(answer, func(aside jsonrpc.Message) { c.reply(ctx, aside) })
	switch {
	case answer.Status >= 500:
		return nil, backend.StatusError(answer.Status)
	case answer.Status.Rejected() || response.Error != nil:
		refusal := &RefusedError{Status: answer.Status, body: response.Error}
		refusal.Message, _ = rawjson.Text(rawjson.At(response.Error, "message"))
		if answer.Raw != nil {
			refusal.body = answer.Raw.Head
		}
		return nil, refusal
	}
	return response.Result, err
}

func (c *Client) capabilities() string {
	claimed := []byte("{}")
	if c.Roots {
		claimed = rawjson.Set(claimed, "roots", []byte("{}"))
	}
	if c.Apps {
		claimed = rawjson.Set(claimed, "extensions", []byte(mcp.AppsCapability))
	}
	return string(claimed)
}

// reply answers a server's own request, since the server may wait for that before it responds.
func (c *Client) reply(ctx context.Context, m jsonrpc.Message) {
	switch {
	case !m.IsRequest() || mcp.Modern(c.Version): // in the modern era a server makes no requests
	case m.Method == mcp.ListRoots && c.Roots:
		c.tell(ctx, mcp.Post, jsonrpc.Result(m.ID, []byte(`{"roots":[]}`)))
	default:
		c.tell(ctx, mcp.Post, backend.AnswerServer(m))
	}
}

// tell sends something whose answer does not matter.
func (c *Client) tell(ctx context.Context, verb mcp.Verb, m jsonrpc.Message) {
	if answer, err := c.send(ctx, verb, m); err == nil {
		answer.Close()
	}
}

func (c *Client) send(ctx context.Context, verb mcp.Verb, m jsonrpc.Message) (*mcp.Answer, error) {
	header := []mcp.Header{{Name: mcp.HeaderAccept, Value: mcp.AcceptBoth}}
	if c.Version != "" {
		header = append(header, mcp.Header{Name: mcp.HeaderVersion, Value: c.Version})
	}
	if mcp.Modern(c.Version) {
		header = append(header, mcp.Header{Name: mcp.HeaderMethod, Value: m.Method})
	}
	return c.Backend.Send(ctx, &backend.Request{
		Caller: c.Caller, RequestID: c.RequestID, Verb: verb, Message: m, Header: header, Reservation: c.Reservation,
		Session: c.session, Replica: c.replica,
	})
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*RefusedError](err)
	return refused
}
