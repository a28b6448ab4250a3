package backend

import (
	"bytes"
	"context"
	"errors"
	"io"

	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// firstBuffer is how much of a JSON answer that needs no filter is read before
// any of it is passed on. An answer that fits can still be refused with a 502.
const firstBuffer = 64 << 10

var errNotWhole = Invalid(errors.New("the answer is not one whole JSON object"))

// readJSON reads a 200 answer of the JSON type into a.
func (h *HTTP) readJSON(ctx context.Context, a *mcp.Answer, r *Request, response *Response) (err error) {
	if r.Passthrough {
		return h.passJSON(ctx, a, r, response)
	}
	data, err := h.readAll(ctx, r, response)
	if err != nil {
		return err
	}
	if a.Message, err = parse(ctx, r, data); err != nil {
		return err
	}
	certain, err := checkID(r, &a.Message)
	finish(response.Body, certain)
	return err
}

// passJSON is readJSON for an answer that nothing will edit. It checks only that
// the answer is whole and has the right id, and leaves its content to the client.
func (h *HTTP) passJSON(ctx context.Context, a *mcp.Answer, r *Request, response *Response) error {
	if response.Length > int64(h.Limits.Result) {
		return ErrResultTooLarge
	}
	head, ended, err := jsonrpc.ReadHead(response.Body, response.Length, firstBuffer, func(size int) error {
		if size > firstBuffer {
			size += mcp.CopyBufferSize
		}
		return r.Reservation.AwaitAnswer(ctx, size)
	})
	if err != nil {
		return markCut(err)
	} else if len(head) > h.Limits.Result {
		return ErrResultTooLarge
	}
	if response.ContentEncoding != "" {
		a.Raw = &mcp.Raw{JSON: true, Encoding: response.ContentEncoding, Length: response.Length, Head: head}
		a.Raw.Rest = &restOfJSON{body: response.Body, room: h.Limits.Result - len(head), encoded: true}
		return nil
	}
	text := bytes.TrimPrefix(head, []byte("\ufeff")) // clients skip a byte order mark
	if !ended {
		rest := &restOfJSON{body: response.Body, request: r, room: h.Limits.Result - len(head), message: newFollower()}
		a.Raw = &mcp.Raw{JSON: true, Length: response.Length, Head: head, Rest: rest}
		return rest.message.add(r, text)
	}
	var extent rawjson.Extent
	extent.Add(text)
	if !extent.Whole() {
		return errNotWhole
	}
	if a.Message, err = jsonrpc.Split(text); err != nil {
		return Invalid(err)
	}
	a.Message.Raw = head
	certain, err := checkID(r, &a.Message)
	finish(response.Body, certain)
	return err
}

// A restOfJSON is what follows the first buffer of an answer. It is read in constant memory.
type restOfJSON struct {
	body    http1.Body
	request *Request
	room    int
	// message follows the JSON, unless the body is encoded. A body can be whole by
	// HTTP's rules and still be cut, as when its Content-Length is too short.
	message follower
	encoded bool
}

// Read withholds the last bytes of an answer that is not whole or has another
// id, so that the client does not take it for a good one.
func (r *restOfJSON) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.room -= n
	if r.room < 0 {
		return 0, ErrResultTooLarge
	}
	if !r.encoded {
		if err := r.message.add(r.request, p[:n]); err != nil {
			return 0, err
		}
	}
	if errors.Is(err, io.EOF) {
		if !r.encoded && !r.message.Whole() {
			return 0, errNotWhole
		}
		finish(r.body, r.message.answered())
	}
	return n, markCut(err)
}

func (r *restOfJSON) Close() error { return r.body.Close() }
