package bridge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// This file tells a session that an HTTP server has lost from a call that has
// merely failed. A call can run and then fail in the words of a lost session, and
// a caller's arguments can bring that about. So the words alone decide nothing:
// a harmless request of the gateway's own must be refused in the same way.

// maxRejectionBytes is how much is read of an answer that is not a 200.
const maxRejectionBytes = 64 << 10

// mayMeanLostSession reports whether servers use a status to turn away a request
// for a session that they do not know. The specification has a 404, but the
// TypeScript SDK's examples, and their copies, send a 400.
func mayMeanLostSession(status int) bool {
	return status == http.StatusNotFound || status == http.StatusGone || status == http.StatusBadRequest
}

func speaksOfSession(text []byte) bool {
	lower := bytes.ToLower(text[:min(len(text), maxRejectionBytes)])
	return bytes.Contains(lower, []byte("session")) || bytes.Contains(lower, []byte("initializ"))
}

// A rejectedError is a 4xx whose body is no JSON-RPC error. Its text leaves the body out.
type rejectedError struct {
	error
	body []byte
}

func (e rejectedError) Unwrap() error { return e.error }

// rejection reads an answer that is not a 200.
func (l *httpLink) rejection(ctx context.Context, from sender, r *backend.Request, response *backend.Response) (jsonrpc.Message, error) {
	status := response.Status
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRejectionBytes))
	_ = response.Body.Close()
	reply, _ := jsonrpc.ParseAnswer(body)
	code := string(rawjson.At(reply.Error, "code"))

	var err error
	switch {
	case status/100 != 4 || status == http.StatusUnauthorized:
		err = response.StatusError()
	case code == "":
		err = rejectedError{response.StatusError(), body}
	}
	if status == http.StatusBadRequest {
		from.bridge.pool.catalog.Forget(catalogKey(from)) // any Mcp-Param headers may have come from an outdated schema
	}
	if r.Session == "" {
		return reply, err
	}
	// The SDKs' transports use these three codes. An error with another code, which
	// also names the request, may have been made after the session was found.
	handled := jsonrpc.SameID(reply.ID, r.Message.ID) && code != "-32000" && code != "-32001" && code != "-32600"
	mentioned := speaksOfSession(body)
	if mayMeanLostSession(status) && (mentioned || status != http.StatusBadRequest) && !handled {
		if l.refusesPing(ctx, from, status) {
			return reply, l.forget()
		}
	} else if mentioned && l.failsListing(ctx, from, status, reply) {
		return reply, errors.Join(errExpired, err)
	}
	return reply, err
}

func newProbe(from sender, method string) jsonrpc.Message {
	return jsonrpc.Request(from.bridge.pool.nextID(), method, nil)
}

// refusesPing reports whether a ping gets the same status as a failed call did.
func (l *httpLink) refusesPing(ctx context.Context, from sender, status int) bool {
	got, err := l.status(ctx, from, mcp.Post, newProbe(from, mcp.Ping))
	return err == nil && got == status
}

// failsListing reports whether tools/list fails with the same status and error
// code as a call did. A ping would not do: servers that report a lost session
// in a response often answer a ping without looking for the session.
func (l *httpLink) failsListing(ctx context.Context, from sender, status int, failed jsonrpc.Message) bool {
	if len(failed.Raw) > limit.FreeSize {
		return false // no report of a lost session is so long, and the listing could wait for the memory that it holds
	}
	from.reservation = from.reservation.Sibling()
	defer from.reservation.Release()
	request := l.newRequest(from, mcp.Post, newProbe(from, mcp.ListTools))
	response, err := l.roundTrip(ctx, from, request)
	if err != nil {
		return false
	}
	if response.Status != http.StatusOK || status != http.StatusOK {
		_ = response.Body.Close()
		return response.Status == status
	}
	reply, _ := l.awaitResponse(ctx, from, request, response, nil)
	return speaksOfSession(reply.Error) && rawjson.Equal(rawjson.At(reply.Error, "code"), rawjson.At(failed.Error, "code"))
}
