//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const (
	eventStream = "text/event-stream"

	// doneText is in every result of the tool "work". No refusal has it.
	doneText   = "the work is done"
	doneResult = `{"content":[{"type":"text","text":"` + doneText + `"}]}`

	// A large answer has largeRows rows of about 1,000 bytes: half as structured content, and the same half again as text.
	largeRows    = 30_000
	largeRowText = 960
)

// stdioServer is a shell script. Its first argument is a mode: "mute" never
// answers, "initializes" answers only the handshake, and "answers" also answers
// calls. Its second, if there is one, is a file to which it adds a byte.
const stdioServer = `[ -z "$2" ] || echo >>"$2"
while read -r line; do
	case $1:$line in
	mute:*) continue ;;
	*'"method":"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
	answers:*'"method":"tools/call"'*) result='` + doneResult + `' ;;
	*) continue ;;
	esac
	id=${line#*'"id":'}
	printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
done
`

// A received is what the servers read of a small request.
type received struct {
	ID     json.RawMessage
	Method string
	Params struct{ Arguments struct{ Org string } }
}

func receive(req *http.Request) (m received) {
	body, _ := io.ReadAll(req.Body)
	_ = json.Unmarshal(body, &m) // a bad request leaves m empty, and so gets a bad answer
	return m
}

func respond(w http.ResponseWriter, id []byte, result string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

// serveQuiet is the quiet tenant's server. It insists on the pinned argument.
func serveQuiet(w http.ResponseWriter, req *http.Request) {
	m := receive(req)
	if m.Params.Arguments.Org != "quiet" {
		http.Error(w, "org is not pinned", http.StatusBadRequest)
		return
	}
	respond(w, m.ID, doneResult)
}

// drain reads a loud request without parsing it, and counts it. Every loud request has the id 1.
func (r *runner) drain(req *http.Request) (count int64) {
	_, _ = io.Copy(io.Discard, req.Body) // the gateway may give up on a call
	return r.reached.Add(1)
}

func fastServer(r *runner) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r.drain(req)
		respond(w, []byte("1"), doneResult)
	}
}

// slowServer takes half of the load's duration for each call.
func slowServer(r *runner) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r.drain(req)
		sleep(req.Context(), r.plan.Duration/2)
		respond(w, []byte("1"), doneResult)
	}
}

// largeServer answers with 30 MB: in turn with a Content-Length, in chunks, and as an event.
func largeServer(r *runner) http.HandlerFunc {
	row := `{"secret":"classified","text":"` + strings.Repeat("x", largeRowText) + `"}`
	data := `{"rows":` + list(largeRows/2, func(int) string { return row }) + `,"end":"` + doneText + `"}`
	answer := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":%q}],"structuredContent":%s}}`, data, data)
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.drain(req) % 3 {
		case 0:
			w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		case 1:
			w.Header().Set("Content-Type", eventStream)
			fmt.Fprint(w, "event: message\ndata: ")
			defer fmt.Fprint(w, "\n\n")
		}
		w.Write(answer)
	}
}

// isWholeAndRedacted reports whether answer is largeServer's, with every secret hidden.
func isWholeAndRedacted(answer []byte) bool {
	return len(answer) > largeRows*largeRowText && isDone(answer[len(answer)-kib:]) &&
		bytes.Count(answer, []byte(`[redacted]`)) == largeRows
}

// streamServer acknowledges a subscription, and then stays silent.
func streamServer(r *runner) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r.drain(req)
		w.Header().Set("Content-Type", eventStream)
		fmt.Fprint(w, `data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":{}}}`+"\n\n")
		_ = http.NewResponseController(w).Flush() // the gateway may have gone
		<-req.Context().Done()
	}
}

// catalogServer has 1,000 tools with mirrored arguments. It insists on the header
// for the pinned argument, which the gateway can only know from the list.
func catalogServer(r *runner) http.HandlerFunc {
	const schema = `{"type":"object","properties":{"org":{"type":"string","x-mcp-header":"Org"},"region":{"type":"string","x-mcp-header":"Region"}}}`
	tools := `{"tools":` + list(1000, func(i int) string {
		name := fmt.Sprintf("tool_%04d", i)
		if i == 0 {
			name = "work"
		}
		return fmt.Sprintf(`{"name":%q,"inputSchema":%s}`, name, schema)
	}) + "}"
	return func(w http.ResponseWriter, req *http.Request) {
		switch m := receive(req); {
		case m.Method == "tools/list":
			respond(w, m.ID, tools)
		case req.Header.Get("Mcp-Param-Org") != r.tenant(0):
			http.Error(w, "org is not mirrored", http.StatusBadRequest)
		default:
			r.reached.Add(1)
			respond(w, m.ID, doneResult)
		}
	}
}
