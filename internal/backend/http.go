package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// A Transport makes one HTTP exchange with an upstream. It picks the replica,
// and adds the headers that say who is calling.
type Transport interface {
	RoundTrip(ctx context.Context, r *Request) (*Response, error)
}

// A Response is an HTTP response, with gzip undone, and the replica that gave it.
type Response struct {
	*http1.Response
	Replica string
}

// HTTP is the Backend of a server that speaks Streamable HTTP.
//
// It keeps a connection for another call only after an answer that has no
// body, or that was seen to carry the request's id. Any other answer could be
// a stray one, with the real answer still to come.
type HTTP struct {
	Transport Transport
	Limits    Limits
}

// Limits bounds an answer, in bytes.
type Limits struct {
	// Answer bounds what is held in memory at once, and Result all that one call streams back.
	Answer, Result int
}

// ErrResultTooLarge reports an answer past Limits.Result.
var ErrResultTooLarge = Invalid(errors.New("the answer is larger than limits.result"))

// Send implements Backend.
func (h *HTTP) Send(ctx context.Context, r *Request) (*mcp.Answer, error) {
	response, err := h.Transport.RoundTrip(ctx, r)
	if err != nil {
		return nil, err
	}
	return h.Read(ctx, r, response)
}

// Read turns the response to r into an answer, and takes charge of its body.
func (h *HTTP) Read(ctx context.Context, r *Request, response *Response) (_ *mcp.Answer, err error) {
	a := &mcp.Answer{
		Status: mcp.Status(response.Status), Session: response.Session, Replica: response.Replica,
		Version: response.Version, RetryAfter: response.RetryAfter, Allow: response.Allow,
	}
	status, isJSON := response.Status, mcp.IsType(response.ContentType, mcp.TypeJSON)
	switch {
	case status/100 == 3, status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired:
		// A 401 is about the gateway's credentials, and would cost the client its login.
		err = response.StatusError()
	case response.ContentEncoding != "" && (!r.Passthrough || status != http.StatusOK || !isJSON):
		err = Invalid(fmt.Errorf("the answer has the encoding %.64q", response.ContentEncoding))
	case a.Status.Rejected():
		err = h.readRejection(ctx, a, r, response, isJSON)
	case status == http.StatusOK && isJSON && r.Message.IsRequest():
		err = h.readJSON(ctx, a, r, response)
	case status != http.StatusOK || response.Length == 0 || r.Verb == mcp.EndSession:
		response.Body.Release()
	case mcp.IsType(response.ContentType, mcp.TypeEvents):
		a.Stream = h.newStream(ctx, r, response.Body)
	case r.Verb == mcp.Post && !r.Message.IsRequest():
		// A notification has no response. Some servers send a body all the same,
		// but nothing ties it to this caller, so it is dropped.
		a.Status = mcp.StatusAccepted
		Discard(response.Body)
	case !isJSON:
		err = Invalid(fmt.Errorf("the answer has the type %.64q", response.ContentType))
	default:
		err = h.readJSON(ctx, a, r, response)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return a, nil
}

// readRejection reads a 4xx or 5xx. A 4xx passes whole, since clients fall back
// on it. A 5xx passes only as a JSON-RPC error, because anything else may tell
// of the internal network.
func (h *HTTP) readRejection(ctx context.Context, a *mcp.Answer, r *Request, response *Response, isJSON bool) error {
	data, err := h.readAll(ctx, r, response)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	m, problem := parse(ctx, r, data)
	switch {
	case response.Status >= http.StatusInternalServerError && rawjson.At(m.Error, "code") == nil:
		return StatusError(response.Status)
	case problem == nil && isJSON:
		a.Message = m
	default:
		a.Raw = &mcp.Raw{JSON: isJSON, Length: int64(len(data)), Head: data}
	}
	return nil
}

// readAll reads an answer whole, once there is room for it.
func (h *HTTP) readAll(ctx context.Context, r *Request, response *Response) ([]byte, error) {
	data, err := jsonrpc.ReadAll(response.Body, response.Length, h.Limits.Answer, func(size int) error {
		return r.Reservation.AwaitAnswer(ctx, AnswerCopies*size)
	})
	if errors.Is(err, jsonrpc.ErrTooLarge) {
		return nil, Invalid(errors.New("the answer is larger than limits.answer"))
	}
	return data, markCut(err)
}

// markCut wraps an error in reading a body with ErrCut. It leaves nil and io.EOF as they are.
func markCut(err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, ErrTimeout) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrCut, err)
}

// parse reads a message that a filter may edit, so no parser may read it differently.
func parse(ctx context.Context, r *Request, data []byte) (m jsonrpc.Message, err error) {
	turn, err := r.Reservation.Turn(ctx, len(data))
	defer turn.End()
	if err != nil {
		return m, err
	}
	if m, err = jsonrpc.ParseAnswer(data); err != nil {
		return m, Invalid(err)
	}
	return m, nil
}

// ErrOtherID reports a response whose id is not the request's.
var ErrOtherID = Invalid(errors.New("the response is to another request"))

// checkID fails unless m can be the response to r. certain is false for an
// error without an id, which a server sends when it could not read the request.
func checkID(r *Request, m *jsonrpc.Message) (certain bool, err error) {
	switch {
	case !m.IsResponse():
		return false, Invalid(errors.New("the answer is not a response"))
	case m.ID == nil && m.Error != nil:
		return false, nil
	case !r.Message.IsRequest() || !jsonrpc.SameID(m.ID, r.Message.ID):
		return false, ErrOtherID
	}
	return true, nil
}

// finish gives up a body that has ended. The connection is kept only if the answer is certain to be the right one.
func finish(body http1.Body, certain bool) {
	if certain {
		body.Release()
	} else {
		_ = body.Close()
	}
}
