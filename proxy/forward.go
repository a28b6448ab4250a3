package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/observe/telemetry"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

// prepare builds the outbound request, and the filter for its answer.
func (c *call) prepare(ctx context.Context) (*upstream.Request, *refusal) {
	if err := c.openSession(); err != nil {
		return nil, err
	}
	request := &upstream.Request{Method: c.verb, RequestID: c.requestID, Session: c.session, Endless: c.endless()}
	request.Header = make([]upstream.Header, 0, 2) // for the two that most calls have
	add := func(name, value string) {
		request.Header = append(request.Header, upstream.Header{Name: name, Value: value})
	}
	if accept := c.headers.accept; accept != "" && accept != "*/*" {
		add("Accept", accept)
	} else {
		add("Accept", mcp.AcceptBoth)
	}
	if c.headers.version != "" {
		add("Mcp-Protocol-Version", c.headers.version)
	}
	// Without a session, nothing ties an event id to the caller who got it.
	if c.verb == http.MethodGet && c.headers.lastEventID != "" && c.session != "" {
		add("Last-Event-Id", c.headers.lastEventID)
	}
	telemetry.Carry(ctx, add)
	c.filter = c.newFilter(c.decision.Filter)
	if c.verb == http.MethodPost {
		message, err := c.outboundMessage()
		if err != nil {
			return nil, err
		}
		if c.headers.method != nil {
			add("Mcp-Method", c.headers.method[0])
		}
		if c.headers.name != nil {
			name, _ := mcp.MirrorText(rawjson.At(message.Params, nameKey(message.Method)))
			add("Mcp-Name", mcp.EncodeHeader(name))
		}
		params, err := c.paramHeaders(ctx, message.Params)
		if err != nil {
			return nil, err
		}
		request.Header, request.Body = append(request.Header, params...), message.Raw
	}
	request.Replica = c.replica
	return request, nil
}

// outboundMessage is the client's message with the policy's edits and the upstream's own ids.
func (c *call) outboundMessage() (jsonrpc.Message, *refusal) {
	m := c.message
	if c.decision.Params != nil {
		m = m.WithParams(c.decision.Params)
		c.decision.Params = rawjson.At(m.Raw, "params") // the same bytes, so that the call holds one copy fewer
	}
	m, err := c.openTasks(m)
	if err != nil {
		return m, err
	}
	return c.applyAliases(m)
}

func (c *call) server() *upstream.Upstream { return c.snapshot.Servers[c.decision.Upstream] }

// endless reports whether the answer is a stream that waits for news.
func (c *call) endless() bool {
	return c.verb == http.MethodGet || c.message.Method == "subscriptions/listen"
}

func (c *call) forward(ctx context.Context, request *upstream.Request) (*upstream.Response, *refusal) {
	if request.Endless {
		// Until it begins, the watch cannot end the stream; a shutdown need not wait for it.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer context.AfterFunc(c.gateway.stopped, cancel)()
	}
	response, err := c.server().Do(ctx, request)
	if err != nil && request.Endless && c.gateway.stopped.Err() != nil {
		return nil, &refusal{
			status: http.StatusServiceUnavailable, code: jsonrpc.CodeUnavailable, allowed: true, retryAfter: time.Second,
			reason: reasonShuttingDown, message: "the gateway is shutting down; try again",
		}
	} else if err != nil {
		return nil, c.upstreamFailure(ctx, err)
	}
	c.replica = response.Replica
	switch status := response.Status; {
	case status == http.StatusBadRequest && c.modern && c.decision.Confined:
		c.gateway.catalog.Forget(ctx, c.catalogQuery())
	case status < 200, status/100 == 3, status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired:
		// A 401 is about the gateway's credentials, and would cost the client its login.
		_ = response.Body.Close()
		return nil, c.upstreamFailure(ctx, fmt.Errorf("the upstream answered %d", status))
	}
	return response, nil
}

// An unreadable is an answer that cannot be checked, and so is not passed on.
type unreadable struct{ error }

// upstreamFailure words a failure without the upstream's address.
func (c *call) upstreamFailure(ctx context.Context, cause error) *refusal {
	err := &refusal{
		status: http.StatusBadGateway, code: jsonrpc.CodeUpstream, allowed: true,
		reason: reasonUpstreamFailed, message: "the upstream server failed to answer", cause: cause.Error(),
	}
	if _, lacking := errors.AsType[*template.Error](cause); lacking {
		err = forbidden(string(policy.ReasonValueMissing), "your identity lacks a value that this route needs; the gateway's operator can see which")
		err.cause = cause.Error()
	} else if ctx.Err() != nil || errors.Is(cause, errClientGone) {
		err.status, err.reason, err.cause = statusClientGone, reasonClientGone, ""
	} else if errors.Is(cause, upstream.ErrReplicaGone) {
		err = c.lostWithReplica()
		err.cause = strings.ReplaceAll(cause.Error(), "\n", ": ")
	} else if errors.Is(cause, upstream.ErrTimeout) {
		err.status, err.reason, err.message = http.StatusGatewayTimeout, reasonUpstreamTimeout, "the upstream server took too long to answer"
	} else if errors.Is(cause, upstream.ErrBusy) {
		err.status, err.code, err.retryAfter = http.StatusServiceUnavailable, jsonrpc.CodeUnavailable, time.Second
		err.reason, err.message = reasonUpstreamBusy, "the upstream server is busy; try again shortly"
	} else if _, bad := errors.AsType[unreadable](cause); bad {
		err.reason, err.message = reasonUpstreamInvalid, "the upstream server's answer could not be checked"
	}
	return err
}

func (c *call) lostWithReplica() *refusal {
	if c.session != "" {
		return unknownSession()
	}
	return unknownTask()
}
