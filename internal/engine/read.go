package engine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strconv"

	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/observe/telemetry"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// headSize is how much of a large message is looked at before the rest is read.
const headSize = 1 << 10

// read gets the message from its source, and checks that the mirror headers match it.
func (x *Exchange) read(ctx context.Context) *Refusal {
	x.reservation = x.engine.budget.Reserve(x.access.caller.Tenant)
	if x.Source != nil {
		if refusal := x.receive(ctx); refusal != nil {
			return refusal
		}
	}
	if x.Request.Verb != mcp.Post {
		return nil
	}
	telemetry.Continue(ctx, x.Request.Meta)
	if refusal := Invalid(x.Request.CheckMirrors()); refusal != nil {
		return refusal
	}
	return x.refuseLargeIfRateUsedUp()
}

// refuseLargeIfRateUsedUp saves deciding a large message, which is costly, if the call is past its rate.
func (x *Exchange) refuseLargeIfRateUsedUp() *Refusal {
	if m := &x.Request.Message; len(m.Raw) > limit.FreeSize {
		name, _ := rawjson.Text(rawjson.At(m.Params, "name"))
		return x.refuseIfRateUsedUp(m.Method, &policy.Decision{Name: name})
	}
	return nil
}

func (x *Exchange) receive(ctx context.Context) *Refusal {
	body, length, refusal := x.Source.Open(&x.Request, x.access.caller.Tenant)
	if refusal != nil {
		return refusal
	}
	if x.Request.Verb != mcp.Post {
		return nil
	}
	data, err := x.readBody(body, length)
	if err != nil {
		return x.refusalOfRead(err)
	}
	turn, err := x.reservation.Turn(ctx, len(data))
	defer turn.End()
	if err != nil {
		return x.Fail(ctx, err)
	}
	return Invalid(x.Request.Parse(data))
}

// readBody reads the message whole, so that the server gets exactly what the policy saw.
func (x *Exchange) readBody(body io.Reader, length int64) ([]byte, error) {
	maxBody := x.access.snapshot.Limits.Body
	if length > int64(maxBody) {
		return nil, jsonrpc.ErrTooLarge
	}
	if refusal := x.takeSlotToRead(length); refusal != nil {
		return nil, refusal
	}
	if length < 0 || length > limit.FreeSize {
		buffered := bufio.NewReaderSize(body, headSize)
		head, err := buffered.Peek(headSize)
		if err == nil {
			x.Request.Message = jsonrpc.Peek(bytes.Clone(head))
		} else if !errors.Is(err, io.EOF) {
			return nil, err
		}
		// A message whose start shows no method may be a response, which meets no rate.
		if x.Request.Message.Method != "" {
			if refusal := x.refuseIfRateUsedUp("", &policy.Decision{}); refusal != nil {
				return nil, refusal
			}
		}
		body = buffered
	}
	return jsonrpc.ReadAll(body, length, maxBody, func(size int) error {
		return x.reserveRequest(2 * size) // the second half is for an edited copy
	})
}

func (x *Exchange) refusalOfRead(err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	refusal := &Refusal{Kind: Malformed, Reason: reasonBodyUnread, Message: "the body was cut short"}
	if errors.Is(err, jsonrpc.ErrTooLarge) {
		refusal.Kind, refusal.Reason = TooLarge, reasonTooLarge
		refusal.Message = "the body is larger than " + strconv.Itoa(x.access.snapshot.Limits.Body) + " bytes (limits.body)"
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		refusal.Kind, refusal.Message = TooSlow, "the body took too long to arrive"
	}
	refusal.Cause = refusal.Message
	return refusal
}
