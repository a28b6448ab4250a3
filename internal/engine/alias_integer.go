package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// Some servers take only integers as ids. Once a session's server has shown that,
// its aliases are integers too. They are not the default, because other servers
// take any string but only 32 bits of an integer.
//
// An integer alias is below 2^53, so that JavaScript reads it exactly. Its top bit
// is set, the next 36 count the aliases that this gateway has made, and the low 16
// are the client's id, so that any gateway can undo it. The count starts at random.
// To make two requests share an alias, a client would need some 2^35 requests.
const (
	firstIntegerAlias = 1 << 52
	aliasedBits       = 16
	maxAliasedInteger = 1<<aliasedBits - 1
	// maxProbedSessions bounds the cache that says whether a session needs integer aliases.
	maxProbedSessions = 20_000
)

type integerAliases struct {
	count atomic.Uint64
	// needed has an entry for each session whose server has been probed.
	needed *otter.Cache[[sha256.Size]byte, bool]
}

func newIntegerAliases() *integerAliases {
	a := &integerAliases{needed: otter.Must(&otter.Options[[sha256.Size]byte, bool]{MaximumSize: maxProbedSessions})}
	a.count.Store(rand.Uint64())
	return a
}

func (x *Exchange) sessionDigest() [sha256.Size]byte {
	return sha256.Sum256([]byte(x.Request.Headers.Session))
}

func fitsIntegerAlias(id []byte) bool {
	_, err := strconv.ParseUint(string(id), 10, aliasedBits)
	return err == nil
}

// next returns a new alias for an id that fits into one.
func (a *integerAliases) next(id []byte) []byte {
	low, _ := strconv.ParseUint(string(id), 10, aliasedBits)
	return rawjson.Integer(int64(firstIntegerAlias | (a.count.Add(1)<<aliasedBits)%firstIntegerAlias | low))
}

// asIntegerAlias returns the alias that a server could take id for. Many servers do not tell 7 from "7".
func asIntegerAlias(id []byte) (alias int64, ok bool) {
	if len(id) < len("5e15") {
		return 0, false
	}
	text, isString := rawjson.Text(id)
	if !isString {
		text = string(id)
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(number >= firstIntegerAlias && number < 2*firstIntegerAlias) {
		return 0, false
	}
	return int64(number), true
}

// mimicsAlias reports whether the client's id could be taken for an integer
// alias. Such a request is given a filter, and with that an alias of its own.
func (x *Exchange) mimicsAlias() bool {
	if x.session == "" || !x.Request.Message.IsRequest() {
		return false
	}
	_, mimics := asIntegerAlias(x.Request.Message.ID)
	return mimics
}

// send hands r to the backend. Some servers accept only integer ids. If r fails as
// it would there, send finds out with two pings, one for each kind of id. It then
// repeats r under an integer alias, but only if r cannot have run or is a list.
func (x *Exchange) send(ctx context.Context, r *backend.Request) (*mcp.Answer, error) {
	server, integers := x.backend(), x.engine.aliases.integers
	answer, err := server.Send(ctx, r)
	if r.Passthrough || r.Session == "" || rawjson.KindOf(r.Message.ID) != rawjson.String || !fitsIntegerAlias(x.Request.Message.ID) {
		return answer, err
	}
	suspect, turnedAway := mayRefuseID(r, answer, err)
	if !suspect {
		return answer, err
	}
	needed, probed := integers.needed.GetIfPresent(x.sessionDigest())
	if !probed {
		takesString := answersPing(ctx, server, r, rawjson.Quote(aliasPrefix+"probe"))
		needed = !takesString && answersPing(ctx, server, r, integers.next(x.Request.Message.ID))
		if takesString || needed {
			integers.needed.Set(x.sessionDigest(), needed)
		}
	}
	if !needed || (!turnedAway && x.Request.Method().Access != mcp.FilteredList) {
		return answer, err
	}
	again := *r
	again.Message = x.withAlias(r.Message, integers.next(x.Request.Message.ID))
	return server.Send(ctx, &again)
}

// mayRefuseID reports whether an outcome is one that a server gives to an id of
// the wrong type. turnedAway says that the server then did not run the request.
func mayRefuseID(r *backend.Request, answer *mcp.Answer, err error) (suspect, turnedAway bool) {
	const unprocessable, serverError = 422, 500
	if err != nil {
		// The server crashed on the id, or made a number of it and answered under that.
		status, _ := errors.AsType[backend.StatusError](err)
		return status == serverError || errors.Is(err, backend.ErrOtherID), false
	}
	m := &answer.Message
	if len(m.Raw) > limit.FreeSize || (answer.Raw != nil && len(answer.Raw.Head) > limit.FreeSize) {
		return false, false
	}
	code, _ := strconv.Atoi(string(rawjson.At(m.Error, "code")))
	echoed := jsonrpc.SameID(m.ID, r.Message.ID)
	turnedAway = code == jsonrpc.CodeInvalidRequest || code == jsonrpc.CodeParse ||
		(!echoed && (answer.Status == mcp.StatusBadRequest || answer.Status == unprocessable))
	return turnedAway || answer.Status == serverError || (m.Error != nil && !echoed && answer.Status == mcp.StatusOK), turnedAway
}

// answersPing reports whether the server takes a ping with id, in the session of
// r. A server that does not know the method has still read the id.
func answersPing(ctx context.Context, server backend.Backend, r *backend.Request, id []byte) bool {
	probe := *r
	probe.Message, probe.Header = jsonrpc.Request(id, mcp.Ping, nil), nil
	for _, h := range r.Header {
		if h.Name == mcp.HeaderAccept || h.Name == mcp.HeaderVersion {
			probe.Header = append(probe.Header, h)
		}
	}
	answer, err := server.Send(ctx, &probe)
	if err != nil {
		return false
	}
	response, _ := backend.AwaitResponse(answer, nil)
	unknown := rawjson.Equal(rawjson.At(response.Error, "code"), rawjson.Integer(jsonrpc.CodeMethodNotFound))
	return jsonrpc.SameID(response.ID, id) && (response.Error == nil || unknown)
}
