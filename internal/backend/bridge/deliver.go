package bridge

import (
	"errors"
	"fmt"
	"strconv"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// This file reads what arrives on a mux's stream.

var errNoEnvelope = errors.New("it has no jsonrpc member")

// receive takes one line or event of the stream. It skips junk, such as a
// banner, but fails on a flood of it.
func (l *mux) receive(text []byte) error {
	used, junk := l.deliver(text)
	l.reading.ShrinkAnswer(0)
	if used {
		return nil
	}
	l.stray.add(l.clock.Now(), len(text))
	if l.stray.lines > maxStrayLines || l.stray.bytes > maxStrayBytes {
		return fmt.Errorf("the %s floods its output with lines that answer nothing", l.peer)
	}
	if junk != nil && len(text) > 0 {
		// The text stays out of the log: a broken response may hold a tenant's data.
		l.logged.add(l.clock.Now(), 0)
		if l.logged.lines <= maxLoggedJunk {
			l.logger.Warn("a "+l.peer+" printed a line that is not JSON-RPC", "bytes", len(text), "error", junk)
		}
	}
	return nil
}

// deliver hands a message to the call that it belongs to, and reports whether there
// is one. junk says why the text is not JSON-RPC. Of other notifications than
// progress only the method is passed on, because nothing says whose their params are.
func (l *mux) deliver(text []byte) (used bool, junk error) {
	turn, err := l.reading.Turn(l.over, len(text))
	defer turn.End()
	if err != nil {
		return false, nil // the link has ended
	}
	m, junk := jsonrpc.ParseAnswer(text)
	if junk == nil && rawjson.At(m.Raw, "jsonrpc") == nil {
		junk = errNoEnvelope // a log line in JSON can have an id and an error too
	}
	switch {
	case junk != nil:
		return l.deliverBroken(text, junk), junk
	case m.IsRequest():
		if len(m.ID) <= jsonrpc.MaxIDLength {
			offer(l.replies, backend.AnswerServer(m).Raw)
		}
	case m.Method == mcp.Progress:
		w := l.hear(idKey(rawjson.At(m.Params, "progressToken")))
		return w != nil && w.progress(m.Params), nil
	case m.Method == "" && m.Error != nil && idKey(m.ID) == "":
		l.deliverNameless(m)
	case m.Method == "":
		if w := l.hear(idKey(m.ID)); w != nil {
			l.reading.MoveAnswer(w.reservation)
			return offer(w.outcome, outcome{response: m}), nil
		}
	default:
		l.notified(m.Method)
	}
	return false, nil
}

// idKey returns the same key for all spellings of one of the gateway's ids, such as 7, "7" and 7.0.
func idKey(id []byte) string {
	const longest = 32
	if len(id) > longest {
		return ""
	}
	if text, isString := rawjson.Text(id); isString {
		return text
	}
	if number, err := strconv.ParseFloat(string(id), 64); err == nil {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return ""
}
