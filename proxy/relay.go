package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/upstream"
)

// The only types that the gateway answers with: an upstream's HTML must not
// become a page of the gateway's origin. The slices are shared, and never written to.
var (
	typeJSON   = []string{mcp.TypeJSON}
	typeEvents = []string{mcp.TypeEvents}
	typeText   = []string{"text/plain; charset=utf-8"}
	noSniff    = []string{"nosniff"}
)

// A copyBuffer is all that a call holds of an answer that passes untouched.
// With 32 KiB, a large one takes a fifth more CPU.
type copyBuffer [128 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

var errResultTooLarge = unreadable{errors.New("the answer is larger than limits.result")}

// relay passes an upstream's answer to the client.
func (x *exchange) relay(ctx context.Context, response *upstream.Response) *refusal {
	if x.gateway.live.Load() != x.snapshot {
		// A token that ran out while its call was answered loses nothing by it.
		if err := x.recheck(ctx); err != nil && err.reason != reasonTokenExpired {
			return err
		}
	}
	var err error
	isJSON := mcp.IsType(response.ContentType, mcp.TypeJSON)
	switch status := response.Status; {
	case response.ContentEncoding != "" && (x.filter != nil || status != http.StatusOK || !isJSON):
		err = unreadable{fmt.Errorf("the answer has the encoding %q", response.ContentEncoding)}
	case status >= http.StatusBadRequest:
		err = x.relayError(response)
	case status != http.StatusOK || response.Length == 0 || x.verb == http.MethodDelete:
		x.copyHeaders(response)
		x.send(status, nil, nil)
	case mcp.IsType(response.ContentType, mcp.TypeEvents):
		return x.relayStream(ctx, response)
	case !isJSON:
		err = unreadable{fmt.Errorf("the answer has the type %q", response.ContentType)}
	case x.filter != nil:
		err = x.relayFiltered(response)
	default:
		err = x.relayUntouched(response)
	}
	if err != nil {
		return x.upstreamFailure(ctx, err)
	}
	return nil
}

// copyHeaders is the allow-list of what an upstream's headers can say to a client.
func (x *exchange) copyHeaders(response *upstream.Response) {
	h := x.w.Header()
	if response.Session != "" {
		h.Set("Mcp-Session-Id", x.seal(x.snapshot.Keys().Sessions, response.Session))
	}
	for _, header := range [...]upstream.Header{
		{Name: "Mcp-Protocol-Version", Value: response.Version}, {Name: "Retry-After", Value: response.RetryAfter},
		{Name: "Allow", Value: response.Allow}, {Name: "Content-Encoding", Value: response.ContentEncoding},
	} {
		if header.Value != "" {
			h[header.Name] = []string{header.Value}
		}
	}
}

// selfMeasured is the size up to which net/http finds the length of an answer by itself, more cheaply.
const selfMeasured = 1 << 10

// begin sends the status and headers. length is -1 if it is not known.
func (x *exchange) begin(status int, contentType []string, length int64) {
	h := x.w.Header()
	if contentType != nil {
		h["Content-Type"], h["X-Content-Type-Options"] = contentType, noSniff
	}
	if length > selfMeasured {
		h["Content-Length"] = []string{strconv.FormatInt(length, 10)}
	}
	x.record.Status = status
	x.extendWrite()
	x.w.WriteHeader(status)
}

// extendWrite gives the client limits.write_timeout to take what is written next.
func (x *exchange) extendWrite() {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(x.snapshot.Limits.WriteTimeout))
}

// write sends data in pieces, so that a slow client that keeps reading is not cut off.
func (x *exchange) write(data []byte) error {
	const piece = 256 << 10
	for len(data) > piece {
		if _, err := x.w.Write(data[:piece]); err != nil {
			return errClientGone
		}
		data = data[piece:]
		x.extendWrite()
	}
	if _, err := x.w.Write(data); err != nil {
		return errClientGone
	}
	return nil
}

var errClientGone = errors.New("the client stopped reading")

func (x *exchange) send(status int, contentType []string, body []byte) {
	x.begin(status, contentType, int64(len(body)))
	if len(body) > 0 {
		_ = x.write(body) // a client that has gone cannot be told
	}
}

func (x *exchange) readAnswer(response *upstream.Response) ([]byte, error) {
	body, err := jsonrpc.ReadAll(response.Body, response.Length, x.snapshot.Limits.Answer)
	if errors.Is(err, jsonrpc.ErrTooLarge) {
		err = unreadable{errors.New("the answer is larger than limits.answer")}
	}
	return body, err
}

func (x *exchange) relayFiltered(response *upstream.Response) error {
	body, err := x.readAnswer(response)
	if err == nil {
		body, err = x.filter.message(body)
	}
	if err == nil {
		x.copyHeaders(response)
		x.send(response.Status, typeJSON, body)
	}
	return err
}

// relayError passes a 4xx whole, since clients fall back on it. A 5xx passes
// only as a JSON-RPC error: anything else may tell of the internal network.
func (x *exchange) relayError(response *upstream.Response) error {
	body, err := x.readAnswer(response)
	if err != nil {
		return err
	}
	contentType := typeText
	if mcp.IsType(response.ContentType, mcp.TypeJSON) {
		contentType = typeJSON
	}
	if response.Status >= http.StatusInternalServerError && (rawjson.Check(body) != nil || rawjson.At(body, "error", "code") == nil) {
		return fmt.Errorf("the upstream answered %d", response.Status)
	}
	if x.filter != nil {
		if filtered, err := x.filter.message(body); err == nil {
			body = filtered
		} else if x.filter.redacts() || bytes.Contains(body, []byte(`"result"`)) {
			contentType, body = typeText, []byte(http.StatusText(response.Status)+"\n")
		}
	}
	x.copyHeaders(response)
	x.send(response.Status, contentType, body)
	return nil
}

// relayUntouched copies an answer in constant memory. The headers wait for
// the first bytes, so that an upstream that fails at once gives a clean 502.
func (x *exchange) relayUntouched(response *upstream.Response) error {
	room := int64(x.snapshot.Limits.Result)
	if response.Length > room {
		return errResultTooLarge
	}
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	for {
		n, err := response.Body.Read(buffer[:])
		done := errors.Is(err, io.EOF)
		if room -= int64(n); room < 0 {
			return errResultTooLarge
		} else if err != nil && !done {
			return err
		}
		if x.record.Status == 0 {
			x.copyHeaders(response)
			x.begin(response.Status, typeJSON, response.Length)
		} else {
			x.extendWrite()
		}
		if err := x.write(buffer[:n]); err != nil || done {
			return err
		}
	}
}
