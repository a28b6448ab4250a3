package bridge

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// This file finds the call that an unreadable response was meant for, so that
// the call fails soon and does not wait for its timeout. None of the response is passed on.

// brokenAnswerGrace is how long a call goes on waiting after junk that seems to
// be its response. The junk may be a debug print, with the real response to follow.
const brokenAnswerGrace = 2 * time.Second

// errGaveUp marks a call that was failed on a guess. The server may still be working on it.
var errGaveUp = errors.New("no other response followed")

// deliverBroken fails the call to which junk was meant to be the response.
func (l *mux) deliverBroken(junk []byte, problem error) (used bool) {
	if rawjson.At(junk, "method") != nil {
		return false
	}
	problem = fmt.Errorf("the response cannot be read: %w", problem)
	// A line that ends at its id may have been cut inside it, and so may name another call.
	if id := rawjson.At(junk, "id"); id != nil && rawjson.At(junk, "jsonrpc") != nil && !bytes.HasSuffix(junk, id) {
		w := l.hear(idKey(id))
		return w != nil && offer(w.outcome, outcome{err: backend.Invalid(problem)})
	}
	id := likelyResponseID(junk)
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.waiting[id]; w != nil {
		l.failAfterGrace(w, problem)
	}
	return false
}

// deliverNameless handles an error whose id is null. A parse error says that
// the server could not read a request, and if one call waits, it is that one.
// Other codes fail no call, since servers also send them for notifications that they do not know.
func (l *mux) deliverNameless(m jsonrpc.Message) {
	code := idKey(rawjson.At(m.Error, "code"))
	l.mu.Lock()
	if code == "-32700" && len(l.waiting) == 1 {
		for _, w := range l.waiting {
			l.failAfterGrace(w, errors.New("the server could not parse a request"))
		}
	}
	l.mu.Unlock()
	l.logged.add(l.clock.Now(), 0)
	if l.logged.lines <= maxLoggedJunk {
		l.logger.Warn("a "+l.peer+" sent an error that names no request", "code", code)
	}
}

// failAfterGrace fails a call unless the server says more about it within brokenAnswerGrace. l.mu must be held.
func (l *mux) failAfterGrace(w *waiter, problem error) {
	failure := outcome{err: fmt.Errorf("%w; %w", backend.Invalid(problem), errGaveUp)}
	w.stopTimer()
	w.stopTimer = l.clock.AfterFunc(brokenAnswerGrace, func() { offer(w.outcome, failure) })
}

// The members of a response, as JSON or Python's repr spells them.
const (
	versionMember = `["']jsonrpc["']\s*:\s*["']2\.0["']`
	idMember      = `["']id["']\s*:\s*["']?(\d+)["']?`
	outcomeKey    = `["'](?:result|error)["']\s*:`
)

var (
	// idFirst matches the start of a response, or a line that was cut after the id.
	idFirst = regexp.MustCompile(`\{\s*(?:` + versionMember + `\s*,\s*` + idMember + `|` + idMember + `\s*,\s*` + versionMember + `)\s*(?:,\s*` + outcomeKey + `|,?$)`)
	// idLast matches the end of a response whose id follows the result.
	idLast = regexp.MustCompile(`(?:\}|` + versionMember + `)\s*,\s*` + idMember + `\s*(?:,\s*` + versionMember + `\s*)?\}$`)
	// idAlone matches the id's line in an indented response.
	idAlone = regexp.MustCompile(`^` + idMember + `,?$`)

	hasOutcome = regexp.MustCompile(outcomeKey)
	hasMethod  = regexp.MustCompile(`["']method["']\s*:`)
)

// likelyResponseID guesses the id of a response that is too broken to be parsed,
// such as one that follows other text on its line, or is spread over several.
// It returns "" for what is more like a log line, or the print of a request.
func likelyResponseID(junk []byte) string {
	// Only the ends of a line are searched, so that a long line costs no more than a short one.
	const reach = 512
	if id := idKey(rawjson.At(junk, "id")); id != "" && rawjson.At(junk, "result") != nil {
		return id
	}
	if rawjson.Check(junk) == nil {
		return "" // a log line in JSON
	}
	start, end := junk[:min(len(junk), reach)], junk[max(0, len(junk)-reach):]
	if match := idFirst.FindSubmatch(start); match != nil {
		return string(match[1]) + string(match[2])
	}
	if match := idAlone.FindSubmatch(start); match != nil {
		return string(match[1])
	}
	isRequest := (hasMethod.Match(start) || hasMethod.Match(end)) && !hasOutcome.Match(start)
	if match := idLast.FindSubmatch(end); match != nil && !isRequest {
		return string(match[1])
	}
	return ""
}
